"""Refuses a network that is far too large, before it takes the machine's memory."""

import contextlib
import math
from typing import Any

import tensorflow as tf

from tpugan import tf_private
from tpugan.errors import UserError

MAX_WEIGHT_VALUES = 2**29
MAX_MODEL_VALUES = 2**32


def limited_weights() -> contextlib.AbstractContextManager[None]:
    total = 0

    def check(layer: tf.keras.layers.Layer, shape: Any) -> None:
        nonlocal total
        sides = [] if shape is None else [side or 1 for side in tf.TensorShape(shape)]
        total += math.prod(sides)
        if math.prod(sides) > MAX_WEIGHT_VALUES or total > MAX_MODEL_VALUES:
            raise UserError(
                f"A {type(layer).__name__} layer asks for a weight of shape {sides}. One weight may hold "
                f"{MAX_WEIGHT_VALUES:,} values, and a model {MAX_MODEL_VALUES:,}. Make the networks smaller."
            )

    return tf_private.watching_weights(check)
