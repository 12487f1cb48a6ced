"""Real processes, killed at random moments. TPUGAN_KILLS sets how often."""

import os
import random
import signal
import time

import pytest
import tiny
import warm
from runs.whole_run import assert_same_run

from tpugan.run.checkpoints import Checkpoints

# Three give one of each kind: a kill, a request to stop, and a kill in the middle of a write.
KILLS = int(os.environ.get("TPUGAN_KILLS", "3"))
FLAGS = [
    *("--experiment=demo", "--data=toy_faces:100", "--batch_size=8", "--set=data.size=8x8"),
    *("--set=model.generator.width=4", "--set=model.discriminator.width=4"),
    "--set=model.discriminator.dropout=0.1",
    "--set=model.penalties=[]",  # A lazy penalty doubles the tracing at each start.
    *("--set=log_every=7", "--set=validate_every=15", "--set=checkpoint_every=5", "--set=keep_checkpoints=2"),
    f"--steps={15 * KILLS}",
]


def newest(folder):
    return max(Checkpoints(str(folder)).steps(), default=0)


@pytest.mark.slow
@pytest.mark.parametrize("engine", [*tiny.ENGINES, pytest.param("jax", marks=pytest.mark.jax)])
def test_kills_at_random_moments_leave_the_directory_of_a_straight_run(engine, tmp_path):
    folder, log, chance = tmp_path / "killed", tmp_path / "log", random.Random(engine)

    def start(model_dir):
        line = tiny.command_line("train", *FLAGS, f"--engine={engine}", f"--model_dir={model_dir}")
        return warm.start_command(line, log)

    for kill in range(KILLS):
        # The moments are spread over the run: soon after a checkpoint, or while one is being written.
        target, process = 15 * kill + chance.choice([5, 10, 15]), start(folder)
        in_a_write = kill % 4 == 2
        while process.is_alive() and not (
            any(folder.glob(".partial-*.data*")) and newest(folder) >= target - 10
            if in_a_write
            else newest(folder) >= target
        ):
            time.sleep(0.0005)
        time.sleep(0 if in_a_write else chance.expovariate(30))
        number = signal.SIGTERM if kill % 3 == 1 else signal.SIGKILL
        if process.is_alive():
            os.kill(process.pid, number)
        is_finished = newest(folder) == 15 * KILLS
        assert warm.exit_code(process) in (-number, 128 + number) or is_finished, log.read_text()
        assert "damaged" not in log.read_text()
    for model_dir in (folder, tmp_path / "straight"):
        assert warm.exit_code(start(model_dir)) == 0, log.read_text()
    assert_same_run(tmp_path / "straight", folder)
