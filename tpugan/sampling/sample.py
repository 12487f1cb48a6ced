"""`tpugan.sample`: write what a checkpoint makes as pictures, sheets, animations or arrays."""

import dataclasses
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tpugan import console, files
from tpugan.data import pictures
from tpugan.engines import inference
from tpugan.engines.inference import Arrays, to_levels
from tpugan.errors import UserError, unknown_name
from tpugan.models import NextFrame
from tpugan.run.trained import TrainedRun
from tpugan.sampling import rollout
from tpugan.sampling.folder import SampleFolder
from tpugan.sampling.inputs import Examples
from tpugan.sampling.views import captioned_rows, round_trip
from tpugan.serving.arguments import class_numbers, whole_number
from tpugan.serving.runner import Runner

MAX_COUNT = 1_000_000
# A sheet or an animation is put together in memory.
MAX_VIEW_PIXELS = 2**27
_DEFAULT_COUNTS = {"each": 64, "grid": 64, "per_class": 8, "interpolate": 16, "encode": 64, "rollout": 16}
_CLASSES_PER_SHEET = 40
_STOPS = 4


@dataclasses.dataclass(frozen=True)
class Samples:
    step: int
    count: int
    out: str
    files: list[str]
    # How many files of an earlier call these took the place of.
    replaced: int


def sample(
    model_dir: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    count: int | None = None,
    seed: int | None = None,
    label: str | int | None = None,
    truncation: float = 1.0,
    data: str | os.PathLike[str] | None = None,
    grid: bool = False,
    per_class: bool = False,
    interpolate: bool = False,
    frames: int = 96,
    encode: bool = False,
    prediction: str | None = None,
    checkpoint: str | int = "latest",
    trust_code: bool = False,
) -> Samples:
    """Writes one PNG a sample into the folder `out`, or `samples.npy` if the data is not pictures.

    A model that takes pictures is given those of the source `data`, or else held-out ones, and
    `prediction` names another of its results than the usual one.
    Instead, `grid` writes one sheet, `per_class` a sheet with a row for each class, `interpolate` a GIF of
    `frames` frames, and `encode` the pictures' codes. A next-frame model writes a GIF of `frames`
    predicted frames, under the action `label` or random ones.
    """
    asked = {"per_class": per_class, "interpolate": interpolate, "encode": encode}
    views = [name for name, wanted in asked.items() if wanted]
    if len(views) > 1 or (encode and grid):
        raise UserError(f"Give only one of {' and '.join(f'--{name}' for name in views + ['grid'] * grid)}.")
    view = views[0] if views else "grid" if grid else "each"
    if count is not None and whole_number("--count", count, 1) > MAX_COUNT:
        raise UserError(f"--count is limited to {MAX_COUNT:,}. For more, use tpugan.load(...).generate.")
    if data and not isinstance(data, str | os.PathLike):
        raise UserError(f"`data` takes a path or a source's name, not a {type(data).__name__}.")
    run = TrainedRun(model_dir, trust_code)
    if isinstance(run.setup.model, NextFrame) and view == "each" and not prediction:
        view = "rollout"
    if count is None and (not data or view not in ("each", "encode")):
        count = _DEFAULT_COUNTS[view]
    job = _Job(
        Runner(run, checkpoint), files.absolute(out), view, seed, label, whole_number("--frames", frames, 2)
    )
    if count and job.runner.signatures.makes_new_samples and not (data or encode or prediction):
        return _NewSamples(job, count, truncation).write()
    if inference.samples_from_noise(run.setup.model):
        raise UserError(
            f"This {job.runner.model_name} draws from noise and takes no pictures. "
            "Leave out --data, --encode and --prediction."
        )
    if per_class or truncation != 1:
        raise UserError("--per_class and --truncation are for new samples, not for those made from pictures.")
    return _FromExamples(job, run, os.fspath(data) if data else None, count, prediction).write()


