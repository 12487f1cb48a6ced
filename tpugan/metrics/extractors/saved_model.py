"""Any SavedModel that takes one batch of images, as an extractor."""

import os
import tempfile
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tpugan import files
from tpugan.data.spec import is_picture_shape
from tpugan.errors import UserError
from tpugan.metrics.extractors.extractor import Extractor, hash_files
from tpugan.metrics.pixels import resized, with_channels

_GRAPH_FILES = ("saved_model.pb", "saved_model.pbtxt")
_FEATURE_NAMES = ("features", "pool_3", "feature_vector", "embedding")
_PROBE_SIDE = 64


class ImageModel:
    """A SavedModel's entry point, fed with the channels, size and batch size that it declares."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._loaded = _load(folder)  # The functions don't keep their variables alive.
        self._function, spec = self._entry_point()
        self._batch, self._height, self._width, self._channels = spec.shape
        self._dtype = spec.dtype
        self.batch_size = self._batch or 32
        self.weights = hash_files(_model_files(folder))

    @property
    def resize(self) -> str:
        if self._height or self._width:
            return f"antialiased bilinear to {self._height or 'H'}x{self._width or 'W'}"
        return "the model's own"

    def __call__(self, images: np.ndarray, centre: float, scale: float) -> dict[str, np.ndarray]:
        """The outputs by name. A model of floats gets `(pixel - centre) / scale`."""
        count, height, width, _ = images.shape
        if self._batch and count < self._batch:
            images = np.concatenate([images, np.repeat(images[:1], self._batch - count, axis=0)])
        pixels = with_channels(images, self._channels or 3)
        pixels = resized(pixels, self._height or height, self._width or width)
        inputs = (pixels - centre) / scale if self._dtype.is_floating else tf.round(pixels)
        outputs = self._function(tf.cast(inputs, self._dtype))
        if not isinstance(outputs, Mapping):
            outputs = {f"output_{index}": value for index, value in enumerate(tf.nest.flatten(outputs))}
        return {name: np.atleast_1d(value)[:count] for name, value in outputs.items()}

    def output_names(self) -> list[str]:
        if self._function is not self._loaded:
            return sorted(self._function.structured_outputs)
        try:
            return sorted(self(np.zeros((1, _PROBE_SIDE, _PROBE_SIDE, 3), np.uint8), 0, 1))
        except (TypeError, ValueError, tf.errors.OpError) as error:
            raise self._no_entry_point() from error

    def _entry_point(self) -> tuple[Any, tf.TensorSpec]:
        signatures = dict(self._loaded.signatures)
        preferred = [name for name in ("features", "serving_default", "default") if name in signatures]
        for name in (*preferred, *sorted(signatures)):
            inputs = signatures[name].structured_input_signature[1]
            if len(inputs) == 1 and (spec := _image_spec(*inputs.values())):
                return signatures[name], spec
        if not callable(self._loaded):
            raise self._no_entry_point()
        for trace in getattr(self._loaded.__call__, "concrete_functions", ()):
            arguments = tf.nest.flatten(trace.structured_input_signature)
            if arguments and (spec := _image_spec(arguments[0])):
                return self._loaded, spec
        return self._loaded, tf.TensorSpec((None, None, None, 3))

    def _no_entry_point(self) -> UserError:
        return UserError(
            f"The SavedModel in {self.folder} does not take images. Save it with a signature whose only "
            "input is a batch [N, H, W, C] of floats or uint8, with 1, 3 or 4 channels."
        )


def open_saved_model(folder: str) -> Extractor:
    model = ImageModel(folder)
    names = model.output_names()
    unnamed = [name for name in names if name != "logits"] or names
    candidates = [name for name in _FEATURE_NAMES if name in names][:1] or unnamed
    if len(candidates) != 1:
        raise UserError(
            f"The SavedModel in {folder} has the outputs {', '.join(names)}. "
            "Save it with the one to compare named 'features'."
        )

    def function(images: np.ndarray) -> dict[str, np.ndarray]:
        outputs = model(images, centre=0, scale=255)
        return {**outputs, "features": outputs[candidates[0]]}

    name = f"saved_model:{os.path.basename(folder)}"
    return Extractor(name, model.weights, model.resize, function, "logits" in names, model.batch_size)


def _image_spec(spec: Any) -> tf.TensorSpec | None:
    if not isinstance(spec, tf.TensorSpec) or not (spec.dtype.is_floating or spec.dtype == tf.uint8):
        return None
    if spec.shape.rank is None:
        return tf.TensorSpec((None,) * 4, spec.dtype)
    fits = spec.shape.rank == 4 and (spec.shape[3] is None or is_picture_shape(spec.shape[1:]))
    return spec if fits else None


def _load(folder: str) -> Any:
    if not tf.io.gfile.exists(folder):
        raise UserError(f"There is no folder {folder}. Name the folder of a SavedModel.")
    if not (tf.io.gfile.isdir(folder) and _model_files(folder)):
        raise UserError(f"{folder} is not a SavedModel. Name the folder that holds saved_model.pb.")
    try:
        if not (files.is_local(folder) and set(folder) & set("[*?")):
            return tf.saved_model.load(folder)
        # TensorFlow treats the variables' path as a glob pattern, so load through a link with a plain name.
        with tempfile.TemporaryDirectory() as scratch:
            os.symlink(folder, f"{scratch}/model")
            return tf.saved_model.load(f"{scratch}/model")
    except Exception as error:  # A damaged model fails in many ways, which differ by TensorFlow's version.
        cause = str(error).strip().partition("\n")[0]
        raise UserError(
            f"Could not load the SavedModel in {folder} ({cause}). Save or fetch it again."
        ) from error


def _model_files(folder: str) -> list[str]:
    """The graph and its variables, or nothing if there is no graph."""
    graphs = [path for name in _GRAPH_FILES if tf.io.gfile.exists(path := os.path.join(folder, name))]
    variables = os.path.join(folder, "variables")
    names = files.names_in(variables) if graphs else []
    return graphs + [os.path.join(variables, name) for name in names if name.startswith("variables.")]
