"""Wherever a run is interrupted, it ends with the model directory of a straight one."""

import errno
import os
import shutil
import signal

import pytest
import stand_in
import tiny
from runs.whole_run import assert_same_run, content, experiment

from tpugan import RunError, files
from tpugan.run.checkpoints import Checkpoints
from tpugan.run.scores import ScoreBook
from tpugan.training.progress import Progress
from tpugan.training.stopping import StopRequests


def train(folder, **options):
    return stand_in.train(experiment, model_dir=folder, **options)


@pytest.fixture(scope="module")
def straight(tmp_path_factory):
    folder = tmp_path_factory.mktemp("straight")
    train(folder)
    return folder


def test_the_straight_run_keeps_an_earlier_best_and_logs_on_schedule(straight):
    best = content(straight)["best"].step
    assert best < 24 and Checkpoints(str(straight)).steps() == [best, 25]
    steps = {
        x: [row["step"] for row in tiny.rows(straight) if row["split"] == x] for x in ("train", "validation")
    }
    assert steps == {"train": [5, 10, 15, 20, 25], "validation": [*range(3, 25, 3), 25]}


def stop_at(step, how, folder):
    with pytest.MonkeyPatch.context() as patch:
        add = Progress.add

        def add_and_stop(progress, *arguments):
            add(progress, *arguments)
            if progress._bar.n == step and how == "minutes":
                patch.setattr(StopRequests, "seconds_left", lambda self: 0)
            elif progress._bar.n == step:
                os.kill(os.getpid(), signal.SIGTERM)

        patch.setattr(Progress, "add", add_and_stop)
        result = train(folder)
    assert (result.step, result.stopped_by) == (step, how)
    return result


def test_signals(straight, tmp_path):
    # Between all periods; at a validation with and without a checkpoint; at a row; at the end.
    for step in (7, 9, 12, 20, 25):
        stop_at(step, "SIGTERM", tmp_path)
        assert tiny.rows(tmp_path) == tiny.rows(straight)[: len(tiny.rows(tmp_path))]
    train(tmp_path)
    assert_same_run(straight, tmp_path)


def test_the_time_limit_shows_how_far_the_run_got_and_leaves_no_trace(straight, tmp_path):
    for step in (7, 8, 21, 23):
        assert stop_at(step, "minutes", tmp_path).metrics
        assert {row["split"] for row in tiny.rows(tmp_path) if row["step"] == step} == {"train", "validation"}
    train(tmp_path)
    assert_same_run(straight, tmp_path)


def test_checkpoints_by_the_clock(straight, tmp_path):
    train(tmp_path, overrides=["checkpoint_minutes=1e-9"])
    found, expected = content(tmp_path), content(straight)
    assert {**found, "experiment.json": None} == {**expected, "experiment.json": None}


def test_an_engine_that_runs_ahead_of_the_loop(tmp_path):
    ahead = stand_in.StandIn(steps_per_call=2)
    # With no checkpoint at every other step, it has room to.
    for folder, engine in (("one", stand_in), ("several", ahead)):
        engine.train(experiment.replace(checkpoint_every=7, validate_every=9), model_dir=tmp_path / folder)
    assert_same_run(tmp_path / "one", tmp_path / "several")
    assert (
        ahead.train(experiment.replace(checkpoint_every=7), model_dir=tmp_path / "cut", minutes=1e-9).step
        == 3
    )


def test_a_disk_that_fills_at_each_part_of_a_validation(straight, tmp_path, monkeypatch):
    best, publish = content(straight)["best"].step, files.publish
    for name in (f"step-{best:08d}.png", f"step-{best:012d}-", "ranking-", "step-00000025.png"):

        def fill(partial, path, name=name):
            if name in path:
                raise OSError(errno.ENOSPC, "No space left on device")
            publish(partial, path)

        with monkeypatch.context() as patch, pytest.raises(RunError, match="No space left"):
            patch.setattr(files, "publish", fill)
            train(tmp_path)
    train(tmp_path)
    assert_same_run(straight, tmp_path)


def test_a_damaged_checkpoint_is_never_the_best(straight, tmp_path):
    folder, best = shutil.copytree(straight, tmp_path / "run"), content(straight)["best"].step
    data = folder / f"model.ckpt-{best}.data-00000-of-00001"
    data.write_bytes(data.read_bytes()[::-1])
    assert ScoreBook(str(folder)).best().step == 25
    stand_in.evaluate(folder, metrics="idle_loss")
    assert '<b id="best">25</b>' in (folder / "report.html").read_text()
