"""`--debug`, `--summary`, and a network's inner activations."""

import dataclasses
import sys

import numpy as np
import pytest
import tensorflow as tf
import tiny

import tpugan
from tpugan import RunError
from tpugan.cli import check as check_command
from tpugan.layers.base import Stack
from tpugan.losses import mean_per_example
from tpugan.models.network import Network
from tpugan.networks import SNGANGenerator
from tpugan.optimizers import SGD
from tpugan.testing import check_model

layers = tf.keras.layers


class Dense(tpugan.Autoencoder):
    optimizer = SGD(0.1)

    def encoder(self, data):
        return tf.keras.Sequential([layers.Dense(2, "tanh", name="hidden"), layers.Dense(5)])

    def decoder(self, data):
        return layers.Dense(3)


def debug(model, folder, **settings):
    return tpugan.train(tiny.small_experiment(model, **settings), model_dir=folder, debug=True, replicas=4)


@pytest.mark.both_versions
@pytest.mark.slow
def test_the_eager_step_is_the_real_one(tmp_path):
    experiment = tiny.experiment.replace(steps=2, validation_scores=False)
    tpugan.train(experiment, model_dir=tmp_path, debug=True)
    compiled = tiny.run_steps(experiment, 2, engine="distribute")[1]
    tiny.assert_within_tolerance(compiled, tiny.latest_weights(tmp_path))


def test_values_and_breakpoints_are_those_of_each_step(tmp_path, monkeypatch):
    class Looking(Dense):
        def losses(self, networks, batch, objectives):
            loss = super().losses(networks, batch, objectives)["reconstruction_loss"]
            breakpoint(loss.numpy())
            return {"reconstruction_loss": loss}

    seen = []
    monkeypatch.setattr(sys, "breakpointhook", seen.append)
    debug(Looking(), tmp_path / "eager", log_every=1)
    logged = [row["reconstruction_loss"] for row in tiny.rows(tmp_path / "eager") if row["split"] == "train"]
    assert [values.mean() for values in seen] == pytest.approx(logged)
    assert len(logged) == 3


class Logarithm(layers.Layer):
    def call(self, x):
        return tf.math.log(x + tf.where(tpugan.current_step() == 1, -9.0, 9.0))


class InLayer(Dense):
    def decoder(self, data):
        return Stack([layers.Dense(4), Logarithm(), layers.Dense(3)])


class InGradient(Dense):
    def losses(self, networks, batch, objectives):
        code = networks.encoder(batch["image"])
        harmless = tf.nn.softmax(code + tf.math.log([1.0, 1, 1, 1, 0]))
        length = tf.sqrt(code * 0)
        return {"reconstruction_loss": mean_per_example(networks.decoder(harmless + length))}


@pytest.mark.both_versions
@pytest.mark.parametrize(
    ("model", "words"),
    [
        (
            InLayer(),
            r"At step 2, reconstruction_loss is not finite. It began with NaN in a tensor of shape \(8, 8, 8, 4\), "
            r"made by Log in the layer decoder/layers/1 \(Logarithm\), at .*tf.math.log\(x \+",
        ),
        (
            InGradient(),
            r"At step 1, the variable \S*encoder/.* infinity .* the gradient of Sqrt, at .*tf.sqrt\(code",
        ),
    ],
)
def test_a_nan_is_traced_to_the_first_tensor_that_had_it(model, words, tmp_path):
    with pytest.raises(RunError, match=words):
        debug(model, tmp_path)


@pytest.mark.both_versions
def test_the_summary_has_each_layer_s_shape_and_parameters_and_who_trains_it(monkeypatch):
    class PartlyFrozen(Dense):
        def decoder(self, data):
            return layers.Dense(3, trainable=False)

    monkeypatch.setattr("tpugan.checking.check.has_estimator", lambda: False)
    result = tpugan.check(tiny.small_experiment(PartlyFrozen()), summary=True)
    encoder, decoder = result.networks
    assert dataclasses.astuple(encoder) == (
        *("encoder", ["reconstruction"], 23, 23),
        [
            ("", "Sequential", [[8, 8, 5]], 0, 0),
            ("layers/0", "Dense", [[8, 8, 2]], 8, 8),
            ("layers/1", "Dense", [[8, 8, 5]], 15, 15),
        ],
    )
    assert dataclasses.astuple(decoder) == ("decoder", [], 18, 0, [("", "Dense", [[8, 8, 3]], 18, 0)])
    text = check_command._summary(result)
    assert "encoder: 23 parameters, 23 trained by the objective reconstruction" in text
    assert "decoder: 18 parameters, trained by no objective" in text


@pytest.mark.both_versions
def test_activations_are_the_inner_layers_outputs():
    network, x = Network("encoder", Dense().encoder(None)), np.float32([[1, 2, 3]])
    outputs, activations = network.with_activations(tf.constant(x))
    first, second = (layer.get_weights()[0] for layer in network.layer.layers)
    # The terms of each sum are near 1, so its rounding does not shrink when they cancel.
    np.testing.assert_allclose(activations["layers/0"], np.tanh(x @ first), rtol=0, atol=1e-6)
    np.testing.assert_allclose(outputs, np.tanh(x @ first) @ second, rtol=0, atol=1e-6)
    assert activations["hidden"] is activations["layers/0"]
    with pytest.raises(tpugan.UserError, match="no activation 'layers/7'"):
        activations["layers/7"]


def test_a_layer_that_is_usually_fused_has_its_activation_too():
    network = Network("generator", SNGANGenerator(width=4)(tpugan.DataSpec.of_images(8, 8, 3)))
    outputs, activations = network.with_activations(tf.ones((2, 4)))
    convolutions = {path for path, x in network.inner_layers().items() if isinstance(x, layers.Conv2D)}
    assert len(convolutions) > 2 and convolutions <= activations.keys()
    np.testing.assert_allclose(outputs, network(tf.ones((2, 4))), atol=1e-5)


@pytest.mark.slow
def test_the_mean_of_an_activation_is_the_same_on_any_number_of_replicas():
    class Centred(Dense):
        def encoder(self, data):
            return Stack([layers.Dense(2, "tanh"), tpugan.layers.BatchNorm(), layers.Dense(5)])

        def losses(self, networks, batch, objectives):
            code, inner = networks.encoder.with_activations(batch["image"])
            loss = mean_per_example(tf.square(networks.decoder(code) - batch["image"]))
            centre = tpugan.replicas.mean(inner["layers/0"] + inner["layers/2"][..., :2])
            return {"reconstruction_loss": loss + tf.reduce_mean(tf.square(centre))}

    check_model(Centred(), replicas=[2])


def test_the_mean_across_replicas_must_cover_the_batch():
    with pytest.raises(tpugan.UserError, match="must reduce the batch axis"):
        tpugan.replicas.mean(tf.ones((2, 3)), 1)
