import numpy as np
import pytest
import tensorflow as tf

from tpugan.errors import UserError
from tpugan.metrics.reconstruction import PSNR_CAP, RECONSTRUCTION_METRICS, reconstruction_scores

pytestmark = pytest.mark.both_versions


def pair(*shape):
    rng = np.random.default_rng(0)
    real = rng.random(shape, np.float32)
    return real, np.clip(0.8 * real + rng.normal(0, 0.1, shape), 0, 1).astype(np.float32)


def ssim_by_hand(x, y):
    rows, columns = (np.arange(min(side, 11)) for side in x.shape[:2])
    window = np.exp(-np.add.outer((rows - rows.mean()) ** 2, (columns - columns.mean()) ** 2) / 4.5)
    values = []
    for top, left, channel in np.ndindex(len(x) - len(rows) + 1, x.shape[1] - len(columns) + 1, x.shape[2]):
        a, b = (image[top : top + len(rows), left : left + len(columns), channel].ravel() for image in (x, y))
        mean_a, mean_b = np.average([a, b], axis=1, weights=window.ravel())
        (var_a, cov), (_, var_b) = np.cov(a, b, aweights=window.ravel(), bias=True)
        luminance = (2 * mean_a * mean_b + 1e-4) / (mean_a**2 + mean_b**2 + 1e-4)
        values.append(luminance * (2 * cov + 9e-4) / (var_a + var_b + 9e-4))
    return np.mean(values)


@pytest.mark.parametrize("shape", [(16, 13, 3), (8, 14, 1), (4, 4, 4), (1, 1, 1)])
def test_scores_match_numpy(shape):
    real, reconstructed = pair(2, *shape)
    scores = reconstruction_scores(real, reconstructed)
    error = (real - reconstructed).reshape(2, -1)
    np.testing.assert_allclose(scores["mse"], (error**2).mean(1), rtol=1e-5)
    np.testing.assert_allclose(scores["mae"], abs(error).mean(1), rtol=1e-5)
    np.testing.assert_allclose(scores["psnr"], -10 * np.log10((error**2).mean(1)), rtol=1e-5)
    np.testing.assert_allclose(scores["ssim"], list(map(ssim_by_hand, real, reconstructed)), rtol=1e-4)
    np.testing.assert_allclose(scores["ms_ssim"], scores["ssim"], rtol=1e-4)


@pytest.mark.parametrize("shape, scales", [((161, 180, 3), 5), ((160, 180, 1), 4), ((28, 28, 1), 2)])
def test_ms_ssim_matches_tensorflow_on_the_scales_that_fit(shape, scales):
    real, reconstructed = pair(2, *shape)
    weights = np.array([0.0448, 0.2856, 0.3001, 0.2363, 0.1333])
    weights = (weights[:scales] * weights.sum() / weights[:scales].sum()).tolist()
    expected = tf.image.ssim_multiscale(real, reconstructed, 1.0, weights)
    np.testing.assert_allclose(
        reconstruction_scores(real, reconstructed, ["ms_ssim"])["ms_ssim"], expected, rtol=1e-4
    )


def test_equal_images_get_finite_best_scores_in_a_tf1_graph():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        images = tf.compat.v1.placeholder(tf.float32, (None, 28, 28, 1))
        scores = session.run(reconstruction_scores(images, images), {images: pair(3, 28, 28, 1)[0]})
    assert tuple(scores) == RECONSTRUCTION_METRICS
    for name, best in {"mse": 0, "mae": 0, "psnr": PSNR_CAP, "ssim": 1, "ms_ssim": 1}.items():
        np.testing.assert_allclose(scores[name], [best] * 3, rtol=1e-5)


def test_mistakes_are_named():
    real, reconstructed = pair(2, 8, 8, 3)
    with pytest.raises(UserError, match="Did you mean 'psnr'"):
        reconstruction_scores(real, reconstructed, ["pnsr"])
    with pytest.raises(UserError, match="one shape"):
        reconstruction_scores(real, reconstructed[..., :1])
