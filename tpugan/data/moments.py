"""The mean and deviation of each channel or column, from sums that any number of writers can add up."""

import math

import numpy as np

from tpugan.data.resizing import to_image
from tpugan.data.spec import Field
from tpugan.data.tables.columns import FLAG_DEVIATION

# Below this share of its mean, a deviation is rounding noise.
_NOISE = 1e-6


def sums_of(examples: np.ndarray) -> np.ndarray:
    """The sums of the values and of their squares, by the last axis."""
    rows = examples.reshape(-1, examples.shape[-1])
    if examples.dtype == np.uint8:  # Pillow counts several times as fast as NumPy adds.
        counts, levels = np.reshape(to_image(rows[None]).histogram(), (-1, 256)), np.arange(256)
        return np.stack([counts @ levels, counts @ levels**2])
    rows = rows.astype(np.float64)
    return np.stack([rows.sum(0), np.square(rows).sum(0)])


def of(field: Field, sums: np.ndarray, examples: int) -> tuple[list[float], list[float]]:
    """As a `DataSpec` holds them, from sums without the `offset`. A constant column gets a deviation of 1."""
    black, white = (0, 1) if field.standardized else field.stored_range
    count, span = examples * math.prod(field.shape[:-1]), white - black
    mean = sums[0] / count / span
    deviation = np.sqrt(np.maximum(sums[1] / count / span**2 - mean**2, 0))
    if field.standardized:
        deviation[deviation <= _NOISE * np.abs(mean)] = 1
        deviation[np.flatnonzero([x for column in field.table for x in column.is_flag])] = FLAG_DEVIATION
    return (mean - black / span + (field.offset or 0)).tolist(), deviation.tolist()
