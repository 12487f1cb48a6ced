"""Runs a checkpoint's signatures over NumPy arrays of any length."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tpugan.data.sources.base import some_of
from tpugan.data.spec import is_picture_shape
from tpugan.engines.inference import Arrays
from tpugan.errors import UserError
from tpugan.run.migrations import shrinks_latents
from tpugan.run.resuming import check_same_variables
from tpugan.run.trained import TrainedRun
from tpugan.serving import coding, frames
from tpugan.serving.arguments import checked, class_numbers, whole_number
from tpugan.serving.preparer import Preparer
from tpugan.serving.signatures import Signature, Signatures
from tpugan.serving.thresholds import Threshold, measured_threshold, stored_threshold
from tpugan.serving.truncation import candidate_count, contrast, most_typical, thumbnails, truncated
from tpugan.state import OPTIMIZERS, STEP, State

_BATCH_PIXELS = 2**17
_BATCH_ROWS = 32


class Runner:
    """A checkpoint in float32. Each row's noise depends only on its `index` and the seed."""

    def __init__(self, run: TrainedRun, checkpoint: str | int) -> None:
        weights = {k: v for k, v in run.weights(checkpoint).items() if not k.startswith(f"{OPTIMIZERS}/")}
        self.step = int(weights[STEP])
        # The variables are float32 whatever the run computed in, and every runtime has float32 kernels.
        self.setup = dataclasses.replace(run.setup, precision="float32")
        self.model_name = type(self.setup.model).__name__
        self.state = State(self.setup, training=False)
        wanted = {k: v for k, v in self.state.variables.items() if k.partition("/")[0] not in run.left_out}
        check_same_variables(weights, wanted, run.folder)
        self.state.assign(weights)
        self.signatures = Signatures(
            self.state, lambda: self.threshold["threshold"] if self.threshold else None
        )
        self.run = run
        pictures = [x.name for x in self.setup.data.fields if x.is_picture and is_picture_shape(x.shape)]
        self.preparers = {name: Preparer(run, name) for name in pictures}
        self._centres = functools.cache(self._typical_latents)
        pixels = math.prod(self.setup.data.image_shape[:2])
        self.batch_size = min(max(_BATCH_PIXELS // pixels, 1), _BATCH_ROWS)

    @functools.cached_property
    def threshold(self) -> Threshold | None:
        """A detector's. Training stores that of its last checkpoint, and any other's is measured when asked for."""
        return stored_threshold(self.run, self.step) or measured_threshold(
            self.run, self.step, lambda examples: self.call("score", {"image": examples})["score"]
        )

    def generate(
        self, index: np.ndarray, seed: int | None, label: Any, truncation: float = 1.0, latent: Any = None
    ) -> np.ndarray:
        _check_truncation(truncation)
        if latent is None and truncation == 1:
            return self._draw("sample", {}, index, seed, label)["output"]
        if truncation != 1 and "styles" in self.signatures:
            return self.synthesize(self.styles(index, seed, label, truncation, latent), index, seed)
        signature = self.latent_signature()
        latent = self.latents(index, seed, label) if latent is None else latent
        latent = self.truncated(
            checked(latent, signature.inputs["latent"], self.setup.data), index, label, truncation
        )
        return self._draw("generate", {"latent": latent}, index, seed, label)["output"]

    def latent_signature(self) -> Signature:
        signature = self.signatures["generate"]
        if not signature.reads("latent"):
            raise UserError(
                f"This {self.model_name} always draws its own noise. For truncation, interpolation, projection "
                "or a latent of yours, it must use batch['latent'] when that is there."
            )
        return signature

    def styles(
        self, index: np.ndarray, seed: int | None, label: Any, truncation: float = 1.0, latent: Any = None
    ) -> np.ndarray:
        _check_truncation(truncation)
        self.check_label("styles", label)
        self.latent_signature()
        latent = self.latents(index, seed, label) if latent is None else latent
        found = self._draw("styles", {"latent": latent}, index, seed, label)
        styles, mean = found["styles"], found["mean_style"][:, None]
        return styles if truncation == 1 else mean + np.float32(truncation) * (styles - mean)

    def synthesize(self, styles: Any, index: np.ndarray, seed: int | None) -> np.ndarray:
        """`styles` has one for each layer, or one that all share."""
        _, layers, size = self.signatures["synthesize"].inputs["styles"].shape
        if tuple(getattr(styles, "shape", ()))[1:] == (size,):
            styles = np.broadcast_to(np.asarray(styles)[:, None], (len(styles), layers, size))
        return self.call("synthesize", {"styles": styles}, index, seed)["output"]

    def tokens(self, given: Any) -> np.ndarray:
        """As `detokenize` takes them. Each example's are a grid, or its rows one after another."""
        spec, vocabulary = self.signatures["detokenize"].inputs["tokens"], self.state.capabilities.vocabulary
        if tuple(getattr(given, "shape", ()))[1:] == (spec.shape[1:].num_elements(),):
            given = np.reshape(given, [-1, *spec.shape[1:]])
        shape = self.input_spec("detokenize").shape
        tokens = checked(given, tf.TensorSpec(shape, tf.int64, "tokens"), self.setup.data)
        if tokens.size and not 0 <= tokens.min() <= tokens.max() < vocabulary:
            raise UserError(
                f"tokens must be from 0 to below {vocabulary}, and these are from {tokens.min()} to {tokens.max()}."
            )
        return tokens

    def input_spec(self, name: str) -> tf.TensorSpec:
        """Of a signature that has one input. Its height and width are None if the model takes any."""
        (spec,) = self.signatures[name].inputs.values()
        if not self.takes_any_size(name):
            return spec
        return tf.TensorSpec([None, None, None, *spec.shape[3:]], spec.dtype, spec.name)

    def takes_any_size(self, name: str) -> bool:
        return bool(self.state.capabilities.stride) and name in coding.INPUTS

    def latents(self, index: np.ndarray, seed: int | None, label: Any = None) -> np.ndarray:
        return self._draw("latents", {}, index, seed, label)["latent"]

    def call(
        self, name: str, given: Mapping[str, Any], index: np.ndarray | None = None, seed: int | None = None
    ) -> Arrays:
        """By default the index is 0, 1, ... and the seed is the run's."""
        signature = self.signatures[name]
        if given.keys() != signature.inputs.keys():
            raise UserError(
                f"This model's {name} takes {' and '.join(signature.inputs) or 'no arrays'}, "
                f"but was given {' and '.join(given) or 'none'}."
            )
        given = {
            key: frames.to_vectors(self.setup.data, x) if key == "image" else x for key, x in given.items()
        }
        specs = (
            {key: self.input_spec(name) for key in given} if self.takes_any_size(name) else signature.inputs
        )
        given = {
            key: self._prepared(name, key, x) if key in self.preparers else x for key, x in given.items()
        }
        arrays = {k: checked(given[k], spec, self.setup.data) for k, spec in specs.items()}
        lengths = {key: len(array) for key, array in arrays.items() if array.ndim}
        if index is None:
            index = np.arange(next(iter(lengths.values()), 1))
        for key, length in lengths.items():
            if length != len(index):
                raise UserError(f"{key} has {length} rows, for {len(index)} examples. Give one for each.")
        arrays = {key: array if array.ndim else np.full(len(index), array) for key, array in arrays.items()}
        seed = self.setup.seed if seed is None else whole_number("seed", seed, 0)
        if not len(index):
            return {
                key: np.empty([size or 0 for size in spec.shape], spec.dtype.as_numpy_dtype)
                for key, spec in signature.outputs.items()
            }
        if any(not signature.inputs[key].shape.is_compatible_with(x.shape) for key, x in arrays.items()):
            return self._at_own_size(name, arrays[coding.INPUTS[name]], index, seed)
        return self._in_batches(signature.function, arrays, index, tf.constant(seed, tf.int64))

    def check_label(self, name: str, label: Any) -> None:
        if label is not None and "label" not in self.signatures[name].inputs:
            raise UserError(f"This {self.model_name} is not conditional, so it takes no label.")

    def require_label(self, latent: Any, label: Any) -> None:
        """The classes take turns only among numbered samples. A latent of the user's has no number."""
        if latent is not None and label is None and self.state.capabilities.is_conditional:
            raise UserError(
                f"This {self.model_name} is conditional, and a latent holds no class. Give label too, as one "
                f"class or one for each row: {some_of(self.setup.data.class_names, 20)}."
            )

    @functools.cached_property
    def _shrinks_latents(self) -> bool:
        """Whether truncation is towards zero, where a VAE has its mean picture."""
        return not self.state.capabilities.sample or shrinks_latents(
            self.run.experiment.written_for, self.step, self._fades
        )

    def _fades(self) -> bool:
        """Whether pictures lose over a quarter of their contrast at a latent of zero."""
        if not self.setup.data.field("image").is_picture:
            return False
        index = np.arange(_BATCH_ROWS)
        latent = self.latents(index, None)
        usual, at_zero = (contrast(self.generate(index, None, None, latent=x)) for x in (latent, 0 * latent))
        return at_zero.mean() < 0.75 * usual.mean()

    def truncated(self, latent: np.ndarray, index: np.ndarray, label: Any, truncation: float) -> np.ndarray:
        _check_truncation(truncation)
        if truncation >= 1 or self._shrinks_latents:
            return latent * np.float32(truncation)
        self.check_label("generate", label)
        if len(latent) != len(index) or not len(index):
            return latent  # `call` deals with both.
        classes = self.classes(index, label)
        centres = map(self._centres, [None] * len(index) if classes is None else classes.tolist())
        return truncated(latent, np.stack([*centres]), truncation)

    def classes(self, index: np.ndarray, label: Any) -> np.ndarray | None:
        """That of each sample of a conditional model. With no `label`, they take turns."""
        if not self.state.capabilities.is_conditional:
            return None
        numbers = class_numbers(self._labels(index, label), self.setup.data)
        if numbers.ndim and len(numbers) != len(index):
            raise UserError(
                f"label has {len(numbers)} rows, for {len(index)} examples. Give one class, or one for each."
            )
        return np.resize(numbers, len(index))

    def _typical_latents(self, label: int | None) -> np.ndarray:
        """They come from the run's own seed, so that a latent is truncated alike in every call."""
        index = np.arange(candidate_count(1 if label is None else self.setup.data.class_count))
        parts = np.split(index, range(self.batch_size, len(index), self.batch_size))
        batches = (self.generate(part, None, label) for part in parts)
        are_pictures = self.setup.data.field("image").is_picture
        samples = np.concatenate([thumbnails(x) if are_pictures else x for x in batches])
        return self.latents(index, None, label)[most_typical(samples, are_pictures)]

    def _labels(self, index: np.ndarray, label: Any) -> Any:
        return index % self.setup.data.class_count if label is None else label

    def _draw(self, name: str, given: Arrays, index: np.ndarray, seed: int | None, label: Any) -> Arrays:
        self.check_label(name, label)
        if "label" in self.signatures[name].inputs:
            given = {**given, "label": self._labels(index, label)}
        return self.call(name, given, index, seed)

    def _prepared(self, name: str, key: str, pictures: Any) -> np.ndarray:
        sizes = self.preparers[key].sizes(pictures) if self.takes_any_size(name) else set()
        if len(sizes) > 1:
            raise UserError(f"Each picture keeps its size in {name}, so give it one size at a time.")
        return self.preparers[key](pictures, *sizes)

    def _at_own_size(self, name: str, examples: np.ndarray, index: np.ndarray, seed: int) -> Arrays:
        """One example at a time, so that memory does not grow with their number."""

        def run(number: int, name: str, given: np.ndarray) -> Arrays:
            key, tensor = coding.INPUTS[name], as_tensor(given[None])
            function = self.signatures.of_shape(name, key, given.shape, tensor.dtype).function
            outputs = function({key: tensor}, tf.constant([number], tf.int64), tf.constant(seed, tf.int64))
            return {key: values.numpy()[0] for key, values in outputs.items()}

        can = self.state.capabilities
        assert can.stride
        results = [
            coding.Coder(functools.partial(run, number), can.stride, not can.tokenize)(name, example)
            for number, example in zip(index, examples, strict=True)
        ]
        return {key: np.stack([result[key] for result in results]) for key in results[0]}

    def _in_batches(self, function: Any, arrays: Arrays, index: np.ndarray, seed: tf.Tensor) -> Arrays:
        """Pads every batch and keeps sample i in one row, since a kernel's rounding depends on both."""
        results: Arrays = {}
        for first in range(-int(index[0] % self.batch_size), len(index), self.batch_size):
            wanted = np.arange(first, first + self.batch_size)
            rows = wanted.clip(0, len(index) - 1)
            batch = {key: as_tensor(array[rows]) for key, array in arrays.items()}
            for key, tensor in function(batch, tf.constant(index[rows], tf.int64), seed).items():
                values = tensor.numpy()
                if key not in results:
                    results[key] = np.empty((len(index), *values.shape[1:]), values.dtype)
                results[key][rows[rows == wanted]] = values[rows == wanted]
        return results


def _check_truncation(truncation: float) -> None:
    if not 0 <= truncation < math.inf:
        raise UserError(f"truncation must be 0 or more, not {truncation}.")


def as_tensor(array: np.ndarray) -> tf.Tensor:
    return tf.constant(array / np.float32(255) if array.dtype == np.uint8 else array)
