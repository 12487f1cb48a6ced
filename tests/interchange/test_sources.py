"""Where an import finds its model, what it records of that, and what an import or an export may replace."""

import hashlib
import json
import shutil

import numpy as np
import pytest
import stand_in
from using import runs

import tpugan
from tpugan import UserError
from tpugan.cli import importing as command
from tpugan.interchange.source import open_published
from tpugan.models import Pipeline, SpatialVAE
from tpugan.networks import LDMDecoder, LDMEncoder
from tpugan.run.record import Record

WEIGHTS = "diffusion_pytorch_model.safetensors"
CARD = b"---\nlicense: mit\n---\n# A model\n"
PIXELS = runs.some_pixels(2)


def make_originals(folder):
    small = {"widths": (4,), "blocks": 1, "groups": 2, "attention": False}
    model = SpatialVAE(
        encoder=LDMEncoder(**small, code_channels=8), decoder=LDMDecoder(**small), pipeline=Pipeline(0.5)
    )
    tpugan.export(runs.save_run(folder / "original", model), folder / "published", format="diffusers")
    tpugan.import_model(folder / "published", folder / "imported")


@pytest.fixture
def folder(shared):
    """Holds the run `original`, its export `published`, and the import of that, `imported`."""
    return shared("published", make_originals)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_an_import_stands_alone_and_records_its_source(folder, capsys):
    (folder / "pipeline").mkdir()
    (folder / "pipeline" / "README.md").write_bytes(CARD)
    file = (folder / "published").rename(folder / "pipeline" / "vae") / WEIGHTS
    assert command.main([f"--source={folder / 'pipeline'}", f"--model_dir={folder / 'new'}", "--json"]) == 0
    origin = json.loads(capsys.readouterr().out)["origin"]
    assert origin == Record.read(str(folder / "new")).origin
    assert (origin["file"], origin["license"]) == (f"vae/{WEIGHTS}", "mit")
    assert origin["sha256"] == hashlib.sha256(file.read_bytes()).hexdigest()
    shutil.rmtree(folder / "pipeline")
    found, expected = (tpugan.load(folder / name).encode(PIXELS) for name in ("new", "original"))
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(("card", "license"), [(CARD, "mit"), (b"---\nlicense: [\n---\n", None)])
def test_a_pipeline_s_part_has_the_licence_of_its_card(card, license, folder):
    (folder / "README.md").write_bytes(card)
    assert open_published(folder / "published").license is None
    (folder / "model_index.json").write_text("{}")
    assert open_published(folder / "published").license == license


def test_a_name_on_the_hub_gives_its_commit_and_licence(folder, hub):
    hub.add("owner/vae", {"README.md": b"Nothing yet."})
    (folder / "published" / "README.md").write_bytes(CARD)
    commit = hub.add("owner/vae", folder / "published", revision="v2")
    for missing, words in [("owner/vae", "has no config.json"), ("owner/typo", "Check the name")]:
        with pytest.raises(UserError, match=words):
            tpugan.import_model(missing, folder / "new")
    origin = tpugan.import_model("owner/vae@v2", folder / "new").origin
    assert (origin["source"], origin["revision"], origin["license"]) == ("hf://owner/vae", commit, "mit")


def test_what_is_no_model_is_refused_without_asking_the_hub(folder, hub, monkeypatch):
    monkeypatch.chdir(folder)
    (folder / "two").mkdir()
    for name in ("a.ckpt", "b.ckpt"):
        (folder / "two" / name).write_text("<html>")
    (folder / "published" / "config.json").write_text('{"_class_name": "UNet2DModel"}')
    for source, words in [
        ("models/vae.pt", "nothing to import at"),
        ("two/typo", "nothing to import at"),
        ("two", "2 files of weights"),
        ("two/a.ckpt", r"a\.ckpt"),
        ("published", "is a UNet2DModel"),
    ]:
        with pytest.raises(UserError, match=words):
            tpugan.import_model(source, "new")
    assert (hub.requests, (folder / "new").exists()) == ([], False)


def test_an_import_may_be_repeated_and_replaces_nothing(folder):
    other = shutil.copytree(folder / "published", folder / "other")
    (other / WEIGHTS).write_bytes((other / WEIGHTS).read_bytes()[:-4] + bytes(4))
    before = contents(folder)
    tpugan.import_model(folder / "published", folder / "imported")
    for source, model_dir in [("other", "imported"), ("published", "original"), ("published", "published")]:
        with pytest.raises(UserError, match="--model_dir"):
            tpugan.import_model(folder / source, folder / model_dir)
    assert contents(folder) == before


@pytest.mark.slow
def test_an_import_asks_for_data_and_its_branch_keeps_the_origin(folder):
    imported, before = folder / "imported", contents(folder / "imported")
    branch = {"branch_from": imported, "model_dir": folder / "tuned", "overrides": ["model.perceptual=None"]}
    with pytest.raises(UserError, match="--branch_from"):
        stand_in.train(model_dir=imported, data="toy_faces:20")
    with pytest.raises(UserError, match="--data"):
        stand_in.train(**branch)
    with pytest.raises(UserError, match="--data"):
        stand_in.evaluate(imported)
    tpugan.train(data="toy_faces:20", steps=1, engine="distribute", **branch)
    assert Record.read(str(folder / "tuned")).origin == Record.read(str(imported)).origin is not None
    assert contents(imported) == before


def test_an_export_replaces_only_an_unchanged_export_of_its_format(folder):
    run, out = folder / "imported", folder / "published"
    tpugan.export(run, out, format="diffusers")
    assert json.loads((out / "tpugan-export.json").read_text())["step"] == 0  # The original's was 5.
    with pytest.raises(UserError, match="no part of an export as stylegan2"):
        tpugan.export(run, out, format="stylegan2")
    for name, words in [("notes.txt", "no part of an export"), ("config.json", "was changed")]:
        (out / name).write_text("Mine.")
        before = contents(folder)
        with pytest.raises(UserError, match=f"{name} in .* {words}"):
            tpugan.export(run, out, format="diffusers")
        assert contents(folder) == before
        (out / name).unlink()
