import threading
import time
from pathlib import Path

import filelock
import numpy as np
import pytest
import tiny
from tiny import assert_within_tolerance, latest_weights

import tpugan
from tpugan import UserError
from tpugan.errors import RunError

pytestmark = pytest.mark.slow

# The chief notes each step that it saves, and dies after saving step 4.
DIES_ONCE = """
if "TF_CONFIG" in os.environ:
    write = Checkpoints.write

    def write_and_die(self, weights, loop=None):
        write(self, weights, loop)
        workers = len(json.loads(os.environ["TF_CONFIG"])["cluster"]["worker"])
        with open(__file__ + ".saved", "a") as saved:
            print(f"{weights['global_step']} by {workers}", file=saved)
        if weights["global_step"] == 4:
            os.kill(os.getpid(), 9)

    Checkpoints.write = write_and_die
"""


def test_two_tasks_resume_a_failed_stage_and_reach_one_process_s_weights(spark, tmp_path, capsys):
    pictures = np.random.default_rng(0).integers(0, 256, (100, 8, 8, 3), np.uint8)
    data = tpugan.spark.prepare(spark.sparkContext.parallelize(list(pictures), 2), tmp_path / "cache")
    file = tmp_path / "dies_once.py"
    file.write_text(Path(tiny.__file__).read_text() + DIES_ONCE)
    overrides = ["checkpoint_every=4", "validation_scores=False"]
    result = tpugan.spark.train(file, model_dir=tmp_path / "run", workers=2, data=data, overrides=overrides)
    assert (result.step, result.stopped_by) == (10, "steps") and "generator_loss" in result.metrics
    assert Path(f"{file}.saved").read_text().splitlines() == ["4 by 2", "8 by 2", "10 by 2"]
    assert capsys.readouterr().err.count("run again from the last checkpoint") == 1
    _, alone, _ = tiny.run_steps(tiny.experiment.replace(data=data), 10, engine="distribute")
    assert_within_tolerance(alone, latest_weights(tmp_path / "run"))


def test_a_worker_s_mistake_reaches_the_driver_and_is_not_retried(spark, tmp_path, capsys):
    with pytest.raises(UserError, match=r"^There is no \S+missing"):
        tpugan.spark.train("demo", model_dir=tmp_path / "run", workers=1, data=str(tmp_path / "missing"))
    assert "run again" not in capsys.readouterr().err


def test_attempts_run_out(spark, tmp_path):
    file = tmp_path / "crashes.py"
    file.write_text(Path(tiny.__file__).read_text() + "\nif 'TF_CONFIG' in os.environ:\n    os._exit(7)\n")
    with pytest.raises(RunError, match=r"attempt 1 of 1.*Worker 0.*status 7"):
        tpugan.spark.train(file, model_dir=tmp_path / "run", workers=1, attempts=1)


def test_a_cancelled_job_is_not_retried_and_leaves_no_worker(spark, tmp_path):
    file, lock, ready = tmp_path / "hangs.py", tmp_path / "lock", tmp_path / "ready"
    hang = (
        f"held = filelock.FileLock({str(lock)!r}); held.acquire(); open({str(ready)!r}, 'w'); time.sleep(900)"
    )
    file.write_text(
        f"{Path(tiny.__file__).read_text()}import filelock, time\nif 'TF_CONFIG' in os.environ: {hang}"
    )

    def cancel():
        deadline = time.monotonic() + 300
        while not ready.exists() and time.monotonic() < deadline:
            time.sleep(0.1)
        spark.sparkContext.cancelAllJobs()

    threading.Thread(target=cancel, daemon=True).start()
    with pytest.raises(RunError, match="was cancelled"):
        tpugan.spark.train(file, model_dir=tmp_path / "run", workers=1)
    assert ready.exists()
    filelock.FileLock(lock).acquire(timeout=120)  # Which the worker holds for as long as it lives.


@pytest.mark.parametrize(
    "options, message",
    [
        ({"workers": 4}, r"local\[2\] runs 2"),
        ({"workers": 3}, "does not divide evenly"),
        ({"workers": 0}, "from 1 up"),
        ({"overrides": ["step=3"]}, "no setting 'step'"),
        ({"experiment": tiny.experiment}, "name or a file's path"),
    ],
)
def test_mistakes_that_the_driver_can_see(spark, tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        tpugan.spark.train(**{"experiment": "demo", "model_dir": tmp_path, "workers": 2, **options})
