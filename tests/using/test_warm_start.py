import json
import shutil

import numpy as np
import pytest
import stand_in
from tiny import FACES, latest_weights, small_experiment, small_gan
from using import runs

import tpugan
from tpugan import UserError
from tpugan.cli import train as command
from tpugan.data import describe, prepare
from tpugan.run.checkpoints import Checkpoints
from tpugan.run.trained import TrainedRun
from tpugan.run.warm_start import warm_started
from tpugan.state import STEP, State
from tpugan.training.loop import TrainingLoop


def initial(model, spec):
    """The first arguments of `warm_started`."""
    setup = small_experiment(model).setup(spec)
    return setup, State.initial(setup).read()


def train(folder, **options):
    experiment = small_experiment(runs.DenseAutoencoder(), steps=1)
    return tpugan.train(experiment, model_dir=folder, engine="distribute", **options)


@pytest.mark.both_versions
def test_with_other_classes_only_what_depends_on_them_is_skipped(run):
    source = TrainedRun(run("conditional"))
    setup, fresh = initial(source.setup.model, prepare(runs.pets(tuple("abcde"))).spec)
    (weights, report), stored = warm_started(setup, fresh, run("conditional")), source.weights()
    assert list(report.skipped) == ["discriminator/projection/embedding/kernel"]
    for name, why in report.skipped.items():
        assert why == f"its shape is {list(fresh[name].shape)}, and was {list(stored[name].shape)}"
    for name in fresh:
        is_taken = name != STEP and not name.startswith("optimizers/") and name not in report.skipped
        expected = (stored if is_taken else fresh)[name]
        if expected.shape != fresh[name].shape:  # The generator's first layer keeps what reads the latent.
            expected = np.pad(expected[:-3], [(0, 5), (0, 0)])
        np.testing.assert_array_equal(weights[name], expected, name)


@pytest.mark.both_versions
def test_a_larger_picture_keeps_the_layers_that_moved(tmp_path):
    stored = latest_weights(runs.save_run(tmp_path, small_gan(), FACES.replace(size=(16, 16))))
    weights, report = warm_started(*initial(small_gan(), describe(FACES.replace(size=(32, 32)))), tmp_path)
    for new, old in [
        ("generator/layers/7", "generator/layers/4"),
        ("generator/layers/10", "generator/layers/7"),
    ]:
        np.testing.assert_array_equal(weights[f"{new}/kernel"], stored[f"{old}/kernel"])
    assert "discriminator/layers/0/kernel" in report.copied
    assert "generator/layers/0/kernel" in report.skipped and "generator/layers/0/kernel" in report.unused


def test_a_run_that_shares_no_layer_is_refused(run, tmp_path):
    wider = small_gan(
        generator=tpugan.networks.DCGANGenerator(6), discriminator=tpugan.networks.DCGANDiscriminator(6)
    )
    with pytest.raises(UserError, match="No layer of"):  # Though the output's bias fits.
        warm_started(*initial(wider, describe(FACES)), run("averaged"))
    with pytest.raises(
        UserError, match="It has discriminator and generator, and this has decoder and encoder"
    ):
        train(tmp_path, warm_start=run("dense_gan"))
    with pytest.raises(UserError, match="no checkpoint at"):
        train(tmp_path, warm_start=tmp_path / "missing")
    assert not list(tmp_path.glob("[!.]*"))


def test_one_checkpoint_can_be_named(run, tmp_path):
    shutil.copytree(run("dense_gan"), tmp_path, dirs_exist_ok=True)
    fresh = latest_weights(runs.save_run(tmp_path, runs.DenseGAN(), step=9))
    setup = TrainedRun(tmp_path).setup
    assert [warm_started(setup, fresh, tmp_path / name)[1].step for name in ("", "model.ckpt-5")] == [9, 5]


@pytest.mark.slow
def test_it_applies_once_and_runs_none_of_the_other_runs_code(run, tmp_path, capsys, monkeypatch):
    source, folder = shutil.copytree(run("dense_autoencoder"), tmp_path / "source"), tmp_path / "new"
    record = json.loads((source / "experiment.json").read_text())
    record["experiment"]["model"] = json.loads(
        json.dumps(record["experiment"]["model"]).replace("using.", "absent.")
    )
    (source / "experiment.json").write_text(json.dumps(record))
    with pytest.raises(UserError, match="absent"):
        TrainedRun(source, trust_code=True)

    # A run that dies in its first step resumes from the copied weights, even without the flag.
    with monkeypatch.context() as patch:
        patch.setattr(TrainingLoop, "run", lambda *_: 1 / 0)
        for batch_size in (16, 8):
            with pytest.raises(ZeroDivisionError):
                train(folder, warm_start=source, batch_size=batch_size)
    assert f"4 of 4 variables from step 5 of {source}" in capsys.readouterr().err
    assert json.loads((folder / "warm_start.json").read_text())["skipped"] == {}
    train(folder)
    moved = (
        latest_weights(folder)["encoder/layers/1/kernel"] - latest_weights(source)["encoder/layers/1/kernel"]
    )
    assert 0 < np.abs(moved).max() < 2e-4  # One step of Adam.

    shutil.rmtree(source)
    flags = [f"--model_dir={folder}", f"--warm_start={source}", "--engine=distribute", "--steps=1"]
    assert command.main(flags) == 0
    assert "--warm_start is not used" in capsys.readouterr().err
    assert Checkpoints(str(folder)).steps()[-1] == 1


@pytest.mark.slow
def test_the_plan_lists_what_was_skipped(run, tmp_path, capsys):
    experiment = small_experiment(
        TrainedRun(run("conditional")).setup.model, data=runs.pets(("a", "b")), steps=1
    )
    result = stand_in.train(experiment, model_dir=tmp_path, warm_start=run("conditional"))
    plan = capsys.readouterr().err
    assert result.step == 1 and result.warm_start.skipped
    assert all(f"Skipped  {name}: its shape is [" in plan for name in result.warm_start.skipped)
