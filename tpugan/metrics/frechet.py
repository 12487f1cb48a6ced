"""The Fréchet distance between Gaussians fitted to features, in float64."""

from typing import NamedTuple

import numpy as np


class Gaussian(NamedTuple):
    """A mean [D], and a `root` [D, R] of the covariance: `root @ root.T`."""

    mean: np.ndarray
    root: np.ndarray


class Moments:
    """The mean and covariance of rows that arrive in batches."""

    def __init__(self) -> None:
        self.count = 0
        self._mean = np.zeros(1)
        self._scatter = np.zeros(1)

    def add(self, rows: np.ndarray) -> None:
        # Centring each batch on its own mean avoids cancellation when the mean is large.
        mean = rows.mean(axis=0, dtype=np.float64)
        shift, share = mean - self._mean, len(rows) / (self.count + len(rows))
        centred = np.vstack([rows - mean, shift * np.sqrt(self.count * share)])
        self._scatter = self._scatter + centred.T @ centred
        self._mean = self._mean + shift * share
        self.count += len(rows)

    def gaussian(self) -> Gaussian:
        values, vectors = np.linalg.eigh(self._scatter / (self.count - 1))
        # The square root would magnify the rounding in an eigenvalue that is really zero.
        kept = values > values[-1] * len(values) * np.finfo(np.float64).eps
        return Gaussian(self._mean, vectors[:, kept] * np.sqrt(values[kept]))


def fit_gaussian(rows: np.ndarray) -> Gaussian:
    if len(rows) <= rows.shape[1]:
        mean = rows.mean(axis=0, dtype=np.float64)
        return Gaussian(mean, (rows - mean).T / np.sqrt(len(rows) - 1))
    moments = Moments()
    moments.add(rows)
    return moments.gaussian()


def frechet_distance(first: Gaussian, second: Gaussian) -> float:
    """|m1 - m2|^2 + tr(C1 + C2 - 2 sqrt(C1 C2)), as in the FID (Heusel et al., 2017, arXiv:1706.08500)."""
    traces = np.square(first.root).sum() + np.square(second.root).sum()
    # These singular values are the square roots of the eigenvalues of the covariances' product.
    product = first.root.T @ second.root
    overlap = np.linalg.svd(product, compute_uv=False).sum() if product.size else 0.0
    distance = np.square(first.mean - second.mean).sum() + traces - 2 * overlap
    return float(distance) if distance > 1e-12 * traces else 0.0
