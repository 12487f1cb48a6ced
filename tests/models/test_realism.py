"""The perceptual and adversarial parts, and the autoencoders of pretrained features, against NumPy."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from pretrained.resnet_by_hand import feature_maps, random_resnet

import tpugan
from tpugan import Adversarial, Perceptual, UserError
from tpugan.layers.base import Composite
from tpugan.optimizers import SGD
from tpugan.pretrained import Pretrained

PICTURE = (1, 2, 3)


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    path = tmp_path_factory.mktemp("resnet") / "weights"
    arrays = random_resnet(path, stages=2)
    return Pretrained(weights_file=path), lambda pictures: feature_maps(arrays, "resnet18", pictures, 2)


@pytest.fixture
def coders(dense):
    return {"encoder": dense(2), "decoder": dense(3)}


def test_the_perceptual_loss(trial, coders, resnet):
    run = trial(tpugan.Autoencoder(**coders, perceptual=Perceptual(0.3, resnet[0], 2)), shape=(8, 8, 3))
    real = run.pixels("image")
    output = run.dense("decoder", run.dense("encoder", real))
    first, second = (
        [x / np.linalg.norm(x, axis=-1, keepdims=True) for x in resnet[1](y)] for y in (real, output)
    )
    distance = sum(((a - b) ** 2).sum(-1).mean((1, 2)) for a, b in zip(first, second, strict=True))
    expected = ((real - output) ** 2).mean(PICTURE) + 0.3 * distance
    assert_allclose(run.evaluate()["autoencoder_loss"], expected, rtol=1e-4)


class OutOfOrder(Composite):
    """Its last layer is neither the last to be defined nor the last by name."""

    def __init__(self):
        super().__init__()
        self.out, self.up = tf.keras.layers.Dense(3), tf.keras.layers.Dense(4)

    def call(self, inputs):
        return self.out(self.up(inputs))


@pytest.mark.both_versions
@pytest.mark.parametrize(("step", "share"), [(1, 0), (2, 1)])
def test_the_adaptive_weight_balances_the_last_kernel_s_gradients(trial, dense, step, share):
    coders = {"encoder": dense(2), "decoder": lambda data: OutOfOrder()}
    adversarial = Adversarial(0.4, start=2, discriminator=dense(1))
    run = trial(tpugan.Autoencoder(**coders, adversarial=adversarial, optimizer=SGD(1.0)))
    run.state.step.assign(step)
    real = run.pixels("image").reshape(-1, 3)
    code = run.dense("decoder/up", run.dense("encoder", real))
    of_error = code.T @ (2 * (run.dense("decoder/out", code) - real)) / real.size
    of_score = -2 * np.outer(code.mean(0), run.weight("discriminator/kernel"))
    weight = np.linalg.norm(of_error) / (np.linalg.norm(of_score) + 1e-4)
    expected = run.weight("decoder/out/kernel") - of_error - share * 0.4 * weight * of_score
    assert_allclose(run.train()["adaptive_weight"], weight, rtol=1e-4)
    assert_allclose(run.weight("decoder/out/kernel"), expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("kind", ["Autoencoder", "DenoisingAutoencoder", "SpatialVAE", "VQVAE"])
def test_every_autoencoder_takes_both(trial, coders, dense, resnet, kind):
    parts = {
        "perceptual": Perceptual(0.3, resnet[0], 1),
        "adversarial": Adversarial(0.4, discriminator=dense(1)),
    }
    logs = trial(getattr(tpugan, kind)(**coders, **parts)).train()
    size = 48 if kind == "SpatialVAE" else 1
    added = 0.3 * logs["perceptual_loss"] + 0.4 * logs["adaptive_weight"] * logs["adversarial_loss"]
    own = logs["reconstruction_loss"] + 1e-6 * logs.get("kl", 0) + 0.25 * logs.get("commitment_loss", 0)
    assert_allclose(logs["autoencoder_loss"], own + size * added, rtol=1e-4, atol=1e-6)


def test_a_subclass_cannot_give_those_names_another_meaning():
    class Weighted(tpugan.Autoencoder):
        perceptual: float = 0.5

    class Judged(tpugan.Autoencoder):
        def adversarial(self):
            return 1

    for kind, name in ((Weighted, "perceptual"), (Judged, "adversarial")):
        with pytest.raises(UserError, match=f"{name} must be .* another name"):
            kind()


def test_a_part_that_a_subclass_would_ignore_is_refused(trial, coders, resnet):
    class Own(tpugan.Autoencoder):
        def losses(self, networks, batch, objectives):
            output = self.predict(networks, batch)["reconstruction"]
            return {"reconstruction_loss": self.reconstruction_loss(batch["image"], output)}

    with pytest.raises(UserError, match="autoencoder_loss"):
        trial(Own(**coders, perceptual=Perceptual(features=resnet[0]))).train()


def test_a_spatial_code_has_a_divergence_at_each_position(trial, coders):
    run = trial(tpugan.SpatialVAE(**coders, latent_size=3))
    features = run.dense("encoder", run.pixels("image"))
    mean, log_variance = np.split(features @ run.weight("posterior/kernel")[0, 0], 2, -1)
    results = run.evaluate()
    assert_allclose(results["code"], mean, atol=1e-6)
    assert_allclose(
        results["kl"], (mean**2 + np.exp(log_variance) - 1 - log_variance).sum(PICTURE) / 2, rtol=1e-4
    )
    assert not run.state.capabilities.makes_samples


@pytest.mark.both_versions
def test_the_anomaly_score_is_the_largest_error_in_the_features(trial, resnet):
    run = trial(
        tpugan.FeatureAutoencoder(features=resnet[0], stages=2, width=3, code_size=2), shape=(8, 32, 3)
    )
    fine, coarse = resnet[1](run.pixels("image"))
    windows = [(fine[:, :, 2 * x : 2 * x + 3], coarse[:, :, max(x - 1, 0) : x + 2]) for x in range(4)]
    joined = np.stack([np.hstack([x.mean((1, 2)) for x in pair]) for pair in windows], 1)
    joined /= np.linalg.norm(joined, axis=-1, keepdims=True)
    for rows in (slice(0, 2), slice(2, 4)):  # Two batches give the moments of all four pictures.
        run.train(**{name: values[rows] for name, values in run.features.items()})
    values = features = (joined - joined.mean(0)) / (joined.std(0) + 0.05 * joined.std() + 1e-6)
    for network, layer, has_relu in [("en", 0, 1), ("en", 1, 0), ("de", 0, 1), ("de", 1, 1), ("de", 2, 0)]:
        values = run.dense(f"{network}coder/layers/{layer}", values)
        values = np.maximum(values, 0) if has_relu else values
    errors, results = ((values - features) ** 2).mean(-1), run.evaluate()
    assert_allclose(results["anomaly_score"], errors.max(1), rtol=1e-4)
    assert_allclose(results["anomaly_map"][:, 0, [0, -1], 0], errors[:, [0, -1]], rtol=1e-4)
