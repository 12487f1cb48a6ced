"""Building blocks: a normalised convolution and a residual connection."""

from typing import Literal

import tensorflow as tf

from tpugan.layers import BatchNorm, InstanceNorm
from tpugan.layers.containers import Stack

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
