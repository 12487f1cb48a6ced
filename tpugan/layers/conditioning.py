"""Layers that take `[values, condition]`, where the condition is one vector an example, such as a one-hot label."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tpugan import step_context
from tpugan.layers.batch_norm import BatchNorm
from tpugan.layers.spectral import SpectralDense


def one_hot(labels: tf.Tensor, classes: int, dtype: Any = tf.float32) -> tf.Tensor:
    """The condition of a generator. In a walk between classes, it is a blend of them."""
    weights = step_context.current().class_weights
    return tf.one_hot(labels, classes, dtype=dtype) if weights is None else tf.cast(weights, dtype)


class ConditionalBatchNorm(tf.keras.layers.Layer):
    """BatchNorm(x) * (1 + A c) + B c, for inputs [x, c] (de Vries et al., 2017, arXiv:1707.00683).

    spectral: whether A and B have spectral norm. Without it they start at zero.
    """

    def __init__(self, spectral: bool = False, **options: Any) -> None:
        super().__init__(**options)
        self.spectral = spectral
        self.norm = BatchNorm(affine=False)

    def build(self, input_shape: Any) -> None:
        self.scale, self.offset = (_linear(self.spectral, input_shape[0][-1], "zeros") for _ in range(2))

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape[0]

    def call(self, inputs: Sequence[tf.Tensor], training: bool | None = None) -> tf.Tensor:
        values, condition = inputs
        scale, offset = (_like(values, f(condition, training=training)) for f in (self.scale, self.offset))
        return self.norm(values, training=training) * (1 + scale) + offset


class Projection(tf.keras.layers.Layer):
    """h . V c, for inputs [features h, condition c] (Miyato and Koyama, 2018, arXiv:1802.05637).

    Add it to a discriminator's output. `spectral` gives the embedding V spectral norm.
    """

    def __init__(self, spectral: bool = False, **options: Any) -> None:
        super().__init__(**options)
        self.spectral = spectral

    def build(self, input_shape: Any) -> None:
        self.embedding = _linear(self.spectral, input_shape[0][-1], "glorot_uniform")

    def compute_output_shape(self, input_shape: Any) -> Any:
        return (*input_shape[0][:-1], 1)

    def call(self, inputs: Sequence[tf.Tensor], training: bool | None = None) -> tf.Tensor:
        features, condition = inputs
        embedded = _like(features, self.embedding(condition, training=training))
        return tf.reduce_sum(features * embedded, -1, keepdims=True)


def _linear(spectral: bool, units: int, initializer: str) -> tf.keras.layers.Layer:
    if spectral:
        return SpectralDense(units, use_bias=False)
    return tf.keras.layers.Dense(units, use_bias=False, kernel_initializer=initializer)


def _like(values: tf.Tensor, vectors: tf.Tensor) -> tf.Tensor:
    """One vector an example, shaped to broadcast over the positions of `values`."""
    return tf.reshape(vectors, [-1, *[1] * (values.shape.rank - 2), vectors.shape[-1]])
