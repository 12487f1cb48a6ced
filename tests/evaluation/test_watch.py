import contextlib
import json
import shutil
import subprocess
import types

import pytest
import tiny

import tpugan
from tpugan.evaluation import watch
from tpugan.run.checkpoints import Checkpoints
from tpugan.run.lock import training_lock
from tpugan.run.scores import ScoreBook

DATA = ".data-00000-of-00001"


@pytest.fixture
def meanwhile(monkeypatch):
    """Takes a generator, and runs it to its next `yield` each time that the watcher waits."""

    def install(events):
        clock = types.SimpleNamespace(now=0.0, monotonic=lambda: clock.now)

        def sleep(seconds):
            clock.now += seconds
            assert clock.now < 100, "The watcher does not end."
            next(events, None)

        clock.sleep = sleep
        monkeypatch.setattr(watch, "time", clock)
        return clock

    return install


def test_a_watcher_that_starts_first_survives_deleted_and_half_written_checkpoints(
    gan, tmp_path, meanwhile, monkeypatch, run_eval
):
    live, read = tmp_path / "live", Checkpoints.read

    def arrive(step):
        for suffix in (DATA, ".index"):
            shutil.copy(gan / f"model.ckpt-{step}{suffix}", live)

    def pruned_as_it_is_read(self, step):
        if step == 2:
            (live / "model.ckpt-2.index").unlink()
        return read(self, step)

    def trainer():
        yield
        with training_lock(str(live)):
            yield
            for name in ("experiment.json", "experiment_code.py"):
                shutil.copy(gan / name, live)
            arrive(2)
            yield
            arrive(4)
            (live / f"model.ckpt-4{DATA}").write_bytes((gan / f"model.ckpt-4{DATA}").read_bytes()[:100])
            yield
            yield
            arrive(4)
            yield
            (live / "model.ckpt-5.index").write_bytes(b"never finished")
            arrive(6)
        yield

    monkeypatch.setattr(Checkpoints, "read", pruned_as_it_is_read)
    meanwhile(trainer())
    result = run_eval(f"--model_dir={live}", "--watch", "--metrics=kid")
    assert [each["step"] for each in result["checkpoints"]] == [4, 6]
    assert (result["step"], result["examples"]) == (6, 10)
    assert "Checkpoint 2 was deleted" in run_eval.stderr
    assert run_eval.stderr.count("model.ckpt-4 is damaged") == 1
    assert "Scores at step 6" in (live / "report.html").read_text()


def test_a_finished_run_is_not_waited_for_and_an_abandoned_one_only_briefly(gan, meanwhile):
    clock = meanwhile(iter(()))
    assert list(watch.new_checkpoints(str(gan))) == [2, 4, 6]
    assert clock.now == 0
    (gan / "model.ckpt-6.index").unlink()
    assert list(watch.new_checkpoints(str(gan))) == [2, 4]
    assert clock.now == watch.START_SECONDS


def test_a_trainer_that_leaves_nothing_is_reported(tmp_path, meanwhile):
    def trainer():
        with training_lock(str(tmp_path)):
            yield

    meanwhile(trainer())
    with pytest.raises(tpugan.UserError, match="no checkpoint"):
        tpugan.evaluate(tmp_path, watch=True, engine="distribute")


def test_a_missing_extractor_is_reported_before_any_waiting(tmp_path, meanwhile, run_eval):
    clock = meanwhile(iter(()))
    missing = tmp_path / "extractor"
    assert str(missing) in run_eval(f"--model_dir={tmp_path}", "--watch", f"--features={missing}", code=2)
    assert clock.now == 0


@pytest.mark.slow
def test_a_watcher_beside_a_live_trainer_scores_every_checkpoint(tmp_path):
    folder = tmp_path / "run"
    line = tiny.command_line("eval", f"--model_dir={folder}", "--watch", "--json", "--engine=distribute")
    line.append("--count=32")
    with contextlib.ExitStack() as cleanup:
        watcher = cleanup.enter_context(
            subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        )
        cleanup.callback(watcher.kill)
        assert any("Waiting for a trainer" in said for said in watcher.stderr)
        every = ["validate_every=100", "checkpoint_every=100", "keep_checkpoints=9"]
        tpugan.train(tiny.__file__, model_dir=folder, steps=600, overrides=every, engine="distribute")
        out, said = watcher.communicate(timeout=300)
    assert watcher.returncode == 0, said
    steps = list(range(100, 601, 100))
    assert [each["step"] for each in json.loads(out)["checkpoints"]] == steps
    # The trainer's own results are all there too.
    assert [result.step for result in ScoreBook(str(folder)).results()] == sorted(2 * steps)
