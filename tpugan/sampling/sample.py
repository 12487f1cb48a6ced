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
from tpugan.engines import inference
from tpugan.engines.inference import Arrays, to_levels
from tpugan.errors import UserError, unknown_name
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
    request = _Request(
        Runner(run, checkpoint), files.absolute(out), view, seed, label, whole_number("--frames", frames, 2)
    )
    if count and run.setup.capabilities.makes_samples and not (data or encode or prediction):
        return _NewSamples(request, count, truncation).write()
    if run.setup.capabilities.sample:
        raise UserError(
            f"This {request.runner.model_name} draws from noise and takes no pictures. "
            "Leave out --data, --encode and --prediction."
        )
    if per_class or truncation != 1:
        raise UserError("--per_class and --truncation are for new samples, not for those made from pictures.")
    return _FromExamples(request, run, os.fspath(data) if data else None, count, prediction).write()


@dataclasses.dataclass(frozen=True)
class _Request:
    runner: Runner
    out: str
    view: str
    seed: int | None
    label: str | int | None
    frames: int

    def are_pictures(self, shape: Sequence[int], cells: int) -> bool:
        """Whether results of this shape can be drawn. Refuses a view of `cells` of them that cannot be."""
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
    def __init__(self, request: _Request, count: int, truncation: float) -> None:
        self._request, self._index, self._truncation = request, np.arange(count), truncation

    def write(self) -> Samples:
        request, index, count = self._request, self._index, len(self._index)
        shape = request.runner.signatures["sample"].outputs["output"].shape[1:]
        if request.view == "per_class":
            return self._write_classes(shape)
        if not request.are_pictures(shape, count):
            return request.write_one("samples.npy", count, self._values(index, request.label))
        if request.view == "grid":
            return request.write_one(
                "grid.png", count, pictures.sheet(to_levels(self._values(index, request.label)))
            )
        if request.view == "interpolate":
            return request.write_one("interpolation.gif", count, self._frames())
        parts = np.split(index, range(request.runner.batch_size, count, request.runner.batch_size))
        batches = ((part, to_levels(self._values(part, request.label))) for part in parts)
        return request.write_each([f"{number:06d}.png" for number in index], batches)

    def _values(self, index: np.ndarray, label: Any, latent: np.ndarray | None = None) -> np.ndarray:
        return self._request.runner.generate(index, self._request.seed, label, self._truncation, latent)

    def _frames(self) -> Iterator[np.ndarray]:
        """Cell i starts as sample i, and keeps that sample's class and any noise inside the network."""
        request, count = self._request, len(self._index)
        stops = request.runner.latents(np.arange(_STOPS * count), request.seed).reshape(_STOPS, count, -1)
        for latent in round_trip(stops, request.frames, spherical=True):
            yield pictures.sheet(to_levels(self._values(self._index, request.label, latent)))

    def _write_classes(self, shape: Sequence[int]) -> Samples:
        """Each column has one latent, so it shows what the class alone changes."""
        request, data = self._request, self._request.runner.setup.data
        if "label" not in request.runner.signatures["sample"].inputs:
            raise UserError(
                f"This {request.runner.model_name} is not conditional, so it has no classes to show."
            )
        classes = (
            range(data.class_count) if request.label is None else [int(class_numbers(request.label, data))]
        )
        sheets = [classes[i : i + _CLASSES_PER_SHEET] for i in range(0, len(classes), _CLASSES_PER_SHEET)]
        request.are_pictures(shape, len(sheets[0]) * len(self._index))
        names = ["classes.png", *(f"classes-{number}.png" for number in range(2, len(sheets) + 1))]
        folder = SampleFolder(request.out, request.view, names)
        for name, members in zip(names, sheets, strict=True):
            rows = [to_levels(self._values(self._index, member)) for member in members]
            captions = [
                " ".join(dict.fromkeys((str(member), data.class_names[member]))) for member in members
            ]
            folder.write_picture(name, captioned_rows(rows, captions))
        return request.result(len(classes) * len(self._index), folder)


