"""New samples by their numbers: singly, on a sheet, or by class."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from tpugan.errors import UserError
from tpugan.sampling.folder import SampleFolder
from tpugan.sampling.views import captioned_rows
from tpugan.sampling.writer import Samples, Writer
from tpugan.serving.arguments import class_numbers
from tpugan.serving.runner import Runner

_CLASSES_PER_SHEET = 40


def classes_to_show(runner: Runner, label: Any) -> list[int]:
    if not runner.state.capabilities.is_conditional:
        raise UserError(f"This {runner.model_name} is not conditional, so it has no classes to show.")
    data = runner.setup.data
    return [*range(data.class_count)] if label is None else class_numbers(label, data).ravel().tolist()


@dataclasses.dataclass
class FromNoise(Writer):
    index: np.ndarray
    truncation: float

    def write(self) -> Samples:
        shape = self.runner.signatures["sample"].outputs["output"].shape[1:]
        if self.view == "per_class":
            return self._write_classes(shape)
        self.runner.check_label("sample", self.label)
        self._labels = labels = self.runner.classes(self.index, self.label)
        count, size = len(self.index), self.runner.batch_size
        parts = np.split(np.arange(count), range(size, count, size))
        batches = ((x, self._samples(self.index[x], None if labels is None else labels[x])) for x in parts)
        # For the last column of a conditional model's table.
        names = [] if labels is None else [self.runner.setup.data.class_names[x] for x in labels]
        stems, captions = [f"{number:06d}" for number in self.index], list(map(str, self.index))
        return self.write_in_order(stems, shape, batches, names, captions)

    def facts_of(self, number: int) -> dict[str, Any]:
        facts = {**self.out.facts, "index": int(self.index[number])}
        if self._labels is None:
            return facts
        return {**facts, "label": self.runner.setup.data.class_names[self._labels[number]]}

    def _samples(self, index: np.ndarray, label: Any) -> np.ndarray:
        return self.runner.generate(index, self.seed, label, self.truncation)

    def _write_classes(self, shape: Sequence[int]) -> Samples:
        """Each column has one latent, so it shows what the class alone changes."""
        data, classes = self.runner.setup.data, classes_to_show(self.runner, self.label)
        sheets = [classes[i : i + _CLASSES_PER_SHEET] for i in range(0, len(classes), _CLASSES_PER_SHEET)]
        self.are_pictures(shape, len(sheets[0]) * len(self.index))
        names = ["classes.png", *(f"classes-{number}.png" for number in range(2, len(sheets) + 1))]
        folder = SampleFolder(self.out, self.view, names)
        for name, labels in zip(names, sheets, strict=True):
            rows = [self.to_levels(self._samples(self.index, label)) for label in labels]
            captions = [" ".join(dict.fromkeys((str(label), data.class_names[label]))) for label in labels]
            folder.write(name, captioned_rows(rows, captions, list(map(str, self.index))))
        return self.result(len(classes) * len(self.index), folder)
