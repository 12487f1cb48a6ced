"""A table of numbers, whose rows are the examples."""

from tpugan.data.settings import DataSettings
from tpugan.data.sources import measurements
from tpugan.data.sources.base import Contents
from tpugan.data.tables import reading


def holds_measurements(content: str, data: DataSettings) -> bool:
    """Whether a table has more to it than ids and labels."""
    return reading.read(content.encode(), data.source).cells.shape[1] > 2


def read(content: str, data: DataSettings) -> Contents:
    return measurements.contents_of([(reading.read(content.encode(), data.source, [data.label]), None)], data)