@dataclasses.dataclass(frozen=True)
class _Job:
    runner: Runner
    out: str
    view: str
    seed: int | None
    label: str | int | None
    frames: int

    def are_pictures(self, shape: Sequence[int], cells: int) -> bool:
        """Whether results of this shape can be drawn. Refuses a view of `cells` of them that cannot be."""
        drawable = inference.is_picture(shape)
        if self.view == "each":
            return drawable
        if not drawable:
            raise UserError(
                f"This model makes arrays of shape {tuple(shape)}, which are not pictures. "
                f"Leave out --{self.view} to get them in samples.npy."
            )
        is_animated = self.view in ("interpolate", "rollout")
        pixels = cells * math.prod(shape[:2]) * (self.frames if is_animated else 1)
        if pixels > MAX_VIEW_PIXELS:
            fewer = "--count or --frames" if is_animated else "--count"
            raise UserError(
                f"That is {pixels:,} pixels in one file, over the limit of {MAX_VIEW_PIXELS:,}. Lower {fewer}."
            )
        return True

    def write_each(self, names: Sequence[str], batches: Iterable[tuple[np.ndarray, np.ndarray]]) -> Samples:
        folder = SampleFolder(self.out, "sample", names)
        with console.progress_bar("Sampling", len(names), " pictures", delay=1) as bar:
            for numbers, batch in batches:
                for number, picture in zip(numbers, batch, strict=True):
                    folder.write_picture(names[number], picture)
                bar.update(len(batch))
        return self.result(len(names), folder)

    def write_one(self, name: str, count: int, content: Any) -> Samples:
        folder = SampleFolder(self.out, self.view, [name])
        writers = {".png": folder.write_picture, ".gif": folder.write_animation, ".npy": folder.write_array}
        writers[name[-4:]](name, content)
        return self.result(count, folder)

    def result(self, count: int, folder: SampleFolder) -> Samples:
        return Samples(self.runner.step, count, self.out, folder.paths, folder.replaced)


class _NewSamples:
    def __init__(self, job: _Job, count: int, truncation: float) -> None:
        self._job, self._index, self._truncation = job, np.arange(count), truncation

    def write(self) -> Samples:
        job, index, count = self._job, self._index, len(self._index)
        shape = job.runner.signatures["sample"].outputs["output"].shape[1:]
        if job.view == "per_class":
            return self._write_classes(shape)
        if not job.are_pictures(shape, count):
            return job.write_one("samples.npy", count, self._values(index, job.label))
        if job.view == "grid":
            return job.write_one("grid.png", count, pictures.sheet(to_levels(self._values(index, job.label))))
        if job.view == "interpolate":
            return job.write_one("interpolation.gif", count, self._frames())
        blocks = (index[first : first + job.runner.block] for first in range(0, count, job.runner.block))
        batches = ((block, to_levels(self._values(block, job.label))) for block in blocks)
        return job.write_each([f"{number:06d}.png" for number in index], batches)

    def _values(self, index: np.ndarray, label: Any, latent: np.ndarray | None = None) -> np.ndarray:
        return self._job.runner.generate(index, self._job.seed, label, self._truncation, latent)

    def _frames(self) -> Iterator[np.ndarray]:
        """Cell i starts as sample i, and keeps that sample's class and any noise inside the network."""
        job, count = self._job, len(self._index)
        stops = job.runner.latents(np.arange(_STOPS * count), job.seed).reshape(_STOPS, count, -1)
        for latent in round_trip(stops, job.frames, spherical=True):
            yield pictures.sheet(to_levels(self._values(self._index, job.label, latent)))

    def _write_classes(self, shape: Sequence[int]) -> Samples:
        """Each column has one latent, so it shows what the class alone changes."""
        job, data = self._job, self._job.runner.setup.data
        if "label" not in job.runner.signatures["sample"].inputs:
            raise UserError(f"This {job.runner.model_name} is not conditional, so it has no classes to show.")
        classes = range(data.class_count) if job.label is None else [int(class_numbers(job.label, data))]
        sheets = [classes[i : i + _CLASSES_PER_SHEET] for i in range(0, len(classes), _CLASSES_PER_SHEET)]
        job.are_pictures(shape, len(sheets[0]) * len(self._index))
        names = ["classes.png", *(f"classes-{number}.png" for number in range(2, len(sheets) + 1))]
        folder = SampleFolder(job.out, job.view, names)
        for name, members in zip(names, sheets, strict=True):
            rows = [to_levels(self._values(self._index, member)) for member in members]
            captions = [
                " ".join(dict.fromkeys((str(member), data.class_names[member]))) for member in members
            ]
            folder.write_picture(name, captioned_rows(rows, captions))
        return job.result(len(classes) * len(self._index), folder)


