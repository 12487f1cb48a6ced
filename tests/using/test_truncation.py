"""Truncation, on generators whose typical samples are known."""

import numpy as np
import pytest
import tensorflow as tf
from using import runs

import tpugan

STRIPES = np.tile(np.float32([[1], [-1]]), (8, 4, 3))
SCRAMBLES = np.random.default_rng(0).normal(size=(16, 8, 8, 3)).astype(np.float32) / 4


class Stripy(tpugan.ConditionalGAN):
    """Stripes if the latent's first value has its class's sign, and else noise. Both fade as the latent shrinks."""

    latent_size = 16

    def generator(self, data):
        return runs.dense_to(data.image_shape)

    def discriminator(self, data):
        return tf.keras.Sequential([tf.keras.layers.Flatten(), tf.keras.layers.Dense(1)])

    def predict(self, networks, batch):
        latent = self.generator_inputs(batch)["latent"]
        is_striped = (latent[:, 0] > 0) == (batch["label"] == 0)
        stripes = tf.norm(latent, axis=1)[:, None, None, None] / 4 * STRIPES
        noise = tf.tensordot(latent, SCRAMBLES, 1)
        return {"generated_data": 0.3 * tf.where(is_striped[:, None, None, None], stripes, noise)}


class Clustered(runs.DenseGAN):
    """Half of its points are close to (5, 5). The rest are spread out, and so is the latent of zero."""

    def predict(self, networks, batch):
        latent = self.generator_inputs(batch)
        return {"generated_data": tf.where(latent[:, :1] > 0, 5 + latent[:, 1:3] / 100, latent[:, 1:3])}


class Biased(runs.DenseGAN):
    """Noise over stripes of the strength `bias`, which a latent of zero keeps."""

    bias: float = 0.0

    def predict(self, networks, batch):
        noise = tf.tensordot(self.generator_inputs(batch), SCRAMBLES[:4], 1)
        return {"generated_data": 0.6 * (noise + self.bias * STRIPES)}


def striped_share(pictures):
    return np.mean(np.ptp(pictures, axis=1).max((1, 2)) < 1e-4)


def contrast(pictures):
    return pictures.std((1, 2)).mean()


@pytest.fixture(scope="module")
def stripy(tmp_path_factory):
    return tpugan.load(runs.save_run(tmp_path_factory.mktemp("stripy"), Stripy(), runs.pets(("cat", "dog"))))


@pytest.mark.parametrize("label", ["cat", "dog"])
def test_pictures_grow_typical_of_their_class_and_keep_their_contrast(stripy, label):
    whole, truncated, centres = (stripy.generate(300, label=label, truncation=x) for x in (1, 0.7, 0))
    assert striped_share(whole) < 0.6 < 0.7 < striped_share(truncated) < striped_share(centres)
    assert striped_share(centres) > 0.98
    for pictures in (truncated, centres):
        assert 0.9 < contrast(pictures) / contrast(whole) < 1.25


def test_a_latent_is_truncated_alike_in_every_call(stripy):
    many = stripy.generate(40, seed=1, truncation=0.7)
    np.testing.assert_array_equal(stripy.generate(3, seed=1, start=35, truncation=0.7), many[35:38])
    again = stripy.generate(latent=stripy.latents(40, seed=1)[[7, 2]], label=[1, 0], truncation=0.7)
    np.testing.assert_allclose(again, many[[7, 2]], atol=1e-6)
    np.testing.assert_allclose(
        stripy.generate(40, seed=1, truncation=1 - 1e-9), stripy.generate(40, seed=1), atol=1e-3
    )


def test_a_walk_between_latents_has_no_jump(run):
    gan = tpugan.load(run("dense_gan"))
    start, end = gan.latents(2)

    def longest_step(frames):
        walk = gan.generate(latent=np.linspace(start, end, frames), truncation=0.5)
        return np.abs(np.diff(walk, axis=0)).max()

    assert longest_step(1000) < longest_step(100) / 5


def test_numbers_move_to_where_they_are_dense(tmp_path):
    gan = tpugan.load(runs.save_run(tmp_path, Clustered(), runs.points()))
    cluster = gan.generate(latent=[[1.0, 0, 0, 0]])
    shares = [np.mean(np.abs(gan.generate(300, truncation=x) - cluster).max(1) < 1) for x in (1, 0.7, 0)]
    assert shares[0] < 0.6 < 0.7 < shares[1] < shares[2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("written_for", "bias", "step", "shrinks"),
    [(1, 0, 500, False), (1, 1, 500, True), (1, 0, 2, True), (None, 1, 2, False)],
)
def test_a_stored_run_changes_only_if_it_was_trained_and_faded(
    written_for, bias, step, shrinks, tmp_path, capsys
):
    gan = tpugan.load(runs.save_run(tmp_path, Biased(bias=bias), step=step, written_for=written_for))
    truncated, shrunk = gan.generate(50, truncation=0.5), gan.generate(latent=gan.latents(50) / 2)
    assert np.array_equal(truncated, shrunk) == shrinks
    is_faded = contrast(truncated) < 0.75 * contrast(gan.generate(50))
    assert is_faded == (shrinks and not bias) == ("only fades" in capsys.readouterr().err)
