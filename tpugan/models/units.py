"""Between the data's own units and those that a model computes in."""

from typing import Any

import numpy as np
import tensorflow as tf

from tpugan.data.levels import EIGHT_BITS, rescaled
from tpugan.data.spec import DataSpec, Field
from tpugan.data.stream import without_offset
from tpugan.models.model import Model


def as_seen(model: Model, data: DataSpec) -> DataSpec:
    """The spec that the model's networks are made for."""
    has_pixels = "image" in data.names and data.field("image").holds_pixels
    return data.replace(bounds=model.pixel_range if has_pixels else data.bounds)


def to_model(model: Model, data: DataSpec, name: str, stored: tf.Tensor) -> tf.Tensor:
    """A feature of the stream or the cache, as the model sees it."""
    if stored.dtype == tf.uint8:
        return model.from_pixels(stored)
    field = data.field(name) if name in data.names else None
    if field and field.range and field.dtype != "uint8":
        return model.from_pixels(rescaled(stored, field.range, EIGHT_BITS))
    if field and field.standardized and data.mean:
        stored = stored if stored.dtype == tf.float32 else without_offset(field, stored)
        return (stored - _mean(data, field)) / np.array(data.deviation, np.float32)
    return stored


def from_served(model: Model, data: DataSpec, name: str, given: tf.Tensor) -> tf.Tensor:
    """An argument of `tpugan.load` or an export, as a feature that `to_model` gets right."""
    if name not in data.names or not (field := data.field(name)).holds_pixels:
        return given
    given = tf.clip_by_value(given, *field.range) if field.range else given
    return (
        model.from_pixels(rescaled(given, field.served_range, EIGHT_BITS))
        if field.dtype == "uint8"
        else given
    )


def to_served(model: Model, data: DataSpec, name: str, predicted: Any) -> Any:
    """A prediction that is like the field `name`, in the user's own units."""
    field = data.field(name)
    if field.holds_pixels:
        return rescaled(
            tf.clip_by_value(model.to_unit_range(predicted), 0.0, 1.0), (0, 1), field.served_range
        )
    if field.standardized and data.mean:
        predicted = predicted * np.array(data.deviation, np.float32) + _mean(data, field)
    if field.offset and isinstance(predicted, np.ndarray):
        return predicted + np.array(field.offset)
    return tf.cast(predicted, tf.float64) + np.array(field.offset) if field.offset else predicted


def _mean(data: DataSpec, field: Field) -> np.ndarray:
    """That of the stream's values."""
    return np.subtract(data.mean, field.offset or 0).astype(np.float32)
