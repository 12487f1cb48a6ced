"""Faster 4x4 stride-2 convolutions to and from a picture, which has few channels.

A transposed convolution to one channel fills one lane of a SIMD register. As a matrix product over the
16 taps it fills them all, and takes a third of the time. The result is the same, to rounding.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

_Gradients = Callable[[tf.Tensor], tuple[tf.Tensor, tf.Tensor]]


class _PictureConv(tf.keras.layers.Layer):
    def __init__(self, filters: int, **options: Any) -> None:
        super().__init__(**options)
        self.filters = filters
        self.kernel_initializer = tf.keras.initializers.GlorotUniform()

    def _add_weights(self, picture_channels: int, feature_channels: int) -> None:
        shape = (4, 4, picture_channels, feature_channels)
        self.kernel = self.add_weight(name="kernel", shape=shape, initializer=self.kernel_initializer)
        self.bias = self.add_weight(name="bias", shape=(self.filters,), initializer="zeros")

    def _cast_weights(self, inputs: tf.Tensor) -> list[tf.Tensor]:
        return [tf.cast(tf.convert_to_tensor(weight), inputs.dtype) for weight in (self.kernel, self.bias)]


class FromPicture(_PictureConv):
    """`Conv2D(filters, 4, 2, "same")`, with a quicker gradient for its input."""

    def build(self, input_shape: Any) -> None:
        self._add_weights(input_shape[-1], self.filters)

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        kernel, bias = self._cast_weights(inputs)
        if training is True and inputs.shape[1] % 2 == inputs.shape[2] % 2 == 0:
            return tf.nn.bias_add(_conv(inputs, kernel), bias)
        return tf.nn.bias_add(tf.nn.conv2d(inputs, kernel, 2, "SAME"), bias)


class ToPicture(_PictureConv):
    """`Conv2DTranspose(filters, 4, 2, "same")`, quicker for few filters."""

    def build(self, input_shape: Any) -> None:
        self._add_weights(self.filters, input_shape[-1])

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        kernel, bias = self._cast_weights(inputs)
        # Only training needs the custom gradient, which would make an export warn.
        convolve = _conv_transpose if training is True else _matmul_conv_transpose
        return tf.nn.bias_add(convolve(inputs, kernel), bias)


@tf.custom_gradient
def _conv(picture: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, _Gradients]:
    def gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return _conv_transpose(upstream, kernel), _kernel_gradient(picture, kernel, upstream)

    return tf.nn.conv2d(picture, kernel, 2, "SAME"), gradients


@tf.custom_gradient
def _conv_transpose(features: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, _Gradients]:
    def gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return _conv(upstream, kernel), _kernel_gradient(upstream, kernel, features)

    return _matmul_conv_transpose(features, kernel), gradients


def _kernel_gradient(picture: tf.Tensor, kernel: tf.Tensor, features: tf.Tensor) -> tf.Tensor:
    return tf.compat.v1.nn.conv2d_backprop_filter(picture, kernel.shape, features, [1, 2, 2, 1], "SAME")


def _matmul_conv_transpose(features: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    _, height, width, depth = features.shape
    channels = kernel.shape[2]
    taps = tf.matmul(tf.reshape(features, [-1, depth]), tf.reshape(kernel, [-1, depth]), transpose_b=True)
    taps = tf.reshape(taps, [-1, height, width, 16 * channels])
    # Tap 2a + p of input i lands on output 2(i + a) + p - 1. This 0/1 kernel sums the taps of each output.
    routes = np.eye(16 * channels).reshape(2, 2, 2, 2, channels, -1)[::-1, :, ::-1]
    routes = routes.transpose(0, 2, 5, 1, 3, 4).reshape(2, 2, 16 * channels, 4 * channels)
    blocks = tf.nn.conv2d(taps, tf.constant(routes, taps.dtype), 1, [[0, 0], [1, 1], [1, 1], [0, 0]])
    return tf.nn.depth_to_space(blocks, 2)[:, 1:-1, 1:-1]
