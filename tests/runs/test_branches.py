"""Branches, recorded changes, and runs side by side."""

import json
import shutil
import statistics

import numpy as np
import pytest
import stand_in
import tiny
from tiny import latest_weights

import tpugan
from tpugan import UserError
from tpugan.cli import evaluate as evaluate_command
from tpugan.run.branching import branched
from tpugan.run.record import Record
from tpugan.testing import assert_same_weights

EXPERIMENT = tiny.DENSE.replace(log_every=2, validate_every=2)
RATE = "model.optimizer.learning_rate"


def train(folder, experiment=None, **options):
    return stand_in.train(experiment, model_dir=folder, **options)


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def changes(folder):
    return [tuple(change.values()) for change in Record.read(str(folder)).changes]


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "parent"
    train(folder, EXPERIMENT)
    return folder


@pytest.fixture(scope="module")
def slower(parent):
    before, folder = files_of(parent), parent.with_name("slower")
    train(folder, branch_from=parent, steps=8, overrides=[f"{RATE}=0.001"])
    assert files_of(parent) == before
    return folder


def test_a_branch_is_the_resumed_run_in_another_folder(parent, slower, tmp_path):
    resumed = shutil.copytree(parent, tmp_path / "resumed")
    train(resumed, steps=8, overrides=[f"{RATE}=0.001"])
    assert_same_weights(latest_weights(resumed), latest_weights(slower))
    assert changes(resumed) == changes(slower) == [(4, RATE, 0.01, 0.001)]
    assert Record.read(str(slower)).parent == {"model_dir": str(parent), "step": 4}
    page = (slower / "report.html").read_text()
    assert f"<td>4</td><td>{RATE}</td><td>0.01</td><td>0.001</td>" in page
    assert 'class="change"' in page and f"a branch of {parent} at step 4" in page


def test_changes_that_trained_no_step_merge(slower, tmp_path):
    folder = shutil.copytree(slower, tmp_path / "run")
    for rate, expected in ((0.5, [(8, RATE, 0.001, 0.5)]), (0.7, [(8, RATE, 0.001, 0.7)]), (0.001, [])):
        train(folder, overrides=[f"{RATE}={rate}"])
        assert changes(folder) == [(4, RATE, 0.01, 0.001), *expected]


@pytest.mark.slow
def test_any_setting_may_change_and_the_same_command_resumes_without_the_parent(dense_run, tmp_path, capsys):
    source = shutil.copytree(dense_run, tmp_path / "source")
    options = {"batch_size": 4, "seed": 9, "overrides": ["model.optimizer=SGD(0.0)"]}
    tpugan.train(
        model_dir=tmp_path / "branch",
        engine="distribute",
        branch_from=source / "model.ckpt-2",
        steps=3,
        **options,
    )
    assert "optimizers/reconstruction starts afresh" in capsys.readouterr().err
    shutil.rmtree(source)
    tpugan.train(
        model_dir=tmp_path / "branch",
        engine="distribute",
        branch_from=source / "model.ckpt-2",
        steps=5,
        **options,
    )
    found, name = latest_weights(tmp_path / "branch"), "encoder/layers/1/kernel"
    assert (found["global_step"], found["optimizers/reconstruction/updates"]) == (5, 3)
    np.testing.assert_array_equal(found[name], tiny.Checkpoints(str(dense_run)).read(2)[name])
    assert {x[1] for x in changes(tmp_path / "branch")} == {"batch_size", "seed", "model.optimizer"}


def test_a_new_average_starts_as_its_network():
    stored = {"global_step": np.int64(9), "generator/kernel": np.ones(2), "old/kernel": np.ones(1)}
    initial = {
        "global_step": np.int64(0),
        "generator/kernel": np.zeros(2),
        "averaged_generator/kernel": np.zeros(2),
    }
    weights, notes = branched(initial, stored)
    assert weights.keys() == initial.keys() and weights["averaged_generator/kernel"].tolist() == [1, 1]
    assert notes == ["old is left out.", "averaged_generator starts as a copy of generator."]


def test_what_cannot_be_a_branch_is_refused(parent, slower, tmp_path):
    before = files_of(parent)
    for folder, options, words in [
        (
            tmp_path,
            {"overrides": ["model.encoder.code_size=5"]},
            r"was \[4, 192\] and is now \[5, 192\].*warm_start",
        ),
        (tmp_path, {"warm_start": parent}, "not both"),
        (tmp_path, {"branch_from": parent / "model.ckpt-3"}, "no checkpoint at .* steps: 2, 4"),
        (parent, {}, "a --model_dir of its own"),
        (parent, {"branch_from": slower}, "no branch of"),
    ]:
        with pytest.raises(UserError, match=words):
            train(folder, **{"branch_from": parent, **options})
    assert files_of(parent) == before


def test_runs_are_compared_and_seeds_averaged(parent, slower, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("tpugan.evaluation.evaluate.open_cluster", lambda *_, **__: stand_in.StandIn())
    monkeypatch.chdir(tmp_path)
    runs = [shutil.copytree(x, tmp_path / name) for x, name in ((parent, "<b>first"), (slower, "slower"))]
    runs.append(tmp_path / "second")
    train(runs[-1], EXPERIMENT, seed=1)
    flags = [f"--runs={','.join(map(str, runs))}", "--metrics=reconstruction_loss"]
    assert evaluate_command.main([*flags, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    errors = [tiny.rows(run)[-1]["reconstruction_loss"] for run in runs]
    assert [(x["model_dir"], x["step"]) for x in result["runs"]] == list(
        zip(map(str, runs), (4, 8, 4), strict=True)
    )
    assert [x["metrics"]["reconstruction_loss"] for x in result["runs"]] == pytest.approx(errors)
    assert [x["settings"][RATE] for x in result["runs"]] == ["0.01", "0.001", "0.01"]
    assert "batch_size" not in result["runs"][0]["settings"]
    (group,) = result["seeds"]
    assert group["model_dirs"] == [str(runs[0]), str(runs[2])]
    assert group["mean"]["reconstruction_loss"] == pytest.approx(statistics.mean(errors[::2]))
    assert group["spread"]["reconstruction_loss"] == pytest.approx(statistics.stdev(errors[::2]))
    page = (tmp_path / "comparison.html").read_text()
    assert page.count("<img") == 3 and "&lt;b&gt;first" in page and "<b>first" not in page
    assert all(f'<polyline class="s{index}"' in page for index in range(3))

    assert evaluate_command.main(flags) == 0
    assert f"{statistics.mean(errors[::2]):.5g} +- " in capsys.readouterr().out
    (tmp_path / "mine.html").write_text("mine")
    assert evaluate_command.main([*flags, "--page=mine.html"]) == 2
    assert (tmp_path / "mine.html").read_text() == "mine"
