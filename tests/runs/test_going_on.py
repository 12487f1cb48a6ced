"""Training on past a schedule, from another run's checkpoint, or from files that have changed."""

import json

import pytest
import stand_in
import tensorflow as tf
import tiny
from PIL import Image
from tpugan.experiments import list_experiments

import tpugan
from tpugan import UserError
from tpugan.config.serialization import walk
from tpugan.experiment import load_recipe
from tpugan.optimizers import Adam, CosineDecay, LinearDecay, Optimizer, Schedule
from tpugan.run.record import Record
from tpugan.training.stretching import stretched


def experiment(rate=0.01, **settings):
    return tiny.small_experiment(stand_in.Idle(optimizer=Adam(rate)), **{"steps": 4, **settings})


def stored_rate(run):
    return Record.read(str(run)).recipe(str(run), True).experiment.model.optimizer.learning_rate


def test_a_finished_run_learns_on_when_its_steps_are_raised(tmp_path):
    model = tiny.dense_autoencoder(optimizer=Adam(LinearDecay(0.01, 2)))
    tpugan.train(tiny.small_experiment(model, steps=2), model_dir=tmp_path, engine="distribute")
    before = tiny.latest_weights(tmp_path)
    tpugan.train(model_dir=tmp_path, steps=4, engine="distribute")
    kernels = [name for name in before if name.endswith("kernel")]
    assert kernels and all((tiny.latest_weights(tmp_path)[name] != before[name]).any() for name in kernels)
    change = {"step": 2, "setting": "model.optimizer.learning_rate.steps", "was": 2, "now": 4}
    assert Record.read(str(tmp_path)).changes == [change]


@pytest.mark.parametrize(
    ("rate", "steps", "expected"),
    [
        (CosineDecay(1, 4, warmup=1), 9, 8),
        (CosineDecay(1, 4), 2, 4),
        (LinearDecay(1, 2, start=2, end=0.01), 9, 7),
        (LinearDecay(1, 2, end=0.01), 9, 2),  # It was meant to end before the experiment does.
        (LinearDecay(1, 4, end=0.5), 9, 4),
    ],
)
def test_which_decays_are_stretched_and_the_same_call_resumes(rate, steps, expected, tmp_path):
    for _ in range(2):
        stand_in.train(experiment(rate), model_dir=tmp_path, steps=steps)
    assert stored_rate(tmp_path) == rate.replace(steps=expected)
    assert Record.read(str(tmp_path)).changes == []


@pytest.mark.parametrize("name", list_experiments())
def test_a_recipe_is_as_written_at_its_own_length_and_still_learns_at_twice_that(name):
    own = load_recipe(name).experiment
    assert stretched(own, own.steps, own.steps) == (own, [])
    longer, _ = stretched(own, 2 * own.steps, own.steps)
    for _, part in walk(longer.model):
        if isinstance(part, Optimizer) and isinstance(rate := part.learning_rate, Schedule):
            assert rate(tf.constant(own.steps + 1)) > 0.2 * rate.peak


def test_a_branch_of_another_step_is_not_continued(tmp_path):
    parent, branch = tmp_path / "parent", tmp_path / "branch"
    stand_in.train(experiment(checkpoint_every=2), model_dir=parent)
    stand_in.train(branch_from=parent / "model.ckpt-4", model_dir=branch, steps=6)
    with pytest.raises(UserError, match=r"from step 4 of .* not from step 2"):
        stand_in.train(branch_from=parent / "model.ckpt-2", model_dir=branch, steps=8)
    assert stand_in.train(branch_from=parent / "model.ckpt-4", model_dir=branch, steps=8).step == 8


@pytest.mark.parametrize("flag", ["warm_start", "branch_from"])
def test_a_missing_origin_is_refused_before_the_data_is_read(flag, tmp_path):
    with pytest.raises(UserError, match=f"no checkpoint at .*--{flag}"):
        stand_in.train(
            experiment(data="no such data"), model_dir=tmp_path / "run", **{flag: tmp_path / "typo"}
        )


def test_the_advice_for_a_changed_folder_works(tmp_path, capsys):
    (photos := tmp_path / "photos").mkdir()
    for number in range(21):
        Image.new("RGB", (4, 4), (10 * number, 0, 0)).save(photos / f"{number}.png")
    own, run = experiment(data=str(photos)), tmp_path / "run"
    stand_in.train(own, model_dir=run)
    began = Record.read(str(run)).data_fingerprint
    (photos / "20.png").unlink()
    with pytest.raises(UserError, match=r"files of .* have changed.*--model_dir alone.*--branch_from"):
        stand_in.train(own, model_dir=run, steps=6)
    assert stand_in.train(model_dir=run, steps=6).step == 6
    assert "keeps the examples that it began with" in capsys.readouterr().err
    stand_in.train(branch_from=run, model_dir=tmp_path / "branch", steps=8)
    assert (
        Record.read(str(run)).data_fingerprint
        == began
        != Record.read(str(tmp_path / "branch")).data_fingerprint
    )


def test_a_short_trial_does_not_make_a_planned_decay_look_spent(tmp_path):
    rate = LinearDecay(1, 2, end=0.01)
    stand_in.train(experiment(rate, steps=6), model_dir=tmp_path, steps=1)
    stand_in.train(model_dir=tmp_path, steps=6)
    assert stored_rate(tmp_path) == rate


def test_a_built_in_name_does_not_continue_a_script_s_run_of_that_name(tmp_path):
    stand_in.train(experiment(), model_dir=tmp_path)
    record = json.loads((tmp_path / "experiment.json").read_text())
    (tmp_path / "experiment.json").write_text(json.dumps({**record, "name": "demo"}))
    with pytest.raises(UserError, match="Cannot resume"):
        stand_in.train("demo", model_dir=tmp_path, data=tiny.FACES, steps=5)
