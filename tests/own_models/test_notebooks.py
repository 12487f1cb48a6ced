"""What a notebook or a script defines is stored with the run, and compared, as an experiment file is."""

import sys

import numpy as np
import pytest
import stand_in
import warm
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import tpugan
from tpugan.run.record import Record

SETUP = """
import functools, numpy as np, tensorflow as tf
import tpugan
from tensorflow.keras.layers import Dense
layers = tf.keras.layers
SHIFT, sizes = np.float32([1, 2, 3]), {"code": 3}
data = tf.zeros(3)  # No method uses this one.
def shifted(x, by=SHIFT):
    return x + by
"""
CLASS = """
class Mine(tpugan.Autoencoder):
    "A docstring."
    def encoder(self, data):
        return Dense(sizes["code"])
    def encode(self, networks, images):
        return shifted({factor} * super().encode(networks, images))
"""
EXPERIMENT = """
model = Mine(decoder=lambda data: layers.Dense(3)); unused = lambda data: layers.Dense(7)
experiment = tpugan.Experiment(model, tpugan.Data("toy_faces:100", size=(4, 4)), batch_size=8, steps=1)
"""
PICTURES = np.full((1, 4, 4, 3), 200, np.uint8)


@pytest.fixture
def notebook(monkeypatch, tmp_path):
    """Runs cells, and returns the notebook's `experiment`."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # The shell replaces it.
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    shell = InteractiveShell(config=Config({"HistoryManager": {"enabled": False}}))

    def run(*cells):
        for cell in cells:
            shell.run_cell(cell, store_history=True).raise_error()
        return shell.user_ns["experiment"]

    return run


def changed(run):
    return [(x["step"], x["setting"]) for x in Record.read(str(run)).changes]


def by_hand(run, factor):
    weights = tpugan.run.trained.TrainedRun(run).weights()
    return factor * (PICTURES / 255 @ weights["encoder/kernel"] + weights["encoder/bias"]) + [1, 2, 3]


def test_a_run_keeps_its_class_and_records_an_edit(notebook, tmp_path, capsys):
    run = tmp_path / "run"
    stand_in.train(notebook(SETUP, CLASS.format(factor=2), EXPERIMENT), model_dir=run)
    stand_in.train(notebook(CLASS.format(factor=2), EXPERIMENT), model_dir=run, steps=2)
    assert changed(run) == []
    edited = notebook(CLASS.format(factor=5), "def shifted(x): return x + SHIFT", EXPERIMENT)
    np.testing.assert_allclose(tpugan.load(run).encode(PICTURES), by_hand(run, 2), rtol=1e-5, atol=1e-5)
    stand_in.train(edited, model_dir=run, steps=3)
    assert changed(run) == [(2, "the hash of your code")]
    np.testing.assert_allclose(tpugan.load(run).encode(PICTURES), by_hand(run, 5), rtol=1e-5, atol=1e-5)
    assert "Warning" not in capsys.readouterr().err


@pytest.mark.slow
def test_the_run_of_a_notebook_opens_in_another_process(notebook, tmp_path):
    stand_in.train(notebook(SETUP, CLASS.format(factor=2), EXPERIMENT), model_dir=tmp_path / "run")
    code = "import numpy as np, tpugan; print(tpugan.load('run').encode(np.full((1, 4, 4, 3), 200, 'uint8')).sum())"
    assert float(warm.run_python(code, tmp_path)) == pytest.approx(by_hand(tmp_path / "run", 2).sum(), 1e-4)


def test_subclasses_closures_and_partials_are_stored(notebook, tmp_path):
    more = """
class Plain(Mine):
    pass
def with_units(units):
    def decoder(data, activation):
        return layers.Dense(units, activation=activation)
    return functools.partial(decoder, activation="tanh")
experiment = experiment.replace(model=Plain(decoder=with_units(3)))
"""
    stand_in.train(notebook(SETUP, CLASS.format(factor=2), EXPERIMENT, more), model_dir=tmp_path / "run")
    model = tpugan.load(tmp_path / "run").model
    assert type(model).__module__ != "__main__"
    assert (model.decoder(None).units, model.decoder(None).activation.__name__) == (3, "tanh")


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("sizes = {'code': 3, 'table': tf.zeros(2)}", "it uses sizes, which holds an object of type"),
        ("shifted, half = (lambda x: x * 2), (lambda x: x / 2)", "needs a line of its own"),
        ("SHIFT = 7", "shifted is no longer what its source says"),
        ("Mine.pixel_range = (-1.0, 1.0)", "Mine is no longer what its source says"),
    ],
)
def test_code_that_cannot_be_copied_is_never_stood_in_for(cell, cause, notebook, tmp_path, capsys):
    run, experiment = tmp_path / "run", notebook(SETUP, CLASS.format(factor=2), EXPERIMENT, cell)
    stand_in.train(experiment, model_dir=run)
    assert cause in capsys.readouterr().err
    assert type(tpugan.load(run).model) is type(experiment.model)
    stand_in.train(notebook(CLASS.format(factor=5), EXPERIMENT, cell), model_dir=run, steps=2)
    assert changed(run) == [(1, "the hash of your code")]
