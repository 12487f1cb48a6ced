"""Normalisation by statistics that are known before training."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tpugan.layers.base import float32_weight

# A channel that varies less is constant, like an opaque alpha channel, and is not scaled.
_LEAST_DEVIATION = 1e-6


class Standardize(tf.keras.layers.Layer):
    """(inputs - mean) / deviation along the last axis; by default they are 0 and 1.

    Both are variables, so that a graph built without the data can load them from a checkpoint.
    """

    def __init__(self, mean: Sequence[float] = (), deviation: Sequence[float] = (), **options: Any) -> None:
        super().__init__(dtype="float32", **options)
        self._first_mean = tuple(mean) or (0.0,)
        self._first_deviation = tuple(x if x > _LEAST_DEVIATION else 1.0 for x in deviation) or (1.0,)

    def build(self, input_shape: Any) -> None:
        def vector(name: str, values: Sequence[float]) -> tf.Variable:
            def initializer(shape: Any, dtype: Any = None) -> tf.Tensor:
                return tf.broadcast_to(tf.constant(list(values), tf.float32), shape)

            return float32_weight(self, name, tuple(input_shape)[1:][-1:] or (1,), initializer, False)

        self.mean = vector("mean", self._first_mean)
        self.deviation = vector("deviation", self._first_deviation)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        centred = tf.cast(inputs, tf.float32) - tf.convert_to_tensor(self.mean)
        return centred / tf.convert_to_tensor(self.deviation)
