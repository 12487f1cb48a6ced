"""The warning of a collapse, and the checkpoint that it names."""

import os
import re
import signal

import numpy as np
import pytest
import stand_in
from runs.whole_run import assert_same_run

import tpugan
from tpugan.run.checkpoints import Checkpoints
from tpugan.run.collapse import DiversityHistory
from tpugan.run.loop_state import LoopState
from tpugan.training.progress import Progress

# By step. The samples are noise like the data's, scaled by this: young, good, collapsed, good, collapsed.
SPREADS = [0, 0.05, 1, 1, 1, 0.05, 0.05, 1, 1, 0.05, 0.05, 0.05]


def train(folder):
    pictures = np.random.default_rng(0).integers(0, 256, (40, 4, 4, 1), np.uint8)
    every = {"validate_every": 1, "checkpoint_every": 2, "keep_checkpoints": 1, "best_by": "max:age"}
    data = tpugan.Data.from_arrays(pictures, validation=0.5)
    experiment = tpugan.Experiment(stand_in.Drawing(), data, batch_size=16, steps=11, **every)
    engine = stand_in.StandIn(scores=lambda step: {"age": step}, spread=SPREADS.__getitem__)
    return engine.train(experiment, model_dir=folder)


def collapses(text):
    found = re.findall(r"Diversity has collapsed: at step (\d+) .* last good checkpoint is step (\d+)", text)
    return [tuple(map(int, steps)) for steps in found]


@pytest.mark.slow
def test_a_collapse_names_a_checkpoint_that_stays_whether_or_not_the_run_is_stopped(tmp_path, capsys):
    straight, stopped = tmp_path / "straight", tmp_path / "stopped"
    train(straight)
    said = capsys.readouterr().err
    assert collapses(said) == [(5, 4), (6, 4), (9, 8), (10, 8), (11, 8)]
    assert said.count("by random features: weak scores") == 11
    assert Checkpoints(str(straight)).steps() == [4, 8, 11]
    assert collapses((straight / "report.html").read_text()) == [(11, 8)]

    add = Progress.add

    def add_and_stop(progress, *arguments):
        add(progress, *arguments)
        if progress._bar.n == 7:
            os.kill(os.getpid(), signal.SIGTERM)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Progress, "add", add_and_stop)
        assert train(stopped).step == 7
    train(stopped)
    assert collapses(capsys.readouterr().err) == collapses(said)
    train(stopped)  # A finished run is pruned again.
    assert_same_run(straight, stopped)


def history(folder, values, saved=(), unscheduled=()):
    """A validation every 10 steps."""
    for step in (*saved, *unscheduled):
        Checkpoints(str(folder)).write({"global_step": np.array(step)}, LoopState(is_scheduled=step in saved))
    rows = [
        {"step": 10 * index, "split": "validation", "frechet_distance": 1.0, "diversity": value}
        for index, value in enumerate(values, 1)
    ]
    return DiversityHistory(str(folder), rows)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ([0.05], None),
        ([0.2, 0.05], None),
        ([0.05, 0.1, 0.3], None),
        ([0.42, 0.39], None),
        ([0.9, 0.1, 0.8], None),
        ([0.9, None], None),
        ([0.23, 0.16, 0.08], "has never been good, and is falling"),
        ([0.9, 0.45, 0.3], "against 90% at step 10. There is no checkpoint"),
    ],
)
def test_only_a_fall_is_warned_of(tmp_path, values, words):
    warning = history(tmp_path, values).warning()
    assert warning is None if words is None else words in warning


@pytest.mark.parametrize(
    ("saved", "unscheduled", "good"),
    [([10, 20, 30], [], 20), ([5, 15, 25], [], 15), ([10, 30], [20], 10), ([5, 25], [], None)],
)
def test_a_good_checkpoint_is_scheduled_and_has_good_validations_on_both_sides(
    tmp_path, saved, unscheduled, good
):
    found = history(tmp_path, [0.9, 0.8, 0.1], saved, unscheduled)
    assert collapses(found.warning()) == ([(30, good)] if good else [])
    assert found.protected() == ({good} if good else set())
