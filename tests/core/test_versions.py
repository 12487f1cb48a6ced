import json
import platform

import pytest
import tensorflow as tf
import tiny

import tpugan


@pytest.mark.slow
def test_a_run_records_the_versions_of_each_stretch(tmp_path, monkeypatch):
    def versions_after(steps):
        tpugan.train(experiment, model_dir=tmp_path, steps=steps, engine="distribute")
        return json.loads((tmp_path / "experiment.json").read_text())["versions"]

    experiment = tiny.small_experiment(tiny.small_autoencoder())
    now = {"tpugan": tpugan.__version__, "python": platform.python_version(), "tensorflow": tf.__version__}
    first, second = {"from_step": 0, **now}, {"from_step": 2, **now, "tpugan": "9.0.0"}
    assert versions_after(1) == versions_after(2) == [first]
    monkeypatch.setattr("tpugan.run.record.__version__", "9.0.0")
    assert versions_after(2) == [first], "nothing was trained"
    assert versions_after(3) == [first, second]
    assert "tpugan 9.0.0, Python" in (tmp_path / "report.html").read_text()

    # A stretch whose checkpoints are all lost trained none of the weights that go on.
    (tmp_path / "model.ckpt-3.index").unlink()
    monkeypatch.undo()
    assert versions_after(3) == [first]
