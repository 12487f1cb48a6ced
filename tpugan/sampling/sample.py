"""`tpugan.sample`: write what a checkpoint makes as pictures, sheets, animations or arrays."""

import dataclasses
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tpugan import console, files
from tpugan.data import pictures
from tpugan.data.spec import is_picture_shape
from tpugan.engines.inference import Arrays, sample_sheet, to_levels, to_pixels
from tpugan.errors import UserError, require_known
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
_KEYFRAMES = 4


@dataclasses.dataclass(frozen=True)
class Samples:
    """What `sample` wrote. `replaced` is the number of an earlier call's files that it removed."""

    step: int
    count: int
    out: str
    files: list[str]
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

    count, seed, label, truncation: as for `TrainedModel.generate`. For a roll-out, `label` is the action.
    data: the pictures for a model that takes them. By default, held-out ones.
    prediction: another of the model's predictions for those pictures than the usual one.
    grid, per_class, interpolate, encode: write instead one sheet, a sheet with a row for each class, a GIF
        of a walk between latents, or the pictures' codes.
    frames: the length of that GIF, or of a next-frame model's roll-out.
    checkpoint, trust_code: as for `load`.
    """
    asked = {"per_class": per_class, "interpolate": interpolate, "encode": encode}
    views = [name for name, wanted in asked.items() if wanted]
    if len(views) > 1 or (encode and grid):
        raise UserError(f"Give only one of --{' and --'.join([*views, 'grid'] if grid else views)}.")
    view = views[0] if views else "grid" if grid else "each"
    if count is not None and whole_number("--count", count, 1) > MAX_COUNT:
        raise UserError(f"--count is limited to {MAX_COUNT:,}. For more, use tpugan.load(...).generate.")
    if data and not isinstance(data, str | os.PathLike):
        raise UserError(f"`data` takes a path or a source's name, not a {type(data).__name__}.")
    run = TrainedRun(model_dir, trust_code)
    if run.setup.capabilities.next_frame and view == "each" and not prediction:
        view = "rollout"
    if count is None and (not data or view not in ("each", "encode")):
        count = _DEFAULT_COUNTS[view]
    runner = Runner(run, checkpoint)
    request = (runner, files.absolute(out), view, seed, label, whole_number("--frames", frames, 2))
    if count and run.setup.capabilities.makes_samples and not (data or encode or prediction):
        return _FromNoise(*request, np.arange(count), truncation).write()
    if run.setup.capabilities.sample:
        raise UserError(
            f"This {runner.model_name} draws from noise and takes no pictures. "
            "Leave out --data, --encode and --prediction."
        )
    if per_class or truncation != 1:
        raise UserError("--per_class and --truncation are for new samples, not for those made from pictures.")
    return _FromExamples(*request, run, os.fspath(data) if data else None, count, prediction).write()


@dataclasses.dataclass
class _Writer:
    runner: Runner
    out: str
    view: str
    seed: int | None
    label: str | int | None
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
                    folder.write(names[number], picture)
                bar.update(len(batch))
        return self.result(len(names), folder)

    def write_one(self, name: str, count: int, content: Any) -> Samples:
        folder = SampleFolder(self.out, self.view, [name])
        folder.write(name, content)
        return self.result(count, folder)

    def result(self, count: int, folder: SampleFolder) -> Samples:
        return Samples(self.runner.step, count, self.out, folder.paths, folder.replaced)


@dataclasses.dataclass
class _FromNoise(_Writer):
    index: np.ndarray
    truncation: float

    def write(self) -> Samples:
        index, count, batch_size = self.index, len(self.index), self.runner.batch_size
        shape = self.runner.signatures["sample"].outputs["output"].shape[1:]
        if self.view == "per_class":
            return self._write_classes(shape)
        if not self.are_pictures(shape, count):
            samples = self.runner.generate(index, self.seed, self.label, self.truncation)
            return self.write_one("samples.npy", count, samples)
        if self.view == "grid":
            return self.write_one("grid.png", count, pictures.sheet(self._pictures(index, self.label)))
        if self.view == "interpolate":
            return self.write_one("interpolation.gif", count, self._interpolation())
        parts = np.split(index, range(batch_size, count, batch_size))
        batches = ((part, self._pictures(part, self.label)) for part in parts)
        return self.write_each([f"{number:06d}.png" for number in index], batches)

    def _pictures(self, index: np.ndarray, label: Any, latent: np.ndarray | None = None) -> np.ndarray:
        return to_levels(self.runner.generate(index, self.seed, label, self.truncation, latent))

    def _interpolation(self) -> Iterator[np.ndarray]:
        """Cell i starts as sample i, and keeps that sample's class and any noise inside the network."""
        latents = self.runner.latents(np.arange(_KEYFRAMES * len(self.index)), self.seed)
        keyframes = latents.reshape(_KEYFRAMES, len(self.index), -1)
        for latent in round_trip(keyframes, self.frames, spherical=True):
            yield pictures.sheet(self._pictures(self.index, self.label, latent))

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


