"""`--format=bundle`, and opening one from a folder or a hub."""

import dataclasses
import shutil

import numpy as np
import pytest
import stand_in
import tiny
from huggingface_hub import RepoCard
from using import runs

import tpugan
from tpugan import UserError, files
from tpugan.interchange.private_paths import PrivatePaths
from tpugan.run.checkpoints import Checkpoints
from tpugan.run.record import Origin, Record

ODD = "`` <img src=x> [a](b)\n# c"
ENGINE = {"engine": "distribute"}
SCORES = {"metrics": "frechet_distance", "features": "random_conv", "split": "all", **ENGINE}


def held(folder):
    return {name: (folder / name).read_bytes() for name in files.paths_in(str(folder))}


@pytest.fixture
def published(shared):
    """Holds a conditional GAN's `run`, which has an origin and a score, and its `bundle`."""

    def make(folder):
        model = tpugan.ConditionalGAN(**tiny.small_gan(ema=tpugan.EMA()).settings())
        run = str(runs.save_run(folder / "run", model, runs.pets(("cat", ODD)), metric_fn=no_metrics))
        origin = Origin(
            source=f"{folder}/in/x.pkl",
            file="x.pkl",
            format="",
            sha256="ab",
            revision=None,
            license="cc-by-4.0",
        )
        parent = {"model_dir": f"{folder}/parent", "step": 1}
        dataclasses.replace(Record.read(run), origin=origin, parent=parent).write(run, None)
        (folder / "score").write_text(str(tpugan.evaluate(run, **SCORES).metrics["frechet_distance"]))
        tpugan.export(run, folder / "bundle", format="bundle")

    return shared("bundle", make)


def no_metrics(tensors):
    return {}


@pytest.mark.both_versions
def test_it_holds_the_average_alone_and_gives_the_runs_samples(published, common_folder, hub):
    bundle, full = published / "bundle", tiny.latest_weights(published / "run")
    kept = {name for name in full if name.startswith(("averaged_generator/", "global_step"))}
    assert tiny.latest_weights(bundle).keys() == kept
    assert not [name for name, content in held(bundle).items() if bytes(common_folder) in content]
    expected = tpugan.load(published / "run").generate(3)
    hub.add("owner/pets", bundle)
    np.testing.assert_array_equal(tpugan.load("hf://owner/pets").generate(3), expected)
    np.testing.assert_array_equal(runs.png(bundle / "samples.png")[:8, 9:17], runs.levels(expected[1]))


def test_the_card(published):
    card = RepoCard.load(published / "bundle" / "README.md")
    assert (card.data.library_name, card.data.license_name) == ("tpugan", "cc-by-4.0")
    assert "- Classes: `cat`, ``` `` <img src=x> [a](b)\\n# c ```\n" in card.text
    assert f"`frechet_distance`: {float((published / 'score').read_text()):.5g}\n" in card.text
    for fact in ("a weak score", "Source: `x.pkl`", "Licence: `cc-by-4.0`", "](samples.png)"):
        assert fact in card.text
    assert "trust_code" not in card.text  # Its metric function is left out.


def test_it_is_scored_like_its_run_and_stays_as_it_is(published):
    bundle, data = published / "bundle", runs.pets(("cat", ODD)).source
    before = held(bundle)
    scores = tpugan.evaluate(bundle, data=data, **SCORES).metrics
    assert scores == {"frechet_distance": pytest.approx(float((published / "score").read_text()))}
    for options, message in (
        ({}, "Give it some with --data"),
        ({"data": data, "metrics": "generator_loss"}, "leaves out the discriminator and generator"),
        ({"watch": True}, "with one checkpoint"),
    ):
        with pytest.raises(UserError, match=message):
            tpugan.evaluate(bundle, **options, **ENGINE)
    for place in (bundle, "hf://owner/pets"):
        with pytest.raises(UserError, match="--branch_from="):
            stand_in.train(None, model_dir=place, steps=9)
    with pytest.raises(UserError, match="a bundle already"):
        tpugan.export(bundle, published / "again", format="bundle")
    assert held(bundle) == before


