"""KID: the unbiased squared MMD with the kernel (x . y / d + 1)^3 (Binkowski et al., 2018, arXiv:1801.01401).

It is averaged over blocks of rows, as in TF-GAN.
"""

import math

import numpy as np

_BLOCK = 1024
_SMALL_BLOCKS = 8


def kernel_distance(real: np.ndarray, generated: np.ndarray) -> dict[str, float]:
    """`kid`, and its standard error `kid_std` if both sets have four rows. Rows must be shuffled."""
    pairs = min(len(real), len(generated)) // 2
    blocks = min(math.ceil(max(len(real), len(generated)) / _BLOCK), pairs)
    estimates = _estimates(real, generated, blocks)
    scores = {"kid": float(np.mean(estimates))}
    if blocks == 1:
        # One block gives no standard error. Smaller blocks give an overestimate of it.
        estimates = _estimates(real, generated, min(_SMALL_BLOCKS, pairs))
    if len(estimates) > 1:
        scores["kid_std"] = float(np.std(estimates, ddof=1) / math.sqrt(len(estimates)))
    return scores


def _estimates(real: np.ndarray, generated: np.ndarray, blocks: int) -> list[float]:
    # Splitting from the end puts the longer blocks last, where TF-GAN has them.
    sides = (np.array_split(rows[: blocks * _BLOCK][::-1], blocks) for rows in (real, generated))
    return [_within(x) + _within(y) - 2 * _kernel(x, y).mean() for x, y in zip(*sides, strict=True)]


def _kernel(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    linear = x.astype(np.float64) @ y.astype(np.float64).T / x.shape[1] + 1
    return linear * linear * linear


def _within(rows: np.ndarray) -> float:
    kernel = _kernel(rows, rows)
    return (kernel.sum() - np.trace(kernel)) / (len(rows) * (len(rows) - 1))
