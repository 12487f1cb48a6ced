"""How far the numbers in a set of arrays reach, and what that asks of their storage."""

from typing import NamedTuple

import numpy as np

from tpugan.data.settings import Range

# float32 must tell this many values apart within a column's span.
_LEAST_LEVELS = 10_000


class Span(NamedTuple):
    """The least and the greatest value of each column, which is the last axis."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Span":
        rows = values.reshape(-1, values.shape[-1]).astype(np.float64)
        return cls(rows.min(0), rows.max(0))

    def merge(self, other: "Span") -> "Span":
        return Span(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    @property
    def bounds(self) -> Range:
        return float(self.low.min()), float(self.high.max())

    @property
    def offset(self) -> tuple[float, ...]:
        """The middle of each column that is too far from zero for float32, and 0 for the others. Empty if none is."""
        middle, width = (self.low + self.high) / 2, self.high - self.low
        step = np.spacing(np.abs(middle).astype(np.float32))
        is_coarse = (step > 1) | ((width > 0) & (step * _LEAST_LEVELS > width))
        is_far = is_coarse & (width < np.abs(middle))
        return tuple(np.where(is_far, middle, 0).tolist()) if is_far.any() else ()
