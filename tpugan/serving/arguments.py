"""Checks what a user passes to a loaded model, and converts it to the signatures' types."""

import numbers
from typing import Any

import numpy as np
import tensorflow as tf

from tpugan.data import DataSpec, Field
from tpugan.data.levels import holds_eight_bit_levels, rescaled
from tpugan.data.sources.base import choose, some_of
from tpugan.errors import UserError

# Resizing can leave a float picture slightly outside its range.
_OVERSHOOT = 0.01


def whole_number(name: str, value: Any, least: int) -> int:
    if not isinstance(value, numbers.Integral) or not least <= int(value) < 2**63:
        raise UserError(f"{name} must be a whole number from {least} up, not {value!r}.")
    return int(value)


def checked(values: Any, spec: tf.TensorSpec, data: DataSpec) -> np.ndarray:
    """`values` as an array with a batch axis. Pixels stay uint8 if they are, to take less memory."""
    name, shape = spec.name, tuple(spec.shape[1:])
    if name == "label":
        return class_numbers(values, data)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise UserError(f"The rows of {name} differ in shape. Each must be {shape}.") from error
    if array.dtype.kind not in "biuf":
        raise UserError(f"{name} must be an array of numbers.")
    holds_pixels = name in data.names and data.field(name).holds_pixels
    if holds_pixels and shape[-1:] == (1,) and array.shape[1:] == shape[:-1]:
        array = array[..., None]
    if array.ndim == 0 or not spec.shape.is_compatible_with(array.shape):
        fix = f" For one example, add a batch axis: {name}[None]." if array.shape == shape else ""
        wanted = ", ".join(map(str, ("N", *shape)))
        raise UserError(f"{name} must have shape ({wanted}), not {array.shape}.{fix}")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise UserError(f"{name} holds values that are not finite.")
    if holds_pixels:
        return _pixels(data.field(name), array)
    if spec.dtype.is_integer and array.dtype.kind == "f":
        raise UserError(f"{name} must hold whole numbers, not {array.dtype}.")
    return array.astype(spec.dtype.as_numpy_dtype, copy=False)


def served(field: Field, stored: np.ndarray) -> np.ndarray:
    """A cache's values, in the units that a signature takes."""
    return rescaled(stored.astype(np.float32), field.stored_range, field.range) if field.range else stored


def class_numbers(labels: Any, data: DataSpec) -> np.ndarray:
    """Class names or numbers, as int32. A single one stays a scalar."""
    array = np.asarray(labels, object)
    if array.ndim > 1:
        raise UserError(
            f"label must be one class, or one for each example, not an array of shape {array.shape}."
        )
    known = {label: _class_number(label, data.class_names) for label in set(array.flat)}
    return np.array([known[label] for label in array.flat], np.int32).reshape(array.shape)


def _class_number(label: Any, names: tuple[str, ...]) -> int:
    # A name wins over a number: among the classes "1" to "10", "1" is the first.
    if isinstance(label, str) and (label in names or not label.isdecimal()):
        return names.index(choose("class", label, names))
    if not isinstance(label, str | numbers.Integral) or not 0 <= int(label) < len(names):
        raise UserError(
            f"There is no class {label}. Give a number from 0 to {len(names) - 1}, or a name: {some_of(names, 20)}."
        )
    return int(label)


def _pixels(field: Field, array: np.ndarray) -> np.ndarray:
    name = field.name
    if field.range and array.dtype == np.uint8 and not holds_eight_bit_levels(field.range):
        raise UserError(
            f"{name} must be in the data's own units, from {field.range[0]:g} to {field.range[1]:g}, and this is "
            "uint8. Give the files' paths, and they are read as in training."
        )
    if field.range:
        return array.astype(np.float32, copy=False)
    if array.dtype == np.uint8 or not array.size:
        return array
    low, high = array.min(), array.max()
    if array.dtype.kind in "iu" and low >= 0 and high <= 255:
        return array.astype(np.uint8)
    if array.dtype.kind in "iu" or low < -_OVERSHOOT or high > 1 + _OVERSHOOT:
        raise UserError(
            f"{name} must be uint8 from 0 to 255, or floats from 0 to 1. This is {array.dtype} from "
            f"{low:.3g} to {high:.3g}."
        )
    return array.astype(np.float32, copy=False)
