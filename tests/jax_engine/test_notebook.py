"""Runs the notebook's cells on the libraries of the free TPU images, with a folder for the drive."""

import shutil
import subprocess
from pathlib import Path

import pytest
import tiny
import warm

import tpugan
from tpugan.testing import assert_same_weights

pytestmark = pytest.mark.jax
NOTEBOOK = Path(__file__).parents[2] / "notebooks" / "train.ipynb"
SETTINGS = ["data.size=8x8", "batch_size=8", "model.generator.width=4", "model.discriminator.width=4"]
SETTINGS += ["validation_scores=false"]


def test_it_trains_shows_samples_and_resumes_on_a_new_machine(tmp_path, monkeypatch):
    import nbformat
    from IPython import display

    notebook, shown = nbformat.read(NOTEBOOK, 4), []
    nbformat.validate(notebook)
    monkeypatch.setattr(display, "display", lambda image: shown.append(Path(image.filename).name))
    monkeypatch.setattr(subprocess, "run", lambda line, **_: pytest.fail(f"It would install: {line}"))
    pictures, run, home = tmp_path / "my photos", tmp_path / "drive" / "run", tmp_path / "home"
    warm.run_shell("tpugan-data --data=toy_faces:40 --dump='my photos'", tmp_path)
    monkeypatch.setenv("TPUGAN_HOME", str(home))
    for steps in (2, 4):
        names = {}
        for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
            # The device's check reads nothing that the first pass has left, so once is enough.
            exec(cell.source if steps == 2 else cell.source.partition('run("tpugan-check"')[0], names)
            if "parameters" in cell.metadata.get("tags", ()):
                flags = ["--experiment=fashion_dcgan", "--engine=jax", *(f"--set={x}" for x in SETTINGS)]
                names.update(
                    PICTURES=str(pictures), RUN=str(run), EXPERIMENT=flags, LENGTH=[f"--steps={steps}"]
                )
        shutil.rmtree(home)  # The machine is lost, and the drive stays.
    assert {"step-00000002.png", "step-00000004.png", "grid.png"} == set(shown)
    straight = tmp_path / "straight"
    tpugan.train(
        "fashion_dcgan", model_dir=straight, data=str(pictures), steps=4, overrides=SETTINGS, engine="jax"
    )
    assert_same_weights(tiny.latest_weights(straight), tiny.latest_weights(run))
