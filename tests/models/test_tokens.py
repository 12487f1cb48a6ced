"""Finite scalar quantisation, the use of codes, and the paper's scale of the error."""

import numpy as np
import pytest
import tiny
from numpy.testing import assert_allclose

from tpugan import VQVAE, UserError
from tpugan.data import prepare
from tpugan.optimizers import SGD


@pytest.fixture
def coders(dense):
    return {"encoder": dense(2), "decoder": dense(3)}


def test_scalars_are_rounded_and_the_gradient_passes(trial, coders):
    run = trial(VQVAE(**coders, scalar_levels=(4, 5), codebook_decay=0, optimizer=SGD(1.0)))
    real = run.pixels("image")
    bounded = np.tanh(run.dense("encoder", real))
    grid = np.array([(x, y) for y in np.linspace(-1, 1, 5) for x in np.linspace(-1, 1, 4)])
    indices = np.linalg.norm(bounded[..., None, :] - grid, axis=-1).argmin(-1)
    predictions = run.predict()
    np.testing.assert_array_equal(predictions["indices"], indices)
    assert_allclose(predictions["code"], grid[indices], atol=1e-6)

    at_code = 2 * (run.dense("decoder", grid[indices]) - real) / real.size @ run.weight("decoder/kernel").T
    expected = -(at_code * (1 - bounded**2)).sum((0, 1, 2))
    logs = run.train()
    assert_allclose(run.weight("encoder/bias"), expected, rtol=1e-4, atol=1e-7)
    assert 2 < len(np.unique(indices)) < 20
    assert logs["codebook_use"] == pytest.approx(len(np.unique(indices)) / 20)


def test_a_restarted_code_is_not_in_use(trial, coders):
    run = trial(VQVAE(**coders, codebook_size=50, codebook_decay=0, restart_below=0.2))
    assert run.train(image=np.zeros((4, 4, 4, 3), np.uint8))["codebook_use"] == pytest.approx(1 / 50)


def test_a_level_is_needed_for_each_channel(trial, coders):
    with pytest.raises(UserError, match="code_channels=3"):
        trial(VQVAE(**coders, scalar_levels=(4, 5, 5)))
    with pytest.raises(UserError, match="from 2 up"):
        VQVAE(scalar_levels=(4, 1))


def test_the_error_is_divided_by_the_data_s_variance(trial, coders):
    model, data = VQVAE(**coders), prepare(tiny.FACES)
    variance = np.var(next(data.read("train", 1000))["image"] / 255)
    run = trial(model)
    run.state.assign({name: np.float32(x) for name, x in model.weights_from_data(data).items()})
    results = run.evaluate()
    expected = results["reconstruction_loss"] / variance + 0.25 * results["commitment_loss"]
    assert_allclose(results["autoencoder_loss"], expected, rtol=1e-4)
