"""How well a score tells anomalous examples from normal ones. A higher score means more anomalous."""

import math

import numpy as np

# The share of normal examples that the threshold is chosen to pass.
PASSED = 0.95
# With fewer held-out examples, no score is sure to pass so many.
ENOUGH_HELD_OUT = 19
_BIN_BITS = 19


def auroc(normal: np.ndarray, anomalous: np.ndarray) -> float:
    """The probability that an anomalous example scores above a normal one. A tie counts as half."""
    ordered = np.sort(normal)
    below, not_above = (
        np.searchsorted(ordered, anomalous, "left"),
        np.searchsorted(ordered, anomalous, "right"),
    )
    return float(np.mean(below + not_above) / (2 * len(normal)))


def threshold(normal: np.ndarray) -> float:
    """The lowest of these scores that a new normal example exceeds with a probability of 1 - PASSED at most.

    With fewer than 19 there is none, so it is the highest.
    """
    rank = math.ceil(round(PASSED * (len(normal) + 1), 6))
    return float(np.sort(normal)[min(rank, len(normal)) - 1])


class PixelCounts:
    """The AUROC of more scores than memory holds. Those that agree in their first three digits or so count as ties."""

    def __init__(self) -> None:
        self._counts = np.zeros((2, 2**_BIN_BITS), np.int64)

    def add(self, scores: np.ndarray, is_anomalous: np.ndarray) -> None:
        # A float's bits are in its order once the sign is flipped, and all of a negative one's.
        bits = scores.astype(np.float32).view(np.uint32)
        bins = np.where(bits >> 31, ~bits, bits | np.uint32(2**31)) >> (32 - _BIN_BITS)
        for counts, chosen in zip(self._counts, (~is_anomalous, is_anomalous), strict=True):
            counts += np.bincount(bins[chosen], minlength=len(counts))

    def auroc(self) -> float | None:
        """None unless both kinds were seen."""
        normal, anomalous = self._counts.astype(float)
        if not (normal.any() and anomalous.any()):
            return None
        return float(anomalous @ (normal.cumsum() - normal / 2) / (normal.sum() * anomalous.sum()))
