"""`tpugan.Callback`, and what `train` returns."""

import re
import runpy
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tiny

import tpugan

EXPERIMENT = tiny.small_experiment(
    tiny.dense_autoencoder(), steps=8, log_every=2, validate_every=3, checkpoint_every=4
)


class Listener(tpugan.Callback):
    def __init__(self, stop_at=None):
        self.heard, self._stop_at = {}, stop_at

    def _hear(self, event, run, detail=None):
        self.heard[event, run.step] = detail
        if (event, run.step) == self._stop_at:
            run.stop()

    def on_start(self, run):
        self._hear("start", run)

    def on_log(self, run, metrics):
        self._hear("train", run, metrics)

    def on_validation(self, run, metrics):
        self._hear("validation", run, metrics)

    def on_checkpoint(self, run, path):
        self._hear("checkpoint", run, path)

    def on_end(self, run):
        self._hear("end", run)


def train(model_dir, *callbacks):
    return tpugan.train(EXPERIMENT, model_dir=model_dir, callbacks=callbacks, engine="distribute")


@pytest.fixture(scope="module")
def straight(tmp_path_factory):
    folder, listener = tmp_path_factory.mktemp("straight"), Listener()
    return folder, listener.heard, train(folder, listener)


def test_a_callback_hears_what_the_run_writes(straight):
    folder, heard, _ = straight
    assert list(heard) == [
        *[("start", 0), ("train", 2), ("validation", 3), ("train", 4), ("checkpoint", 4), ("train", 6)],
        *[("validation", 6), ("train", 8), ("checkpoint", 8), ("validation", 8), ("end", 8)],
    ]
    for row in tiny.rows(folder):
        assert heard[row["split"], row["step"]]["reconstruction_loss"] == row["reconstruction_loss"]
    assert heard["checkpoint", 4] == str(folder / "model.ckpt-4")


@pytest.mark.parametrize("stop_at", [("train", 2), ("validation", 3), ("checkpoint", 4)], ids=str)
def test_a_callback_stops_the_run_at_its_step_and_it_resumes_as_the_same_run(stop_at, straight, tmp_path):
    result = train(tmp_path, Listener(stop_at))
    assert (result.step, result.stopped_by) == (stop_at[1], "callback")
    assert tiny.latest_weights(tmp_path)["global_step"] == stop_at[1]
    assert train(tmp_path, Listener(("train", 8))).stopped_by == "steps"
    np.testing.assert_equal(tiny.latest_weights(tmp_path), tiny.latest_weights(straight[0]))
    assert tiny.rows(tmp_path) == tiny.rows(straight[0])


def test_the_end_is_told_after_a_failure(tmp_path):
    class Failing(tpugan.Callback):
        def on_log(self, run, metrics):
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        train(tmp_path, Failing(), listener := Listener())
    assert list(listener.heard) == [("start", 0), ("end", 2)]
    assert (tmp_path / "report.html").exists()


def test_a_finished_run_returns_its_metrics(straight):
    folder, heard, first = straight
    assert train(folder).metrics == first.metrics == heard["validation", 8]


@pytest.mark.parametrize("callbacks", [Listener(), [Listener], [print]])
def test_what_is_no_list_of_callbacks_is_refused(callbacks, tmp_path):
    with pytest.raises(tpugan.UserError, match="list of instances of"):
        tpugan.train(EXPERIMENT, model_dir=tmp_path, callbacks=callbacks)


def test_the_guide_s_logger_hands_mlflow_the_run_s_rows(tmp_path, monkeypatch):
    guide = (Path(__file__).parents[2] / "docs" / "research.md").read_text()
    for name, code in re.findall(r"<!-- file: (\S+) -->\n```python\n(.*?)```", guide, re.DOTALL):
        (tmp_path / name).write_text(code)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "mlflow", mlflow := mock.MagicMock())
    runpy.run_path("tracked.py")
    logged = {name: x for call in mlflow.log_metrics.call_args_list for name, x in call.args[0].items()}
    for row in tiny.rows(tmp_path / "runs" / "tracked"):
        assert logged[f"{row['split']}/reconstruction_loss"] == row["reconstruction_loss"]
