"""New samples: singly or on a sheet, by class, along a walk between latents, or with mixed styles."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tpugan.data import pictures
from tpugan.errors import UserError
from tpugan.sampling.folder import SampleFolder
from tpugan.sampling.views import captioned_rows, round_trip
from tpugan.sampling.writer import Samples, Writer
from tpugan.serving.arguments import class_numbers, whole_number

_CLASSES_PER_SHEET = 40
_KEYFRAMES = 4


@dataclasses.dataclass
class FromNoise(Writer):
    index: np.ndarray
    truncation: float
    crossover: int | None

    def write(self) -> Samples:
        index, count, batch_size = self.index, len(self.index), self.runner.batch_size
        shape = self.runner.signatures["sample"].outputs["output"].shape[1:]
        if self.view == "per_class":
            return self._write_classes(shape)
        if self.view == "interpolate":
            self.are_pictures(shape, count)
            return self.write_one("interpolation.gif", count, self._interpolation())
        if self.view == "mix":
            self.are_pictures(shape, (count + 1) ** 2)
            return self.write_one("mixing.png", count**2, self._mixing_sheet())
        parts = np.split(index, range(batch_size, count, batch_size))
        batches = (
            (part, self.runner.generate(part, self.seed, self.label, self.truncation)) for part in parts
        )
        return self.write_in_order([f"{number:06d}" for number in index], shape, batches, self._class_names())

    def _class_names(self) -> list[str]:
        """For the last column of a conditional model's table."""
        data = self.runner.setup.data
        if "label" not in self.runner.signatures["sample"].inputs or not self.like.columns:
            return []
        labels = self.index % data.class_count if self.label is None else class_numbers(self.label, data)
        return [data.class_names[x] for x in np.broadcast_to(labels, len(self.index))]

    def _pictures(self, index: np.ndarray, label: Any, latent: np.ndarray | None = None) -> np.ndarray:
        return self.to_levels(self.runner.generate(index, self.seed, label, self.truncation, latent))

    def _interpolation(self) -> Iterator[np.ndarray]:
        """Cell i starts as sample i, and keeps that sample's class and any noise inside the network."""
        latents = self.runner.latents(np.arange(_KEYFRAMES * len(self.index)), self.seed)
        keyframes = latents.reshape(_KEYFRAMES, len(self.index), -1)
        for latent in round_trip(keyframes, self.frames, spherical=True):
            yield pictures.sheet(self._pictures(self.index, self.label, latent))

    def _mixing_sheet(self) -> np.ndarray:
        """The first samples run down the left edge, and the next along the top. A cell has its row's noise."""
        runner, count = self.runner, len(self.index)
        coarse, fine = np.split(
            runner.styles(np.arange(2 * count), self.seed, self.label, self.truncation), 2
        )
        layers = coarse.shape[1]
        crossover = layers // 2 if self.crossover is None else whole_number("--crossover", self.crossover, 1)
        if crossover >= layers:
            raise UserError(
                f"This model has {layers} styles, so --crossover must be below that, not {crossover}."
            )
        top = self.to_levels(runner.synthesize(fine, self.index + count, self.seed))
        rows = [np.full_like(top[:1], 255), top]
        for number, own in enumerate(coarse):
            styles = np.concatenate([own[None], fine])
            styles[:, :crossover] = own[:crossover]
            rows.append(self.to_levels(runner.synthesize(styles, np.full(count + 1, number), self.seed)))
        return pictures.sheet(np.concatenate(rows), count + 1)

    def _write_classes(self, shape: Sequence[int]) -> Samples:
        """Each column has one latent, so it shows what the class alone changes."""
        data = self.runner.setup.data
        if "label" not in self.runner.signatures["sample"].inputs:
            raise UserError(
                f"This {self.runner.model_name} is not conditional, so it has no classes to show."
            )
        classes = range(data.class_count) if self.label is None else [int(class_numbers(self.label, data))]
        sheets = [classes[i : i + _CLASSES_PER_SHEET] for i in range(0, len(classes), _CLASSES_PER_SHEET)]
        self.are_pictures(shape, len(sheets[0]) * len(self.index))
        names = ["classes.png", *(f"classes-{number}.png" for number in range(2, len(sheets) + 1))]
        folder = SampleFolder(self.out, self.view, names)
        for name, labels in zip(names, sheets, strict=True):
            rows = [self._pictures(self.index, label) for label in labels]
            captions = [" ".join(dict.fromkeys((str(label), data.class_names[label]))) for label in labels]
            folder.write(name, captioned_rows(rows, captions))
        return self.result(len(classes) * len(self.index), folder)
