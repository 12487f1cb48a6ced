"""The sliced Wasserstein distance of Laplacian-pyramid patches (Karras et al., 2017, arXiv:1710.10196)."""

import numpy as np
import tensorflow as tf

from tpugan.metrics.pixels import resized, with_channels

_PATCH = 7
_PATCHES_PER_IMAGE = 32
_DIRECTIONS = 128
_SMALLEST_LEVEL = 14
_LARGEST_LEVEL = 256


def pyramid_patches(images: np.ndarray, ranks: np.ndarray, shape: tuple[int, ...] | None) -> np.ndarray:
    """Patches [N, level, patch, pixel, channel] of the images, resized to `shape` if there is one.

    An image's rank in its set decides where its patches lie.
    """
    shape = shape or images.shape[1:]
    height, width = (min(side, _LARGEST_LEVEL) for side in shape[:2])
    level = resized(with_channels(images, min(shape[2], 3)), height, width)
    positions = _positions(ranks)
    patches = []
    while min(height, width) >= 2 * _SMALLEST_LEVEL:
        coarser = resized(level, height // 2, width // 2)
        patches.append(_patches((level - tf.image.resize(coarser, (height, width))).numpy(), positions))
        level, height, width = coarser, height // 2, width // 2
    return np.stack([*patches, _patches(level.numpy(), positions)], axis=1).astype(np.float16)


def sliced_wasserstein(real: np.ndarray, generated: np.ndarray) -> float:
    """1,000 times the mean over levels of the distance between two sets of `pyramid_patches`."""
    count = min(len(real), len(generated))
    random = np.random.RandomState(0)
    distances = []
    for level in range(real.shape[1]):
        directions = random.standard_normal((_DIRECTIONS, real.shape[3] * real.shape[4]))
        directions = (directions / np.linalg.norm(directions, axis=1, keepdims=True)).astype(np.float32)
        first, second = (
            np.sort(directions @ _standardized(side[:count, level]).T) for side in (real, generated)
        )
        distances.append(np.abs(first - second).mean(dtype=np.float64))
    return float(1000 * np.mean(distances))


def _positions(ranks: np.ndarray) -> np.ndarray:
    """Points [N, patch, 2] in the unit square, from a low-discrepancy sequence."""
    plastic_number = 1.324717957244746
    steps = ranks[:, None] * _PATCHES_PER_IMAGE + np.arange(_PATCHES_PER_IMAGE)
    return steps[..., None] / np.array([plastic_number, plastic_number**2]) % 1


def _patches(images: np.ndarray, positions: np.ndarray) -> np.ndarray:
    size = [min(side, _PATCH) for side in images.shape[1:3]]
    windows = np.lib.stride_tricks.sliding_window_view(images, (1, *size, images.shape[3]))
    top, left = np.moveaxis((positions * windows.shape[1:3]).astype(int), -1, 0)
    return windows[np.arange(len(images))[:, None], top, left].reshape(*top.shape, -1, images.shape[3])


def _standardized(patches: np.ndarray) -> np.ndarray:
    """One row a patch, with each channel at mean 0 and deviation 1 over the set."""
    values = patches.astype(np.float32)
    for channel in np.moveaxis(values, -1, 0):
        channel -= channel.mean(dtype=np.float64)
        # The floor, in grey levels, keeps rounding noise in a flat level from being amplified.
        channel /= max(channel.std(dtype=np.float64), 0.1)
    return values.reshape(len(patches) * patches.shape[1], -1)
