"""`tpugan-sample --project`: writes what the search for each example's latent finds."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from tpugan.data import pictures
from tpugan.engines.inference import Arrays, sample_sheet
from tpugan.errors import UserError
from tpugan.run.trained import TrainedRun
from tpugan.sampling.folder import SampleFolder
from tpugan.sampling.inputs import Examples
from tpugan.sampling.projection import UNKNOWN_CLASS, Projector
from tpugan.sampling.writer import Samples, Writer
from tpugan.serving.arguments import class_numbers


@dataclasses.dataclass
class Projected(Writer):
    """The latents of examples in `latents.npz`, and the samples that they make."""

    run: TrainedRun
    source: str | None
    count: int | None
    steps: int

    def __post_init__(self) -> None:
        if "generate" not in self.runner.signatures:
            raise UserError(
                f"--project is for a model that makes samples from a latent, and this {self.runner.model_name} "
                "does not."
            )
        self.runner.check_label("generate", self.label)
        self._projector = Projector(self.runner, self.seed, self.steps)
        self._examples = Examples(self.run, self.source, self.count)
        self._found: Arrays = {}

    @property
    def kind(self) -> str:
        return "projection"

    def write(self) -> Samples:
        names, shape = self._examples.names, self.runner.setup.data.image_shape
        latents = SampleFolder(self.out, "project", ["latents.npz"])
        if self.are_pictures(shape, 2 * len(names)) and self.view == "each":
            batches = ((numbers, made) for numbers, _, made in self._results())
            result = self.write_each(pictures.file_stems(self._examples.names), batches)
        else:
            numbers, given, made = map(np.concatenate, zip(*self._results(), strict=True))
            given, made = given[np.argsort(numbers)], made[np.argsort(numbers)]
            if self.view == "grid":
                pair = [given if given.dtype == np.uint8 else self.to_levels(given), self.to_levels(made)]
                result = self.write_one("grid.png", len(names), sample_sheet(self.runner.setup.model, pair))
            else:
                result = self.write_arrays(made)
        if not self._projector.is_conditional:
            del self._found["label"]
        latents.write("latents.npz", {**self._found, "name": np.array(names)})
        return dataclasses.replace(
            result, files=[*result.files, *latents.written], replaced=result.replaced + latents.replaced
        )

    def _results(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Batches of the examples' numbers, the examples and their reconstructions. Fills `_found`."""
        for numbers, fields in self._examples.batches(self.runner.batch_size):
            given = self._examples.served("image", fields["image"])
            found = self._projector(given, self._labels(fields), numbers)
            for name, values in found.items():
                if name not in self._found:
                    self._found[name] = np.zeros((len(self._examples.names), *values.shape[1:]), values.dtype)
                self._found[name][numbers] = values
            yield numbers, given, self._projector.pictures(found, numbers)

    def _labels(self, fields: Arrays) -> np.ndarray:
        """--label, or else each example's own class if the model has one of that name."""
        data, rows = self.runner.setup.data, len(fields["image"])
        if self.label is not None:
            return np.full(rows, class_numbers(self.label, data), np.int32)
        if "label" not in fields or not self._projector.is_conditional:
            return np.full(rows, UNKNOWN_CLASS, np.int32)
        known = {name: number for number, name in enumerate(data.class_names)}
        own = (self._examples.spec.class_names[label] for label in fields["label"])
        return np.array([known.get(name, UNKNOWN_CLASS) for name in own], np.int32)
