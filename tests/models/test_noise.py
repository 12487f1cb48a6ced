import math

import numpy as np
import pytest
import tensorflow as tf

from tpugan import UserError, tpu_random
from tpugan.config.overrides import apply_override
from tpugan.models import DenoisingAutoencoder
from tpugan.models.noise import Gaussian, Mixed, Poisson, poisson_quantile


def noised(noise, level=0.5, shape=(200, 32, 32, 1)):
    with tpu_random.at_offsets(tf.range(shape[0]), seed=0, mode="train", consecutive=True):
        return noise(tf.fill(shape, level)).numpy().astype(np.float64)


def distance_from_poisson(counts, mean):
    """Total variation: the most by which any event's probability differs."""
    shares = np.bincount(np.rint(counts).astype(int).ravel()) / counts.size
    exact = np.exp([k * math.log(mean) - mean - math.lgamma(k + 1) for k in range(len(shares))])
    return (np.abs(shares - exact).sum() + 1 - exact.sum()) / 2


@pytest.mark.parametrize("mean", [0.001, 0.5, 3.99, 4.0, 4.6, 6.0, 11.5, 30.0, 255.0, 3000.0])
def test_poisson_counts_follow_the_true_distribution(mean):
    shares = ((np.arange(2**20) + 0.5) / 2**20).astype(np.float32)
    counts = poisson_quantile(tf.constant(shares), tf.constant(mean)).numpy()
    assert distance_from_poisson(counts, mean) < 1e-3


def test_the_most_extreme_draws_give_plausible_counts():
    means = tf.constant([0.0, 1e-3, 0.1, 1.0, 3.99, 4.0, 100.0])
    # The exact quantiles at 2**-24 from either end.
    np.testing.assert_allclose(poisson_quantile(tf.constant(2.0**-24), means), [0] * 6 + [52], atol=1)
    np.testing.assert_allclose(
        poisson_quantile(tf.constant(1 - 2.0**-24), means), [0, 2, 5, 10, 18, 18, 157], atol=1
    )


@pytest.mark.parametrize("rate", [20, 200])
def test_poisson_noise_counts_photons(rate):
    counts = noised(Poisson(rate), 0.125) * rate
    np.testing.assert_allclose(counts, np.rint(counts), atol=1e-4)
    assert distance_from_poisson(counts, rate / 8) < 0.01


def test_gaussian_noise_has_its_mean_and_deviation_and_is_clipped():
    noisy = noised(Gaussian(deviation=0.05, mean=0.1))
    np.testing.assert_allclose([noisy.mean(), noisy.std()], [0.6, 0.05], atol=5e-4)
    noisy = noised(Gaussian(deviation=1))
    assert (noisy.min(), noisy.max()) == (0, 1)


@pytest.mark.parametrize(
    ("noise", "estimate", "low", "high"),
    [
        (Gaussian(deviation=(0.02, 0.1)), np.std, 0.02, 0.1),
        (Gaussian(0.01, mean=(-0.2, 0.1)), lambda x: x.mean() - 0.5, -0.2, 0.1),
        (Poisson(rate=(50, 500)), lambda x: 0.5 / x.var(), 50, 500),
        (Gaussian(proportion=(0.2, 0.8)), lambda x: np.mean(x != 0.5), 0.2, 0.8),
    ],
)
def test_each_picture_draws_its_own_level_from_a_range(noise, estimate, low, high):
    places = np.sort([(estimate(picture) - low) / (high - low) for picture in noised(noise)])
    np.testing.assert_allclose(places, np.linspace(0, 1, len(places)), atol=0.13)


def test_a_proportion_reaches_whole_pixels():
    changed = noised(Gaussian(proportion=0.3), shape=(20, 32, 32, 3)) != 0.5
    assert (changed.any(-1) == changed.all(-1)).all()
    assert changed.mean() == pytest.approx(0.3, abs=0.01)


@pytest.mark.parametrize(("weights", "shares"), [((), [1 / 3] * 3), ((3, 0, 1), [0.75, 0, 0.25])])
def test_mixed_noise_gives_each_picture_one_kind(weights, shares):
    kinds = [Gaussian(0, mean) for mean in (-0.25, 0.125, 0.25)]
    noisy = noised(Mixed(kinds, weights), shape=(4000, 2, 2, 1))
    assert (noisy == noisy[:, :1, :1]).all()
    np.testing.assert_allclose([np.mean(noisy == 0.5 + kind.mean) for kind in kinds], shares, atol=0.025)


def test_noise_can_be_set_from_the_command_line():
    model = apply_override(DenoisingAutoencoder(), "noise=Mixed([Gaussian(0.2), Poisson(5)])")
    model = apply_override(model, "noise.noises.1.rate=(5, 50)")
    assert model.noise == Mixed((Gaussian(0.2), Poisson((5, 50))))


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (Gaussian, "deviation", 25),
        (Gaussian, "deviation", (0.2, 0.1)),
        (Gaussian, "mean", math.nan),
        (Gaussian, "proportion", 30),
        (Poisson, "rate", 0),
        (Mixed, "noises", ()),
        (Mixed, "weights", (1,)),
        (Mixed, "weights", (0, 0)),
    ],
)
def test_senseless_noise_is_refused(kind, name, value):
    with pytest.raises(UserError, match=f"{kind.__name__}.{name} must be"):
        kind(**{name: value})
