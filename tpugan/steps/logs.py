"""What a model logs while it trains, from its `losses` to TensorBoard."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tpugan.models.model import Histogram, Images, Model

# A log's name starts with its kind.
SCALAR, HISTOGRAM, IMAGES = "scalar/", "histogram/", "images/"
_HISTOGRAM_VALUES = 4096
_IMAGE_COUNT = 4


def as_log(model: Model, name: str, value: Any, fraction: float) -> tuple[str, tf.Tensor]:
    """A log's full name and tensor. A scalar is the mean of rows that make up `fraction` of the batch."""
    if isinstance(value, Histogram):
        return HISTOGRAM + name, tf.cast(tf.reshape(value.values, [-1])[:_HISTOGRAM_VALUES], tf.float32)
    if isinstance(value, Images):
        return IMAGES + name, tf.clip_by_value(model.to_unit_range(value.values[:_IMAGE_COUNT]), 0.0, 1.0)
    return SCALAR + name, tf.reduce_mean(tf.cast(value, tf.float32)) * fraction


def write_summaries(logs: Mapping[str, Any], step: int | tf.Tensor) -> None:
    """Writes to the default summary writer."""
    for name, value in logs.items():
        tag = name.partition("/")[2]
        if name.startswith(SCALAR):
            tf.summary.scalar(tag, value, step)
        elif name.startswith(HISTOGRAM):
            tf.summary.histogram(tag, tf.boolean_mask(value, tf.math.is_finite(value)), step)
        else:
            tf.summary.image(tag, value, step, max_outputs=_IMAGE_COUNT)
