"""Refuses a network that is far too large, before it takes the machine's memory."""

import contextlib
import inspect
import math
from collections.abc import Iterator
from typing import Any
from unittest import mock

import tensorflow as tf

from tpugan.errors import UserError

MAX_WEIGHT_VALUES = 2**29
MAX_MODEL_VALUES = 2**32


@contextlib.contextmanager
def limited_weights() -> Iterator[None]:
    add_weight, total = tf.keras.layers.Layer.add_weight, 0
    signature = inspect.signature(add_weight)

    def add_within_limits(layer: tf.keras.layers.Layer, *arguments: Any, **options: Any) -> Any:
        nonlocal total
        shape = signature.bind(layer, *arguments, **options).arguments.get("shape")
        sides = [] if shape is None else [side or 1 for side in tf.TensorShape(shape)]
        total += math.prod(sides)
        if math.prod(sides) > MAX_WEIGHT_VALUES or total > MAX_MODEL_VALUES:
            raise UserError(
                f"A {type(layer).__name__} layer asks for a weight of shape {sides}. One weight may hold "
                f"{MAX_WEIGHT_VALUES:,} values, and a model {MAX_MODEL_VALUES:,}. Make the networks smaller."
            )
        return add_weight(layer, *arguments, **options)

    with mock.patch.object(tf.keras.layers.Layer, "add_weight", add_within_limits):
        yield
