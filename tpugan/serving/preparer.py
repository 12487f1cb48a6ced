"""Brings the pictures that a loaded model is given to the size, channels and range of its training."""

import os
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image, ImageOps

from tpugan.data.decoding import decode, own_range, picture_of, upright_size
from tpugan.data.levels import EIGHT_BITS, Deep, rescaled
from tpugan.data.resizing import Form, in_form
from tpugan.data.spec import is_picture_shape
from tpugan.data.trees import read_file, required
from tpugan.errors import UserError
from tpugan.run.trained import TrainedRun
from tpugan.serving.arguments import checked

_File = str | os.PathLike | bytes
_Whole = _File | Image.Image


class Preparer:
    """For the picture field `name`. A batch is an array, or a list of arrays, PIL images, paths or bytes."""

    def __init__(self, run: TrainedRun, name: str) -> None:
        self._data, self._field = run.setup.data, run.setup.data.field(name)
        height, width, channels = self._field.shape
        self._has_range = bool(self._field.range or name in run.record.ranges)
        black, white = self._field.range or run.record.ranges.get(name, EIGHT_BITS)
        self._form = Form((height, width), channels, run.resize, (black, white), self._field.dtype)

    def __call__(self, batch: Any, size: tuple[int, int] | None = None) -> np.ndarray:
        """The batch at `size`, or else that of training, as a signature takes it."""
        form = self._form._replace(size=size or self._form.size)
        shape = (*(form.size or ()), form.channels)
        if isinstance(batch, np.ndarray) and batch.shape[1:] == shape and not self._is_deep(batch):
            return batch
        return np.array([self._one(x, form) for x in self._pictures(batch)], np.float32).reshape(-1, *shape)

    def sizes(self, batch: Any) -> set[tuple[int, int]]:
        found = set()
        for picture in self._pictures(batch):
            if isinstance(picture, Image.Image):
                found.add(ImageOps.exif_transpose(picture).size[::-1])
            elif isinstance(picture, _File):
                with required(_name(picture)):
                    found.add(upright_size(_content(picture)))
            else:
                found.add(picture.shape[:2])
        return found

    def _pictures(self, batch: Any) -> list[Any]:
        name = self._field.name
        if isinstance(batch, _Whole):
            raise UserError(f"For one file or image, give a list: [{name}].")
        batch = batch if isinstance(batch, list | tuple) else np.atleast_1d(batch)
        if isinstance(batch, np.ndarray) and batch.ndim == len(batch) == self._form.channels == 3:
            raise UserError(
                f"{name} has shape {batch.shape}. For three grey pictures, give {name}[..., None], and for "
                f"one in colour {name}[None], with its channels last."
            )
        return [x if isinstance(x, _Whole) else self._with_channels(np.asarray(x)) for x in batch]

    def _with_channels(self, picture: np.ndarray) -> np.ndarray:
        # Rows of 1, 3 or 4 values are the pixels of a picture that came without a batch axis.
        is_grey = picture.ndim == 2 and (
            picture.shape[1] not in (1, 3, 4) or picture.shape == self._form.size
        )
        if not picture.size or not (is_grey or is_picture_shape(picture.shape)):
            name = self._field.name
            raise UserError(
                f"Each row of {name} must be a picture, with any 1, 3 or 4 channels last, and one has shape "
                f"{picture.shape}. For one example, add a batch axis: {name}[None]."
            )
        return picture[..., None] if is_grey else picture

    def _is_deep(self, array: np.ndarray) -> bool:
        """Whether it has a camera's levels, which training brought down to 8 bits."""
        return array.dtype == np.uint16 and not self._field.range and self._form.range[1] > 255

    def _one(self, picture: Any, form: Form) -> np.ndarray:
        field = self._field
        if isinstance(picture, _Whole):
            with required(_name(picture)):
                if isinstance(picture, Image.Image):
                    picture = picture_of(picture)
                else:
                    picture = decode(_content(picture), form.size)
            if isinstance(picture, Deep) and not self._has_range:
                form = form._replace(range=own_range(picture.levels))
        elif self._is_deep(picture):
            picture = Deep(picture)
        else:
            spec = tf.TensorSpec([1, *picture.shape], name=field.name)
            (picture,) = checked(picture[None], spec, self._data)
            if picture.dtype != np.uint8:
                if picture.shape == (*(form.size or ()), form.channels):
                    return picture
                picture, form = Deep(picture), form._replace(range=field.served_range)
            else:
                form = form._replace(range=EIGHT_BITS)
        return rescaled(in_form(picture, form).astype(float), field.stored_range, field.served_range)


def _name(picture: Any) -> str:
    return str(picture) if isinstance(picture, str | os.PathLike) else "A picture"


def _content(file: Any) -> bytes:
    return file if isinstance(file, bytes) else read_file(os.fspath(file))