class _FromExamples:
    def __init__(
        self, job: _Job, run: TrainedRun, source: str | None, count: int | None, prediction: str | None
    ) -> None:
        self._job, self._model = job, run.setup.model
        self._name = "encode" if job.view in ("encode", "interpolate") else "predict" if source else "shown"
        self._signature = job.runner.signatures[self._name]
        outputs = self._signature.outputs
        if prediction is not None and prediction not in outputs:
            raise unknown_name("prediction", prediction, outputs)
        if self._name != "encode" and not (prediction or self._model.shown):
            raise UserError(
                f"This {job.runner.model_name} makes no pictures. To get one of its predictions in samples.npy, "
                f"give --prediction: {' or '.join(outputs)}."
            )
        if job.label is not None and "label" not in self._signature.inputs:
            raise UserError(f"This {job.runner.model_name} is not conditional, so it takes no label.")
        self._examples = Examples(run, source, count)
        self._shown = list(self._model.shown)
        if source or prediction:
            # A denoiser shows a noisy copy and its repair, but the user's pictures bring their own noise.
            usual = ["reconstruction"] if "reconstruction" in outputs else self._shown[-1:]
            given = [name for name in self._shown if name in self._examples.spec.names]
            self._shown = [*sorted(given, key="image".__ne__), *([prediction] if prediction else usual)]

    def write(self) -> Samples:
        job, names, count = self._job, self._examples.names, len(self._examples.names)
        if job.view == "encode":
            folder = SampleFolder(job.out, job.view, ["codes.npz"])
            folder.write_arrays("codes.npz", self._gathered(["code"])["code"], np.array(names))
            return job.result(count, folder)
        if job.view == "interpolate":
            job.are_pictures(job.runner.signatures["decode"].outputs["output"].shape[1:], count)
            return job.write_one("interpolation.gif", count, self._frames())
        if job.view == "rollout":
            return self._write_rollout()
        made = self._shown[-1]
        if not job.are_pictures(self._signature.outputs[made].shape[1:], count * len(self._shown)):
            return job.write_one("samples.npy", count, self._gathered([made])[made])
        if job.view == "grid":
            sheet = inference.sample_sheet(job.runner.setup, [self._gathered(self._shown)], self._shown)
            return job.write_one("grid.png", count, sheet)
        batches = (
            (numbers, inference.to_pixels(self._model, batch[made])) for numbers, batch in self._results()
        )
        return job.write_each(self._examples.file_names(), batches)

    def _frames(self) -> Iterator[np.ndarray]:
        """Each picture turns into the next, and back."""
        code = self._gathered(["code"])["code"]
        for between in round_trip(np.stack([code, np.roll(code, -1, 0)]), self._job.frames, spherical=False):
            yield pictures.sheet(to_levels(self._job.runner.call("decode", {"code": between})["output"]))

    def _write_rollout(self) -> Samples:
        job, setup, count = self._job, self._job.runner.setup, len(self._examples.names)
        job.are_pictures(setup.data.image_shape, count)
        seed = setup.seed if job.seed is None else job.seed
        actions = rollout.random_actions(job.frames, setup.data.class_count, seed)
        if job.label is not None:
            actions = [int(class_numbers(job.label, setup.data))] * job.frames
        _, start = next(self._examples.batches(count))
        return job.write_one("rollout.gif", count, rollout.animation(job.runner, start, actions))

    def _results(self) -> Iterator[tuple[np.ndarray, Arrays]]:
        job, spec = self._job, self._examples.spec
        wanted = self._signature.inputs
        for numbers, fields in self._examples.batches(8 * job.runner.block):
            given: dict[str, Any] = {
                name: fields[spec.field(name).name] for name in wanted if name != "label"
            }
            if "label" in wanted and job.label is not None:
                given["label"] = job.label
            elif "label" in wanted:  # By name, since another source may number its classes differently.
                given["label"] = np.array(spec.class_names)[fields[spec.field("label").name]]
            yield numbers, {**fields, **job.runner.call(self._name, given, numbers, job.seed)}

    def _gathered(self, names: Sequence[str]) -> Arrays:
        parts = [(numbers, {name: batch[name] for name in names}) for numbers, batch in self._results()]
        order = np.argsort(np.concatenate([numbers for numbers, _ in parts]))
        return {name: np.concatenate([batch[name] for _, batch in parts])[order] for name in names}
