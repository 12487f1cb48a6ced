"""The modules that an experiment file imports are kept with the run, and trust covers them."""

import json
import sys

import pytest
import stand_in

import tpugan
from tpugan import UserError
from tpugan.run.record import Record

FILES = {
    "mine.py": """
import tpugan
from helper import Mine
experiment = tpugan.Experiment(Mine(), tpugan.Data("toy_faces:100", size=(8, 8)), batch_size=8, steps=1)
""",
    "helper.py": """
import tensorflow as tf, tpugan
from parts import sizes
class Mine(tpugan.Autoencoder):
    def encoder(self, data):
        from later.on import WIDTH
        return tf.keras.layers.Dense(WIDTH + sizes.MORE)
    def decoder(self, data):
        return tf.keras.layers.Dense(3)
""",
    "parts/__init__.py": "",
    "parts/sizes.py": "from .base import MORE",
    "parts/base.py": "MORE = 1",
    "later/on.py": "WIDTH = 4",
    "unrelated.py": "raise SystemExit",
}
PLANTED = "\nimport pathlib; pathlib.Path({!r}).touch()"


def write(folder, files):
    for name, code in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(code)
    return folder


def train(folder):
    tpugan.train(write(folder, FILES) / "mine.py", model_dir=folder / "run", engine="distribute")


@pytest.fixture
def run(shared):
    return shared("project", train) / "run"


def edit_record(run, **changes):
    record = json.loads((run / "experiment.json").read_text())
    (run / "experiment.json").write_text(json.dumps({**record, **changes}))


def width(run, trust_code=False):
    return Record.read(str(run)).recipe(str(run), trust_code).experiment.model.encoder(None).units


@pytest.mark.slow
def test_a_run_opens_on_a_machine_that_lacks_them(run, tmp_path, monkeypatch):
    copies = {path.stem for path in (run / "experiment_modules").iterdir()}
    assert copies == {"helper", "parts", "parts.sizes", "parts.base", "later.on"}
    record = Record.read(str(run))
    gone = {name: origin.replace("project", "gone") for name, origin in record.modules.items()}
    edit_record(run, code_folder=str(tmp_path / "gone"), modules=gone)
    monkeypatch.setenv("TPUGAN_HOME", str(tmp_path / "other home"))
    with pytest.raises(UserError, match=r"experiment_modules/helper\.py.*--trust_code"):
        tpugan.evaluate(run)
    assert tpugan.train(model_dir=run, steps=2, trust_code=True, engine="distribute").step == 2
    assert width(run) == 5
    assert not {"helper", "parts", "later"} & sys.modules.keys()


def test_a_run_keeps_its_own_modules_whatever_is_imported_or_edited_since(run, tmp_path, monkeypatch):
    edited = write(tmp_path / "edited", {**FILES, "later/on.py": "WIDTH = 7"})
    monkeypatch.syspath_prepend(edited)
    monkeypatch.setitem(sys.modules, "helper", live := type(sys)("helper"))
    assert width(run) == 5
    assert sys.modules["helper"] is live


def test_an_edited_module_is_read_again_and_recorded(run, tmp_path):
    folder = write(tmp_path / "edited", {**FILES, "parts/base.py": "MORE = 2 - 1"})
    stand_in.train(folder / "mine.py", model_dir=run, steps=2)
    assert (run / "experiment_modules" / "parts.base.py").read_text() == "MORE = 2 - 1"
    assert [(x["step"], x["setting"]) for x in Record.read(str(run)).changes] == [
        (1, "the hash of your code")
    ]


@pytest.mark.parametrize("where", ["copy", "code_folder", "code_folder, with no list of modules"])
def test_a_foreign_module_beside_a_trusted_file_is_not_run(where, run, tmp_path):
    planted = FILES["helper.py"] + PLANTED.format(str(tmp_path / "ran"))
    if where == "copy":
        (run / "experiment_modules" / "helper.py").write_text(planted)
    else:
        edit_record(run, code_folder=str(write(tmp_path / "theirs", {**FILES, "helper.py": planted})))
    if "no list" in where:
        edit_record(run, modules=None)
    with pytest.raises(UserError, match="--trust_code"):
        width(run)
    assert not (tmp_path / "ran").exists()


def test_a_trusted_name_is_never_called_with_the_record_s_arguments(run):
    record = Record.read(str(run))
    edit_record(
        run, experiment={**record.experiment, "metric_fn": {"@type": "import:builtins:print", "end": "!"}}
    )
    with pytest.raises(UserError, match="not a class of settings"):
        width(run, trust_code=True)
