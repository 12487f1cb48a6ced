"""What an array's shape and type say of its examples: pictures, signals or plain vectors."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tpugan.data.levels import Deep
from tpugan.data.settings import DataSettings
from tpugan.data.spec import is_picture, is_picture_shape
from tpugan.errors import UserError

Shape = tuple[int, ...]
_LEAST_SIDE = 8


def converter(
    data: DataSettings, shape: Shape, dtype: np.dtype, notes: list[str], count: int | None = None
) -> Callable[[Any], np.ndarray | Deep]:
    """How to hand over examples like these: pictures as [H, W, C], anything else as floats."""
    if dtype.kind not in "biuf" or not math.prod(shape):
        raise UserError(f"Examples must be arrays of numbers, not {dtype} of shape {shape}.")
    if are_numbers(data, shape, dtype):
        if len(shape) > 2:
            raise UserError(
                f"Numbers must be vectors [N, D] or signals [N, T, C], and an example has shape {shape}."
            )
        if data.kind is None:
            notes.append(
                f"Examples of shape {shape} are read as signals of {shape[1]} channels, and standardised. "
                "If they are pictures, set data.kind=pictures."
            )
        return _finite
    if to_channels_last := _to_channels_last(shape, dtype):
        return to_channels_last if dtype == np.uint8 else lambda x: Deep(to_channels_last(_checked(x)))
    if data.kind == "pictures":
        raise UserError(
            f"Examples of shape {shape} are no pictures. Reshape to [N, H, W, C] or [N, C, H, W]."
        )
    if len(shape) == 1 and is_pixel_count(shape[0]):
        doubt = (
            f"The examples are flat rows, of shape ({count or 'N'}, {shape[0]}). If they are pictures, "
            "the order of their values is not stated: reshape them to [N, C, H, W] or [N, H, W, C]."
        )
        if data.size:
            raise UserError(doubt)
        notes.append(doubt)
    if not data.is_for_run:
        notes.append("The examples are used on their own scale. To standardise them, set data.kind=numbers.")
    return _finite


def are_numbers(data: DataSettings, shape: Shape, dtype: np.dtype) -> bool:
    """Unless the settings say, those that are far longer than wide, and too narrow for a picture."""
    if data.kind or data.size or data.range or len(shape) != 2 or dtype == np.uint8:
        return data.kind == "numbers"
    steps, channels = shape
    return (channels < _LEAST_SIDE and steps >= 2 * channels) or (channels <= 16 and steps >= 4 * channels)


def is_pixel_count(count: int) -> bool:
    """Whether a square picture has this many values."""
    sides = ((math.isqrt(max(count, 0) // channels), channels) for channels in (1, 3, 4))
    return any(side >= _LEAST_SIDE and side**2 * channels == count for side, channels in sides)


def could_be_one_picture(shape: Shape) -> bool:
    fits = len(shape) == 2 or is_picture_shape(shape) or is_picture_shape(shape[::-1])
    return fits and sorted(shape)[-2] >= _LEAST_SIDE


def could_be_colour_planes(data: DataSettings, array: np.ndarray) -> bool:
    has_planes = array.shape[:1] == (3,) or (array.shape[:1] == (4,) and array.dtype == np.uint8)
    is_large = array.ndim == 3 and min(array.shape[1:]) >= _LEAST_SIDE
    return has_planes and is_large and not are_numbers(data, array.shape[1:], array.dtype)


def is_plainly_one_picture(array: np.ndarray) -> bool:
    """By its shape, [H, W, C], and by its levels."""
    if not (is_picture_shape(array.shape) and array.size) or array.shape[-1] == 1:
        return is_picture(array)
    return array.dtype.kind == "u" or (array.dtype.kind == "f" and 0 <= array.min() <= array.max() <= 1)


def _to_channels_last(shape: Shape, dtype: np.dtype) -> Callable[[Any], np.ndarray] | None:
    """What turns an example into [H, W, C], if it is a picture."""
    if len(shape) == 2:
        return lambda picture: picture[..., None]
    if is_picture_shape(shape):
        return lambda picture: picture
    if is_picture_shape(shape[::-1]):
        return lambda picture: np.moveaxis(picture, 0, 2)
    if len(shape) == 1 and dtype == np.uint8 and shape[0] >= 64 and math.isqrt(shape[0]) ** 2 == shape[0]:
        return lambda picture: picture.reshape(math.isqrt(shape[0]), -1, 1)  # As MNIST is often kept.
    return None


def _finite(example: Any) -> np.ndarray:
    values = np.atleast_1d(np.asarray(example, np.float64))
    _checked(values.astype(np.float32))
    return values


def _checked(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise UserError("An example holds NaN or infinity. Remove such rows.")
    return values
