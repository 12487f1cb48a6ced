"""A model of a new kind, with names of its own for everything, gets all that it declares."""

import json

import numpy as np
import pytest
import tensorflow as tf
from tiny import FACES, latest_weights
from using import runs

import tpugan
from tpugan import Capabilities, UserError, tpu_random
from tpugan.config import Config
from tpugan.data import prepare
from tpugan.losses import mean_per_example
from tpugan.models.undeclared import capabilities_of, declares_capabilities
from tpugan.optimizers import SGD
from tpugan.state import Setup, State

PIXELS = runs.some_pixels(3)


class Sphere(tpugan.Model):
    """Codes lie on a sphere, and samples come from uniform latents."""

    def capabilities(self):
        return Capabilities(
            generate=lambda networks, batch: self.unpack(networks, self.draw(batch)),
            latent_size=5,
            prior=self.draw,
            encode=self.pack,
            decode=self.unpack,
            reconstruction="copy",
            features="direction",
        )

    def make_networks(self, data):
        return {"down": runs.dense_to((5,)), "up": runs.dense_to(data.image_shape, "sigmoid")}

    def objectives(self):
        return {"copy": tpugan.Objective(("down", "up"), SGD(1.0))}

    def losses(self, networks, batch, objectives):
        return {"copy_loss": mean_per_example((self.predict(networks, batch)["copy"] - batch["image"]) ** 2)}

    def predict(self, networks, batch):
        direction = self.pack(networks, batch["image"])
        return {"copy": self.unpack(networks, direction), "direction": direction}

    def draw(self, batch):
        return batch["latent"] if "latent" in batch else tpu_random.uniform([None, 5], "z", 2.0, 3.0)

    def pack(self, networks, images):
        return networks.down(images)

    def unpack(self, networks, code):
        return networks.up(tf.math.l2_normalize(code, -1))


def unpacked(weights, code):
    unit = code / np.linalg.norm(code, axis=-1, keepdims=True)
    logits = unit @ weights["up/layers/1/kernel"] + weights["up/layers/1/bias"]
    return 1 / (1 + np.exp(-logits.reshape(-1, 8, 8, 3)))


@pytest.fixture(scope="module")
def sphere(tmp_path_factory):
    experiment = tpugan.Experiment(Sphere(), FACES, batch_size=8, steps=2)
    return tpugan.train(
        experiment, model_dir=tmp_path_factory.mktemp("sphere"), engine="distribute"
    ).model_dir


def test_load_and_export_offer_what_is_declared(sphere, tmp_path):
    model, weights = tpugan.load(sphere), latest_weights(sphere)
    latent = model.latents(4)
    assert ((latent > 2) & (latent < 3)).all()
    np.testing.assert_allclose(model.generate(4), unpacked(weights, latent), atol=1e-6)
    code = PIXELS.reshape(3, -1) / 255 @ weights["down/layers/1/kernel"] + weights["down/layers/1/bias"]
    np.testing.assert_allclose(model.encode(PIXELS), code, atol=1e-5)
    for pictures in (model.decode(code), model.reconstruct(PIXELS)):
        np.testing.assert_allclose(pictures, unpacked(weights, code), atol=1e-5)
    with pytest.raises(
        UserError, match=r"cannot translate\. It can: generate, encode, decode, reconstruct, predict"
    ):
        model.translate(PIXELS)
    exported = tpugan.export(sphere, tmp_path / "out").signatures
    assert list(exported) == ["generate", "sample", "reconstruct", "encode", "decode"]


def test_sampling_evaluation_and_the_report_ask_the_declaration(sphere, tmp_path):
    written = tpugan.sample(sphere, tmp_path, count=2).files
    np.testing.assert_array_equal(list(map(runs.png, written)), runs.levels(tpugan.load(sphere).generate(2)))
    scores = tpugan.evaluate(sphere, features=sphere, metrics="frechet_distance,mse", engine="distribute")
    assert scores.record["extractor"] == "run:sphere"
    assert scores.metrics["frechet_distance"] > 0
    loss = tpugan.evaluate(sphere, metrics="copy_loss", engine="distribute").metrics["copy_loss"]
    assert scores.metrics["mse"] == pytest.approx(loss, rel=1e-5)
    with open(f"{sphere}/report.html") as file:
        page = file.read()
    assert "Side by side: image, copy" in page
    assert "generate, encode, decode, reconstruct, predict" in page
    with open(f"{sphere}/experiment.json") as file:
        assert json.load(file)["sheet"] == ["image", "copy"]


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"reconstruction": "cpy"}, "no prediction 'cpy'. Did you mean 'copy'"),
        ({"sheet": ("image", "target")}, "no field or prediction 'target'"),
        ({"sample": "copy"}, r"Set inputs=\(\)"),
        ({"decode": print}, "needs `encode`"),
        ({"encode": True}, "encode must be a function"),
        ({"translates": "copy"}, "Did you mean 'translation'"),
    ],
)
def test_a_wrong_declaration_is_refused_before_training(declared, message):
    class Wrong(Sphere):
        def capabilities(self):
            return Capabilities(**declared)

    with pytest.raises(UserError, match=message):
        State(Setup(Wrong(), prepare(FACES).spec))


MODELS = [x for x in Config.built_in.values() if issubclass(x, tpugan.Model) and x is not tpugan.Model]


@pytest.mark.parametrize("kind", MODELS)
def test_a_bare_subclass_can_do_what_its_parent_declares(kind):
    parent, child = kind(), type("Child", (kind,), {})()
    assert (declares_capabilities(parent), declares_capabilities(child)) == (True, False)
    declared = capabilities_of(parent)
    predictions = {*declared.shown, declared.reconstruction, declared.features}
    inferred = capabilities_of(child, predictions)
    for name in ("calls", "inputs", "shown", "main_prediction", "latent_size", "features", "next_frame"):
        assert getattr(inferred, name) == getattr(declared, name), name
    assert (inferred.takes_labels, inferred.takes_targets) == (declared.takes_labels, declared.takes_targets)
