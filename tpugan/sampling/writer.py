"""What every view of `tpugan-sample` shares: results as pictures, a sheet, a table or an array."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tpugan import console
from tpugan.data import pictures
from tpugan.data.pictures import FileFormat
from tpugan.data.spec import Field, is_picture_shape
from tpugan.data.tables import columns
from tpugan.data.tables.columns import Column
from tpugan.errors import UserError
from tpugan.sampling.folder import Destination, SampleFolder
from tpugan.serving.runner import Runner

# A sheet or an animation is put together in memory.
MAX_VIEW_PIXELS = 2**27

# Indices into the files' names, and those results in the `served_range`.
Batches = Iterable[tuple[Iterable[int], np.ndarray]]


@dataclasses.dataclass(frozen=True)
class Samples:
    """What `sample` wrote.

    replaced: how many of the files took the place of their own earlier version.
    kind: what there are `count` of, such as "sample" or "reconstruction".
    """

    step: int
    count: int
    out: str
    files: list[str]
    replaced: int
    kind: str


@dataclasses.dataclass
class Writer:
    runner: Runner
    out: Destination
    view: str
    seed: int | None
    label: Any
    frames: int

    def are_pictures(self, shape: Sequence[int], cells: int) -> bool:
        """Whether results of this shape can be drawn. Refuses a sheet of `cells` that is impossible or too large."""
        drawable = is_picture_shape(shape)
        if self.view == "each":
            return drawable
        if not drawable:
            raise UserError(
                f"This model makes arrays of shape {tuple(shape)}, which are not pictures. "
                f"Leave out --{self.view} to get them in samples.npy."
            )
        is_animated = self.view in ("interpolate", "rollout") and not self.out.video
        pixels = cells * math.prod(shape[:2]) * (self.frames if is_animated else 1)
        if pixels > MAX_VIEW_PIXELS:
            fewer = "--count or --frames" if is_animated else "--count"
            raise UserError(
                f"That is {pixels:,} pixels in one file, over the limit of {MAX_VIEW_PIXELS:,}. Lower {fewer}."
            )
        return True

    @property
    def like(self) -> Field:
        """The field that the results resemble."""
        return self.runner.setup.data.field("image")

    @property
    def kind(self) -> str:
        return "sample"

    def facts_of(self, number: int) -> Mapping[str, Any]:
        return self.out.facts

    def to_levels(self, served: np.ndarray) -> np.ndarray:
        return FileFormat().levels(served, self.like.served_range)

    def write_in_order(
        self,
        stems: Sequence[str],
        shape: Sequence[int],
        batches: Batches,
        labels: Sequence[str] = (),
        captions: Sequence[str] = (),
    ) -> Samples:
        """Results of this `shape`: a picture each or a sheet, as the view says, or else a table or an array."""
        are_pictures = self.are_pictures(shape, len(stems))
        if are_pictures and self.view != "grid":
            return self.write_each(stems, batches)
        results = np.concatenate([batch for _, batch in batches])
        if are_pictures:
            return self.write_one(
                "grid.png", len(stems), pictures.sheet(self.to_levels(results), None, captions)
            )
        return self.write_arrays(results, labels)

    def write_arrays(
        self, arrays: np.ndarray, labels: Sequence[str] = (), names: Sequence[str] = ()
    ) -> Samples:
        """A table also gets the `labels` and the `names` of its rows, where it has columns for them."""
        if not self.like.columns or arrays.shape[1:] != self.like.shape:
            return self.write_one("samples.npy", len(arrays), arrays)
        table = self.like.table or self.like.typed_columns
        if labels and not self.like.table:
            table += tuple(Column(name, "label") for name in self.runner.setup.data.field("label").columns)
        decoded = (cells for _, cells in columns.decode(table, arrays).items())
        naming = columns.naming(table)
        beside = {"label": columns.as_cells(labels).tolist(), "name": names}
        written = [
            [x.name, *(x.written(next(decoded)) if x.width else beside[x.type])]
            for x in table
            if x.width or (x.type == "label" and labels) or (x is naming and names)
        ]
        return self.write_one("samples.csv", len(arrays), zip(*written, strict=True))

    def write_each(self, stems: Sequence[str], batches: Batches) -> Samples:
        saved = FileFormat.of(self.like)
        if saved.range != self.like.stored_range:
            low, high = self.like.stored_range
            console.say(
                f"Colour files cannot hold the range {low:g}..{high:g}, so it is spread over 16 bits."
            )
        names = [stem + saved.suffix for stem in stems]
        folder = SampleFolder(self.out, "sample", names)
        with console.progress_bar("Sampling", len(names), " pictures", delay=1) as bar:
            for numbers, batch in batches:
                for number, picture in zip(numbers, batch, strict=True):
                    folder.write(
                        names[number], saved.levels(picture, self.like.served_range), self.facts_of(number)
                    )
                bar.update(len(batch))
        return self.result(len(folder.written), folder)

    def write_one(self, name: str, count: int, content: Any) -> Samples:
        name = self.out.video or name
        folder = SampleFolder(self.out, self.view, [name])
        folder.write(name, content)
        return self.result(count, folder)

    def result(self, count: int, folder: SampleFolder) -> Samples:
        return Samples(self.runner.step, count, self.out.folder, folder.written, folder.replaced, self.kind)
