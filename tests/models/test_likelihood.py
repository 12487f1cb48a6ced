"""Importance weighting, against a linear Gaussian model, whose likelihood is known, and against quadrature."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from tpugan import IWAE, VAE, Perceptual, UserError, steps, tpu_random

LOADINGS = np.array(
    [[1.0, 0.5, 0.0], [0.0, 0.0, -0.8]]
)  # Orthogonal rows, so the true posterior is diagonal.
OFFSET = np.array([0.4, 0.5, 0.6])
NOISE = 0.5  # The variance that the loss "l2" stands for.


def linear_gaussian(trial, dense, kind, shift=0.0, widen=0.0, **settings):
    """Its posterior is the true one, with the mean shifted and the log variance raised."""
    model = kind(encoder=dense(3), decoder=dense(3), loss="l2", latent_size=2, **settings)
    run = trial(model, shape=(3,), rows=256)
    variance = 1 / (1 + (LOADINGS**2).sum(1) / NOISE)
    gain = LOADINGS.T * variance / NOISE
    weights = {
        "encoder/kernel": np.eye(3),
        "encoder/bias": -OFFSET,
        "posterior/layers/1/kernel": np.hstack([gain, np.zeros((3, 2))]),
        "posterior/layers/1/bias": [shift, shift, *(np.log(variance) + widen)],
        "decoder/kernel": LOADINGS,
        "decoder/bias": OFFSET,
    }
    run.state.assign({name: np.float32(values) for name, values in weights.items()})
    covariance, centred = LOADINGS.T @ LOADINGS + NOISE * np.eye(3), run.pixels("image") - OFFSET
    distance = np.sum(centred @ np.linalg.inv(covariance) * centred, 1)
    return run, (distance + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2


def nll(run, **changes):
    run.state.setup = dataclasses.replace(run.state.setup, estimates_likelihood=True)
    step = tf.function(lambda features: steps.eval_step(run.state, features)["nll"], autograph=False)
    return step(run.tensors(**changes)).numpy()


def test_the_estimate_finds_the_true_likelihood_from_a_poor_posterior(trial, dense):
    run, truth = linear_gaussian(trial, dense, VAE, shift=0.5, widen=0.5)
    bound = run.evaluate()["autoencoder_loss"] + 1.5 * np.log(np.pi)
    assert np.mean(bound - truth) > 0.5
    found = nll(run)
    # The first would fail if the rounds repeated their noise.
    assert_allclose(found, truth, atol=0.07)
    assert abs(np.mean(found - truth)) < 0.004
    later = {name: values[60:] for name, values in run.features.items()}
    assert_allclose(nll(run, **later), found[60:], rtol=1e-5)


@pytest.mark.parametrize("loss", ["l1", "cross_entropy"])
def test_the_other_losses_are_normalised_densities(trial, dense, loss):
    model = IWAE(encoder=dense(2), decoder=dense(1, "sigmoid"), latent_size=1, loss=loss, binarize=False)
    values = np.linspace(-9, 10, 96) if loss == "l1" else np.array([0.0, 1.0])
    run = trial(model, shape=(1,), rows=len(values))
    run.state.assign({"encoder/kernel": np.zeros((1, 2), np.float32)})
    mass = np.exp(-nll(run, image=np.float32(values[:, None]))).sum() * (values[1] - values[0])
    assert mass == pytest.approx(1, abs=0.01)


def test_with_the_true_posterior_the_bound_is_exact_for_any_k(trial, dense):
    run, truth = linear_gaussian(trial, dense, IWAE, k=3, binarize=False)
    assert_allclose(run.evaluate()["autoencoder_loss"], truth, rtol=1e-5)


def test_the_bound_tightens_as_k_grows(trial, dense):
    gaps = []
    for k in (1, 5, 200):
        run, truth = linear_gaussian(trial, dense, IWAE, shift=0.5, widen=0.5, k=k, binarize=False)
        gaps.append(np.mean(run.evaluate()["autoencoder_loss"] - truth))
    assert gaps[0] > 3 * gaps[1] > 0.1 > abs(gaps[2])


def test_pixels_are_binarised_afresh_by_position(trial, dense):
    run = trial(IWAE(encoder=dense(2), decoder=dense(500, "sigmoid"), latent_size=1, k=2), shape=(500,))
    run.state.assign(
        {"decoder/kernel": np.zeros((1, 500), np.float32), "decoder/bias": np.ones(500, np.float32)}
    )
    for positions in (np.arange(4), np.arange(4, 8)):
        with tpu_random.at_offsets(tf.constant(positions), seed=1, mode="eval", consecutive=True):
            ones = np.sum(tpu_random.uniform([4, 500], "binarize").numpy() < run.pixels("image"), 1)
        expected = ones * np.logaddexp(0, -1) + (500 - ones) * np.logaddexp(0, 1)
        assert_allclose(run.evaluate(position=positions)["reconstruction_loss"], expected, rtol=1e-5)


def test_a_loss_that_is_no_likelihood_is_refused(trial):
    with pytest.raises(UserError, match="binarize must be False"):
        trial(IWAE(loss="l2"))
    with pytest.raises(UserError, match="no likelihood"):
        IWAE(perceptual=Perceptual())
