"""The Inception Score of logits that arrive in batches."""

import numpy as np


class InceptionScore:
    """exp(H(mean p(y|x)) - mean H(p(y|x))) over the whole set (Salimans et al., 2016, arXiv:1606.03498)."""

    def __init__(self) -> None:
        self._count = 0
        self._probabilities = np.zeros(1)
        self._entropy = 0.0

    def add(self, logits: np.ndarray) -> None:
        odds = np.exp(logits.astype(np.float64) - logits.max(axis=1, keepdims=True))
        probabilities = odds / odds.sum(axis=1, keepdims=True)
        self._count += len(logits)
        self._probabilities = self._probabilities + probabilities.sum(axis=0)
        self._entropy += _entropy(probabilities)

    def result(self) -> float:
        return float(np.exp(_entropy(self._probabilities / self._count) - self._entropy / self._count))


def _entropy(probabilities: np.ndarray) -> float:
    possible = probabilities[probabilities > 0]
    return -(possible * np.log(possible)).sum()