def test_a_branch_starts_its_generator_from_the_average(published, hub):
    hub.add("owner/pets", published / "bundle")
    branch = published / "branch"
    with pytest.raises(UserError, match="came without its data"):
        stand_in.train(None, branch_from="hf://owner/pets", model_dir=branch, steps=5)
    data = runs.pets(("cat", ODD)).source
    stand_in.train(None, branch_from="hf://owner/pets", model_dir=branch, data=data)
    assert Checkpoints(str(branch)).steps() == [
        0,
        3,
    ]  # The experiment's own length, which its run had passed.
    full, started = tiny.latest_weights(published / "run"), Checkpoints(str(branch)).read(0)
    names = [name for name in full if name.startswith("generator/")]
    assert names and Record.read(str(branch)).origin["license"] == "cc-by-4.0"
    for name in names:
        np.testing.assert_array_equal(started[name], full[f"averaged_{name}"])


def test_what_the_hub_lacks_is_named(published, hub):
    content = held(published / "bundle")
    hub.add("owner/other", {"config.json": b"{}"})
    hub.add("owner/part", {name: x for name, x in content.items() if "data-0" not in name}, revision="v1")
    for name, message in (
        ("owner/other", "use tpugan-import"),
        ("owner/none", "hf auth login"),
        ("owner/part@v1", "lacks model.ckpt-5.data"),
        ("owner", "Write hf://OWNER/NAME"),
    ):
        with pytest.raises(UserError, match=message):
            tpugan.load(f"hf://{name}")


CODE = """import tpugan
from tpugan.networks import DenseDecoder, DenseEncoder
from parts import SIZE  # From {folder}/parts.

class Mine(tpugan.Autoencoder):
    encoder = DenseEncoder((), SIZE)
    decoder = DenseDecoder(())

experiment = tpugan.Experiment(Mine(), tpugan.Data("{folder}/my pictures.npy"), batch_size=8, steps=1)
"""


@pytest.mark.slow
def test_code_loses_its_paths_and_runs_only_when_trusted(tmp_path, hub):
    mine, bundle = tmp_path / "mine", tmp_path / "bundle"
    (mine / "parts").mkdir(parents=True)
    np.save(mine / "my pictures.npy", pictures := runs.some_pixels(40))
    (mine / "parts" / "__init__.py").write_text("SIZE = 3")
    (mine / "coder.py").write_text(CODE.format(folder=mine))
    run = stand_in.train(mine / "coder.py", model_dir=mine / "run").model_dir
    expected = tpugan.load(run).encode(pictures)
    tpugan.export(run, bundle, format="bundle")
    content = held(bundle)
    assert not [name for name, x in content.items() if bytes(tmp_path) in x or name.endswith(".png")]
    assert b'Data("my pictures.npy")' in content["experiment_code.py"]
    assert b"trust_code=True" in content["README.md"]

    with open(mine / "coder.py", "a") as file:
        file.write(f"open('{mine}/my pictures.npy').close()")
    stand_in.train(mine / "coder.py", model_dir=run, steps=2)
    with pytest.raises(UserError, match="Nobody else could open the bundle"):
        tpugan.export(run, bundle, format="bundle")
    assert held(bundle) == content

    shutil.rmtree(mine)
    hub.add("owner/coder", bundle)
    for place in (bundle, "hf://owner/coder"):
        with pytest.raises(UserError, match="--trust_code"):
            tpugan.load(place)
    np.testing.assert_array_equal(tpugan.load("hf://owner/coder", trust_code=True).encode(pictures), expected)


@pytest.mark.parametrize(
    "text, public",
    [
        ("/far/my work/a b.npy", "a b.npy"),
        ("~/photos", "photos"),
        ("data.source=/far/me/photos", "data.source=photos"),
        ("../me/photos", "photos"),
        ("/home/me", "home"),
        ("\\\\nas\\me\\photos", "photos"),
        *((x, x) for x in ("/dev/null", "A:\\n")),
        ("gs://bucket/photos", "photos"),
        ("C:\\Users\\me\\photos", "photos"),
        *((x, x) for x in ("hf://owner/name", "https://arxiv.org/abs/1", "/kernel", "m/s", "toy_faces:10")),
    ],
)
def test_which_texts_are_private_paths(text, public):
    paths = PrivatePaths(["/far/elsewhere", "/home/other"])
    assert paths.settings({"a": [text]}) == {"a": [public]}
    assert paths.code(f"read(r'{text}')".encode()) == f"read(r'{public}')".encode()