@dataclasses.dataclass
class _FromExamples(_Writer):
    run: TrainedRun
    source: str | None
    count: int | None
    prediction: str | None

    def __post_init__(self) -> None:
        source, prediction, capabilities = self.source, self.prediction, self.runner.state.capabilities
        self._call = "encode" if self.view in ("encode", "interpolate") else "predict" if source else "shown"
        self._signature = self.runner.signatures[self._call]
        if prediction is not None:
            require_known("prediction", [prediction], self._signature.outputs)
        makes_pictures = capabilities.shown and capabilities.main_prediction
        if self._call != "encode" and not (prediction or makes_pictures):
            raise UserError(
                f"This {self.runner.model_name} makes no pictures. To get one of its predictions in samples.npy, "
                f"give --prediction: {' or '.join(self._signature.outputs)}."
            )
        self.runner.check_label(self._call, self.label)
        self._examples = Examples(self.run, source, self.count)
        self._output, self._shown = str(capabilities.main_prediction), capabilities.shown
        if source or prediction:
            # A denoiser's sheet adds noise first, but the user's pictures are already noisy.
            self._output = prediction or capabilities.reconstruction or self._output
            fields = [name for name in capabilities.shown if name in self._examples.spec.names]
            self._shown = (*sorted(fields, key=lambda name: name != "image"), self._output)

    def write(self) -> Samples:
        model, output, count = self.runner.setup.model, self._output, len(self._examples.names)
        if self.view == "encode":
            codes = {**self._concatenated(["code"]), "name": np.array(self._examples.names)}
            return self.write_one("codes.npz", count, codes)
        if self.view == "interpolate":
            self.are_pictures(self.runner.signatures["decode"].outputs["output"].shape[1:], count)
            return self.write_one("interpolation.gif", count, self._interpolation())
        if self.view == "rollout":
            self.are_pictures(self.runner.setup.data.image_shape, count)
            return self.write_one("rollout.gif", count, self._rollout(count))
        if not self.are_pictures(self._signature.outputs[output].shape[1:], count * len(self._shown)):
            return self.write_one("samples.npy", count, self._concatenated([output])[output])
        if self.view == "grid":
            arrays = self._concatenated(self._shown)
            return self.write_one("grid.png", count, sample_sheet(model, [arrays[x] for x in self._shown]))
        batches = ((numbers, to_pixels(model, batch[output])) for numbers, batch in self._results())
        return self.write_each(self._examples.file_names(), batches)

    def _interpolation(self) -> Iterator[np.ndarray]:
        """Each picture turns into the next, and back."""
        codes = self._concatenated(["code"])["code"]
        for code in round_trip(np.stack([codes, np.roll(codes, -1, 0)]), self.frames, spherical=False):
            yield pictures.sheet(to_levels(self.runner.call("decode", {"code": code})["output"]))

    def _rollout(self, count: int) -> Iterator[np.ndarray]:
        data, seed = self.runner.setup.data, self.runner.setup.seed if self.seed is None else self.seed
        actions = rollout.random_actions(self.frames, data.class_count, seed)
        if self.label is not None:
            actions = [int(class_numbers(self.label, data))] * self.frames
        _, start = next(self._examples.batches(count))
        return rollout.animation(self.runner, start, actions)

    def _results(self) -> Iterator[tuple[np.ndarray, Arrays]]:
        spec, wanted = self._examples.spec, self._signature.inputs
        for numbers, fields in self._examples.batches(8 * self.runner.batch_size):
            inputs: dict[str, Any] = {x: fields[spec.field(x).name] for x in wanted if x != "label"}
            if self.label is not None:
                inputs["label"] = self.label
            elif "label" in wanted:  # By name, since another source may number its classes differently.
                inputs["label"] = np.array(spec.class_names)[fields[spec.field("label").name]]
            yield numbers, {**fields, **self.runner.call(self._call, inputs, numbers, self.seed)}

    def _concatenated(self, names: Sequence[str]) -> Arrays:
        parts = [(numbers, {name: batch[name] for name in names}) for numbers, batch in self._results()]
        order = np.argsort(np.concatenate([numbers for numbers, _ in parts]))
        return {name: np.concatenate([batch[name] for _, batch in parts])[order] for name in names}
