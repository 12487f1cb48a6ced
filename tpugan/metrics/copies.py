"""Finding samples that are copies of training images.

It compares grey thumbnails, not features: an extractor is sensitive to the blur and grain of an
imperfect copy, and running one over a whole training set is slow.
"""

import numpy as np

from tpugan.metrics.neighbours import squared_distances
from tpugan.metrics.pixels import resized, with_channels

_SIDE = 16
# A copy is at least three times as near to one training image as to any other.
_NEARER = 3
_TRAINING_BLOCK = 16384


def thumbnails(images: np.ndarray) -> np.ndarray:
    return np.rint(resized(with_channels(images, 1), _SIDE, _SIDE)[..., 0]).astype(np.uint8)


def find_copies(generated: np.ndarray, training: np.ndarray) -> np.ndarray:
    """For each generated thumbnail, whether it or its mirror image copies a training thumbnail."""
    # Duplicates are dropped: they would be both the nearest and the second nearest, and hide their copies.
    whole_rows = np.ascontiguousarray(training).reshape(len(training), -1).view(f"V{_SIDE**2}")
    distinct = np.unique(whole_rows).view(np.uint8).reshape(-1, _SIDE**2)
    queries = _centred(np.concatenate([generated, generated[:, :, ::-1]]))
    two_nearest = np.full((len(queries), 2), np.inf, np.float32)
    for start in range(0, len(distinct), _TRAINING_BLOCK):
        for rows, block in squared_distances(queries, _centred(distinct[start : start + _TRAINING_BLOCK])):
            best = np.arange(len(block)), block.argmin(axis=1)
            nearest = block[best]
            block[best] = np.inf
            candidates = np.column_stack([two_nearest[rows], nearest, block.min(axis=1)])
            two_nearest[rows] = np.sort(candidates)[:, :2]
    nearest, second = two_nearest.astype(np.float64).T
    copied = _NEARER**2 * nearest < second if len(distinct) > 1 else nearest == 0
    return copied.reshape(2, -1).any(axis=0)


def _centred(images: np.ndarray) -> np.ndarray:
    """Rows whose squared distances are whole numbers below 2**24, and so exact in float32."""
    return images.reshape(len(images), -1).astype(np.float32) - 128