class _FromExamples:
    def __init__(
        self,
        request: _Request,
        run: TrainedRun,
        source: str | None,
        count: int | None,
        prediction: str | None,
    ) -> None:
        self._request, self._model = request, run.setup.model
        self._name = (
            "encode" if request.view in ("encode", "interpolate") else "predict" if source else "shown"
        )
        self._signature = request.runner.signatures[self._name]
        can, outputs = request.runner.state.capabilities, self._signature.outputs
        if prediction is not None and prediction not in outputs:
            raise unknown_name("prediction", prediction, outputs)
        if self._name != "encode" and not (prediction or (can.shown and can.main_prediction)):
            raise UserError(
                f"This {request.runner.model_name} makes no pictures. To get one of its predictions in samples.npy, "
                f"give --prediction: {' or '.join(outputs)}."
            )
        if request.label is not None and "label" not in self._signature.inputs:
            raise UserError(f"This {request.runner.model_name} is not conditional, so it takes no label.")
        self._examples = Examples(run, source, count)
        self._written, self._shown = str(can.main_prediction), can.shown
        if source or prediction:
            # A denoiser shows a noisy copy and its repair, but the user's pictures bring their own noise.
            self._written = prediction or can.reconstruction or self._written
            given = [name for name in can.shown if name in self._examples.spec.names]
            self._shown = (*sorted(given, key=lambda name: name != "image"), self._written)

    def write(self) -> Samples:
        request, names, count = self._request, self._examples.names, len(self._examples.names)
        if request.view == "encode":
            folder = SampleFolder(request.out, request.view, ["codes.npz"])
            folder.write_arrays("codes.npz", self._gathered(["code"])["code"], np.array(names))
            return request.result(count, folder)
        if request.view == "interpolate":
            request.are_pictures(request.runner.signatures["decode"].outputs["output"].shape[1:], count)
            return request.write_one("interpolation.gif", count, self._frames())
        if request.view == "rollout":
            return self._write_rollout()
        name = self._written
        if not request.are_pictures(self._signature.outputs[name].shape[1:], count * len(self._shown)):
            return request.write_one("samples.npy", count, self._gathered([name])[name])
        if request.view == "grid":
            arrays = self._gathered(self._shown)
            sheet = inference.sample_sheet(self._model, [arrays[key] for key in self._shown])
            return request.write_one("grid.png", count, sheet)
        batches = (
            (numbers, inference.to_pixels(self._model, batch[name])) for numbers, batch in self._results()
        )
        return request.write_each(self._examples.file_names(), batches)

    def _frames(self) -> Iterator[np.ndarray]:
        """Each picture turns into the next, and back."""
        code = self._gathered(["code"])["code"]
        for between in round_trip(
            np.stack([code, np.roll(code, -1, 0)]), self._request.frames, spherical=False
        ):
            yield pictures.sheet(to_levels(self._request.runner.call("decode", {"code": between})["output"]))

    def _write_rollout(self) -> Samples:
        request, setup, count = self._request, self._request.runner.setup, len(self._examples.names)
        request.are_pictures(setup.data.image_shape, count)
        seed = setup.seed if request.seed is None else request.seed
        actions = rollout.random_actions(request.frames, setup.data.class_count, seed)
        if request.label is not None:
            actions = [int(class_numbers(request.label, setup.data))] * request.frames
        _, start = next(self._examples.batches(count))
        return request.write_one("rollout.gif", count, rollout.animation(request.runner, start, actions))

    def _results(self) -> Iterator[tuple[np.ndarray, Arrays]]:
        request, spec = self._request, self._examples.spec
        wanted = self._signature.inputs
        for numbers, fields in self._examples.batches(8 * request.runner.batch_size):
            given: dict[str, Any] = {
                name: fields[spec.field(name).name] for name in wanted if name != "label"
            }
            if "label" in wanted and request.label is not None:
                given["label"] = request.label
            elif "label" in wanted:  # By name, since another source may number its classes differently.
                given["label"] = np.array(spec.class_names)[fields[spec.field("label").name]]
            yield numbers, {**fields, **request.runner.call(self._name, given, numbers, request.seed)}

    def _gathered(self, names: Sequence[str]) -> Arrays:
        parts = [(numbers, {name: batch[name] for name in names}) for numbers, batch in self._results()]
        order = np.argsort(np.concatenate([numbers for numbers, _ in parts]))
        return {name: np.concatenate([batch[name] for _, batch in parts])[order] for name in names}
