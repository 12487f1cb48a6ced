"""A small classifier of rows: gradient-boosted trees on binned columns (Chen and Guestrin, 2016, arXiv:1603.02754).

It draws nothing at random, so a score by it is the same on every installation.
"""

import numpy as np

_TREES, _DEPTH, _RATE = 100, 6, 0.3
_RIDGE = 20.0  # Heavy, so that deep trees do not fit noise.


def boosted_logits(rows: np.ndarray, labels: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    """Fits `rows` [N, C] of bin numbers to `labels` of 0 and 1, and returns the logits of the `unseen` rows."""
    known, both = len(rows), np.concatenate([rows, unseen])
    logits, everyone = np.zeros(len(both)), np.arange(len(both))
    for _ in range(_TREES):
        probability = 1 / (1 + np.exp(-logits[:known]))
        moments = labels - probability, probability * (1 - probability)
        nodes = np.zeros(len(both), int)
        for depth in range(_DEPTH):
            column, last_bin = _best_splits(rows, nodes[:known], 2**depth, moments)
            nodes = 2 * nodes + (both[everyone, column[nodes]] > last_bin[nodes])
        gradient, curvature = (np.bincount(nodes[:known], x, 2**_DEPTH) for x in moments)
        logits += _RATE * (gradient / (curvature + _RIDGE))[nodes]
    return logits[known:]


def _best_splits(
    rows: np.ndarray, nodes: np.ndarray, count: int, moments: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """For each of `count` nodes, the column and the last bin of its left side that most lower the loss."""
    columns, bins = rows.shape[1], rows.max() + 1
    cells = ((nodes[:, None] * columns + np.arange(columns)) * bins + rows).ravel()
    gradient, curvature = (
        np.bincount(cells, x.repeat(columns), count * columns * bins).reshape(count, columns, bins).cumsum(2)
        for x in moments
    )
    left = gradient**2 / (curvature + _RIDGE)
    right = (gradient[..., -1:] - gradient) ** 2 / (curvature[..., -1:] - curvature + _RIDGE)
    return np.divmod((left + right).reshape(count, -1).argmax(1), bins)
