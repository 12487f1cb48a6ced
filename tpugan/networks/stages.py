"""Building blocks: a normalised convolution, a residual connection and resampling."""

from typing import Literal

import tensorflow as tf

from tpugan.layers import BatchNorm, InstanceNorm
from tpugan.layers.base import Stack

layers = tf.keras.layers

Norm = Literal["batch", "instance", "none"]


def conv_norm(
    filters: int, size: int, stride: int, norm: Norm, transposed: bool = False
) -> list[tf.keras.layers.Layer]:
    """A convolution and its normalisation. It has a bias only with no normalisation, which would cancel one."""
    kind = layers.Conv2DTranspose if transposed else layers.Conv2D
    convolution = kind(filters, size, stride, "same", use_bias=norm == "none")
    if norm == "none":
        return [convolution]
    return [convolution, BatchNorm() if norm == "batch" else InstanceNorm()]


class Residual(Stack):
    """x + layers(x)."""

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        return inputs + super().call(inputs, training)


def upsample(values: tf.Tensor) -> tf.Tensor:
    """2x nearest-neighbour upsampling, from ops that have gradients of any order on every device."""
    _, height, width, channels = values.shape
    rows = tf.reshape(tf.concat([values, values], 3), [-1, height, 2 * width, channels])
    return tf.reshape(tf.concat([rows, rows], 2), [-1, 2 * height, 2 * width, channels])


def average_pool(values: tf.Tensor, stride: int = 2) -> tf.Tensor:
    return tf.nn.avg_pool2d(values, 2, stride, "SAME")
