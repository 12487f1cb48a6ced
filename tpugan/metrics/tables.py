"""Scores of generated rows against real ones.

A table is an array [N, C] with a number for each cell, or its category's rank. NaN is a missing cell.
"""

import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np

from tpugan.metrics.boosting import boosted_logits
from tpugan.metrics.detection import auroc

FOLDS = 4
_PAIR_BINS, _PAIR_CATEGORIES, _MOST_PAIRS = 5, 10, 2000
_TREE_BINS, _TREE_ROWS, _TREE_CELLS = 64, 5000, 200_000
# As for pictures, a copy is at least three times as near to one training row as to any other.
_NEARER = 3
# Squared distances that differ by less are to the same row, or to its duplicates.
_SAME = 1e-8


def column_distance(real: np.ndarray, generated: np.ndarray, is_category: bool) -> float:
    """Total variation for categories. For numbers the Kolmogorov-Smirnov statistic, with missing cells highest."""
    _, ranks = np.unique(np.concatenate([real, generated]), return_inverse=True)
    gaps = _gaps(ranks, len(real))
    return float(np.abs(gaps).sum() / 2 if is_category else np.abs(gaps.cumsum()).max())


def pair_distance(real: np.ndarray, generated: np.ndarray, is_category: Sequence[bool]) -> float:
    """The total variation between the joint distributions of two binned columns, averaged over the pairs."""
    both = np.concatenate([real, generated])
    bins = [
        _binned(
            cells,
            real[:, column],
            _PAIR_CATEGORIES if is_category[column] else _PAIR_BINS,
            is_category[column],
        )
        for column, cells in enumerate(both.T)
    ]
    stride = math.ceil(math.comb(len(bins), 2) / _MOST_PAIRS)
    pairs = itertools.islice(itertools.combinations(bins, 2), 0, None, stride)
    return float(np.mean([np.abs(_gaps(a * (b.max() + 1) + b, len(real))).sum() / 2 for a, b in pairs]))


def classifier_auroc(real: np.ndarray, generated: np.ndarray, is_category: Sequence[bool]) -> float:
    """How well boosted trees tell the two apart, by cross-validation on as many rows of each. 0.5 is not at all."""
    count = min(len(real), len(generated), _TREE_ROWS, max(_TREE_CELLS // real.shape[1], 200))
    order = np.random.RandomState(0)  # Stable across NumPy versions.
    both = np.concatenate([x[order.permutation(len(x))[:count]] for x in (real, generated)])
    rows = np.column_stack(
        [_binned(x, x, _TREE_BINS, kind) for x, kind in zip(both.T, is_category, strict=True)]
    )
    labels, folds = np.repeat([0, 1], count), np.tile(np.arange(count) % FOLDS, 2)
    scores = []
    for is_unseen in (folds == fold for fold in range(FOLDS)):
        logits = boosted_logits(rows[~is_unseen], labels[~is_unseen], rows[is_unseen])
        scores.append(auroc(*np.split(logits, 2)))
    return float(np.mean(scores))


def are_copies(vectors: np.ndarray, training: Iterable[np.ndarray]) -> np.ndarray:
    """Whether each standardised vector copies one of the `training` vectors, which come in blocks."""
    two_nearest = np.full((len(vectors), 2), np.inf)
    lengths = np.square(vectors).sum(1, keepdims=True)
    for block in training:
        squares = np.hstack([two_nearest, lengths - 2 * vectors @ block.T + np.square(block).sum(1)])
        nearest = squares.min(1, keepdims=True)
        two_nearest = np.column_stack(
            [nearest, squares.min(1, where=squares > nearest + _SAME, initial=np.inf)]
        )
    nearest, second = two_nearest.T
    return (nearest < _SAME) | (np.isfinite(second) & (_NEARER**2 * nearest < second))


def _gaps(bins: np.ndarray, real_count: int) -> np.ndarray:
    """Each bin's share of the real rows, which come first, less its share of the others."""
    real, generated = (
        np.bincount(x, minlength=bins.max() + 1) / len(x) for x in np.split(bins, [real_count])
    )
    return real - generated


def _binned(cells: np.ndarray, reference: np.ndarray, count: int, is_category: bool) -> np.ndarray:
    """Categories keep their ranks, with the rarest together. Numbers go by the quantiles of the `reference`."""
    if is_category:
        return np.where(np.isnan(cells), count + 1, np.minimum(cells, count)).astype(int)
    known = reference[~np.isnan(reference)]
    edges = np.unique(known)
    if len(edges) > count:
        edges = np.unique(np.quantile(known, np.arange(1, count) / count, method="lower"))
    return np.where(np.isnan(cells), count + 1, np.searchsorted(edges, cells))
