"""Points on a curved sheet in three dimensions: a table of numbers that needs no file."""

import numpy as np

from tpugan.data.settings import DataSettings
from tpugan.data.sources import arrays
from tpugan.data.sources.base import Contents, Named, Source, count_in


def _find(data: DataSettings) -> Source:
    count = count_in(data.source, default=4000, least=10, example=500)

    def read() -> Contents:
        # RandomState's stream never changes.
        turn, depth = np.random.RandomState(0).uniform((-1.5 * np.pi, 0), (1.5 * np.pi, 2), (count, 2)).T
        points = np.stack([np.sin(turn), depth, np.sign(turn) * (np.cos(turn) - 1)], 1).round(5)
        return arrays.contents_of(data.replace(kind="numbers"), points)._replace(columns=("x", "y", "z"))

    return Source(str(count), read)


TOY_POINTS = Named(_find, shape=(3,))
