"""The examples that `tpugan-sample` hands to a model that takes pictures: held-out ones, or the user's own."""

import itertools
import re
from collections.abc import Iterator

import numpy as np

from tpugan.data.text import natural_order
from tpugan.engines.inference import Arrays, held_out_split
from tpugan.run.trained import TrainedRun


class Examples:
    """The examples and their `names`. The user's own are sorted by name."""

    def __init__(self, run: TrainedRun, source: str | None, count: int | None) -> None:
        self._prepared = run.data(source)
        if source is None:
            split = held_out_split(self._prepared)
            rows = range(min(count or self._prepared.counts[split], self._prepared.counts[split]))
            chosen = [(f"{row:06d}", split, row) for row in rows]
        else:
            found = [
                (name, split, row)
                for split in self._prepared.counts
                for row, name in enumerate(self._prepared.names(split))
            ]
            chosen = sorted(found, key=lambda example: natural_order(example[0]))[:count]
        self.spec = self._prepared.spec
        self.names = [name for name, _, _ in chosen]
        self._numbers: dict[str, dict[int, int]] = {}
        for number, (_, split, row) in enumerate(chosen):
            self._numbers.setdefault(split, {})[row] = number

    def file_names(self) -> list[str]:
        """As `tpugan-data --dump` names them. A table may list one picture twice, or one outside its folder."""
        paths = [re.sub(r"(^|/)(\.*/)+", r"\1", name) for name in self.names]
        if len(set(paths)) < len(paths):
            paths = [f"{path}.{number}" for number, path in enumerate(paths)]
        return [f"{path}.png" for path in paths]

    def batches(self, size: int) -> Iterator[tuple[np.ndarray, Arrays]]:
        """The examples' indices into `names`, and their fields, in the order they are stored."""
        examples = (
            (numbers[row], example)
            for split, numbers in self._numbers.items()
            for row, example in enumerate(self._prepared.read(split, 1, max(numbers) + 1))
            if row in numbers
        )
        while batch := list(itertools.islice(examples, size)):
            index, rows = zip(*batch, strict=True)
            yield np.array(index), {x: np.concatenate([row[x] for row in rows]) for x in self.spec.names}
