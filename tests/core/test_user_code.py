"""A user's own experiment file, and who may run it."""

import json
import shutil

import pytest

import tpugan
from tpugan import UserError

CODE = """
import os
import pathlib
import tensorflow as tf
import tpugan

pathlib.Path(os.environ["MARKER"]).touch()

class Mine(tpugan.Autoencoder):
    width: int = 3

    def encoder(self, data):
        return tf.keras.layers.Dense(self.width)

experiment = tpugan.Experiment(
    Mine(decoder=lambda data: tf.keras.layers.Dense(3)),
    tpugan.Data("toy_faces:100", size=(8, 8), channels=3),
    metric_fn=lambda tensors: {"Code_Size": tf.ones_like(tensors["mask"]) * tensors["code"].shape[-1]},
    batch_size=8,
    steps=1,
)
"""
ON = {"engine": "distribute"}


def train(folder):
    (folder / "mine.py").write_text(CODE)
    tpugan.train(folder / "mine.py", model_dir=folder / "run", overrides=["model.width=5"], **ON)
    (folder / "mine.py").unlink()


@pytest.fixture
def run(shared, tmp_path, monkeypatch):
    """Moved from where it was trained, and its file is gone."""
    monkeypatch.setenv("MARKER", str(tmp_path / "ran"))
    moved = shutil.move(shared("user code", train) / "run", tmp_path / "run")
    (tmp_path / "ran").unlink(missing_ok=True)
    return moved


def test_a_moved_run_needs_no_file(run):
    assert tpugan.train(model_dir=run, steps=2, **ON).step == 2
    assert tpugan.evaluate(run, **ON).metrics["code_size"] == 5


def test_another_user_must_trust_the_code(run, tmp_path, monkeypatch):
    monkeypatch.setenv("TPUGAN_HOME", str(tmp_path / "other home"))
    with pytest.raises(UserError, match=r"experiment_code\.py.*--trust_code"):
        tpugan.evaluate(run, **ON)
    assert not (tmp_path / "ran").exists()
    assert tpugan.evaluate(run, trust_code=True, **ON).step == 1
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize("changed", ["code", "json"])
def test_changed_code_or_a_new_import_is_not_trusted(run, changed):
    if changed == "code":
        (run / "experiment_code.py").write_text((run / "experiment_code.py").read_text() + "# edited")
    else:
        record = json.loads((run / "experiment.json").read_text())
        record["experiment"]["metric_fn"] = {"@code": "import:builtins:dict"}
        (run / "experiment.json").write_text(json.dumps(record))
    with pytest.raises(UserError, match="--trust_code"):
        tpugan.evaluate(run, **ON)
    assert not (run.parent / "ran").exists()


def test_an_architecture_changed_in_code_is_refused(run, tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(CODE.replace("Dense(self.width)", "Dense(7)"))
    with pytest.raises(UserError, match=r"shape of decoder/kernel was \[5, 3\] and is now \[7, 3\]"):
        tpugan.train(file, model_dir=run, overrides=["model.width=5"], steps=2, **ON)
    assert "Dense(self.width)" in (run / "experiment_code.py").read_text()
