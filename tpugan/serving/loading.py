"""`tpugan.load`: a trained model as functions of NumPy arrays."""

import functools
import os
from typing import Any

import numpy as np
import tensorflow as tf

from tpugan import console
from tpugan.errors import UserError
from tpugan.run.trained import TrainedRun
from tpugan.serving import directions, frames
from tpugan.serving.arguments import checked, whole_number
from tpugan.serving.runner import Runner
from tpugan.serving.thresholds import NO_THRESHOLD, columns_off
from tpugan.serving.tiling import Tiler


def load(
    model_dir: str | os.PathLike[str], checkpoint: str | int = "latest", trust_code: bool = False
) -> "TrainedModel":
    """Opens a run's `latest` or `best` checkpoint, or the one at a step. It needs none of the training data.

    trust_code: runs the code in a model directory that someone else trained.
    """
    return TrainedModel(TrainedRun(model_dir, trust_code), checkpoint)


class TrainedModel:
    """Every array has a batch axis first. Pictures go in as uint8, or as floats from 0 to 1, and come out as
    float32 from 0 to 1. If `Data` set `dtype` or `range`, both are in the data's own units, as numbers always are.
    Pictures of another size, or a list of files, are prepared as the training data was.
    A model of a table takes and gives DataFrames. An array that it is given holds encoded rows.

    `model` is the experiment's model, `capabilities` what it can do, `data` its data's spec, and
    `step` the checkpoint's.
    """

    def __init__(self, run: TrainedRun, checkpoint: str | int = "latest") -> None:
        self._runner = Runner(run, checkpoint)
        self._tiler = functools.cache(functools.partial(Tiler, self._runner))
        self.capabilities = self._runner.state.capabilities
        self.model, self.data, self.step = run.setup.model, run.setup.data, self._runner.step

    def __repr__(self) -> str:
        return (
            f"<{self._runner.model_name} at step {self.step}, for examples of shape {self.data.image_shape}>"
        )

    def generate(
        self,
        count: int | None = None,
        *,
        seed: int | None = None,
        label: Any = None,
        truncation: float = 1.0,
        latent: Any = None,
        start: int = 0,
    ) -> Any:
        """Samples `start` to `start + count - 1` of `seed`, or one for each row of `latent`.

        `seed` is by default the run's. `label` is a class's name or number, or one for each sample. A `latent`
        needs it, and otherwise the classes take turns. With a `truncation` below 1, samples are more typical and
        less varied.
        """
        self._runner.require_label(latent, label)
        index = _index(start, count, latent, label)
        samples = self._runner.generate(index, seed, label, truncation, latent)
        if label is None and self.capabilities.is_conditional:
            label = index % self.data.class_count
        return frames.to_rows(self.data, samples, label)

    def styles(
        self,
        count: int | None = None,
        *,
        seed: int | None = None,
        label: Any = None,
        truncation: float = 1.0,
        latent: Any = None,
        start: int = 0,
    ) -> np.ndarray:
        """The styles [N, layers, size] behind the samples that `generate` gives for the same arguments."""
        self._runner.require_label(latent, label)
        return self._runner.styles(_index(start, count, latent, label), seed, label, truncation, latent)

    def synthesize(self, styles: Any, *, seed: int | None = None, start: int = 0) -> np.ndarray:
        """The picture for each row of `styles`: [N, layers, size], or an array [N, size] for all layers alike.

        Any noise inside the network is that of samples `start` onwards of `seed`.
        """
        return self._runner.synthesize(styles, _index(start, None, styles), seed)

    def latents(self, count: int, *, seed: int | None = None, start: int = 0) -> np.ndarray:
        """The latents behind the samples that `generate` gives for the same arguments."""
        return self._runner.latents(_index(start, count), seed)

    def directions(self, count: int = 8, *, data: str | os.PathLike[str] | None = None) -> np.ndarray:
        """The main ways in which the results vary, each one standard deviation long.

        Add multiples of one to an autoencoder's codes, or else to the `styles` if there are any, or to the `latents`.
        data: the examples whose codes are looked at. By default, the run's.
        """
        return directions.main_directions(self._runner, count, os.fspath(data) if data else None)

    def class_direction(
        self, label: str, *, start: str | None = None, data: str | os.PathLike[str] | None = None
    ) -> np.ndarray:
        """What to add to an autoencoder's code to move it to the class `label`, from `start` or from all the others.

        If the data has no classes, `label` names an attribute of it, such as CelebA's "Smiling".
        """
        return directions.class_direction(self._runner, label, start, os.fspath(data) if data else None)

    def encode(self, images: Any, *, variance: bool = False) -> Any:
        """An autoencoder's code for each picture. With `variance`, a VAE gives the pair (mean, variance).

        If the capabilities have a `stride`, pictures keep their size, and `decode` takes a code of any size.
        """
        if variance:
            found = self._runner.call("posterior", {"image": images})
            return found["code"], found["variance"]
        return self._runner.call("encode", {"image": images})["code"]

    def decode(self, code: Any) -> Any:
        """The picture for each code."""
        return frames.to_rows(self.data, self._runner.call("decode", {"code": code})["output"])

    def tokenize(self, images: Any) -> np.ndarray:
        """Each picture's grid of indices into the codes, which number `capabilities.vocabulary`."""
        return self._runner.call("tokenize", {"image": images})["tokens"]

    def detokenize(self, tokens: Any) -> np.ndarray:
        """The picture for each grid of indices, which may be flattened."""
        return self._runner.call("detokenize", {"tokens": self._runner.tokens(tokens)})["output"]

    @property
    def threshold(self) -> float | None:
        """A detector's: the score that at most 5% of new good examples should exceed."""
        found = self._runner.threshold if self.capabilities.detect else None
        return found["threshold"] if found else None

    def detect(self, images: Any) -> dict[str, Any]:
        """Each example's anomaly `score`, whether it `is_anomaly`, and a `map` of where the score comes from.

        For a table there is also `columns`: for each row, the names of those that made it an anomaly.
        """
        found: dict[str, Any] = self._runner.call("detect", {"image": images})
        field = self.data.field("image")
        if self.threshold is None:
            console.warn(NO_THRESHOLD)
        elif field.columns and found["map"].shape[1:] == field.shape:
            found["columns"] = columns_off(field, found["map"], found["is_anomaly"], self.threshold)
        return found

    def reconstruct(self, images: Any, **fields: Any) -> Any:
        """What an autoencoder gives back for each picture. `fields` are any others that it reads."""
        output = self._apply("reconstruct", images, fields)
        return (
            frames.reconstructed(self.data, images, output) if frames.is_frame(self.data, images) else output
        )

    def translate(self, images: Any, **fields: Any) -> np.ndarray:
        """What a picture-to-picture model makes of each picture. `fields` are any others that it reads."""
        return self._apply("translate", images, fields)

    def predict(self, **arrays: Any) -> dict[str, np.ndarray]:
        """All that the model's own `predict` returns, unchanged, so pictures are in `model.pixel_range`.

        Give the `inputs` of its capabilities, and `latent` to a GAN that takes no picture.
        """
        return self._runner.call("predict", arrays)

    def _apply(self, name: str, images: Any, fields: dict[str, Any]) -> np.ndarray:
        """A fully convolutional model takes pictures of any size."""
        preparer = self._runner.preparers.get("image")
        sizes = preparer.sizes(images) if preparer and not fields else set()
        if preparer and sizes - {self.data.image_shape[:2]} and self._tiler(name).works:
            if len(sizes) > 1:
                raise UserError(f"Each picture keeps its size in {name}, so give it one size at a time.")
            pictures = preparer(images, *sizes)
            pictures = checked(pictures, tf.TensorSpec(pictures.shape, name="image"), self.data)
            return np.stack([self._tiler(name)(picture, index) for index, picture in enumerate(pictures)])
        return self._runner.call(name, {"image": images, **fields})["output"]


def _index(start: int, count: int | None, *arrays: Any) -> np.ndarray:
    """Without a `count`, it has a row for each of the first array's."""
    if count is None:
        count = next((len(rows) for rows in arrays if np.ndim(rows)), 1)
    return whole_number("start", start, 0) + np.arange(whole_number("count", count, 0), dtype=np.int64)
