"""Group normalisation, with the SiLU that follows it in the networks of latent diffusion."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tpugan.layers.base import SameShape, float32_weight

_EPSILON = 1e-6


class GroupNorm(SameShape):
    """gamma * (x - mean) / sqrt(variance + 1e-6) + beta, with the moments of each group of each picture's channels.

    Wu and He, 2018, arXiv:1803.08494.
    silu: whether y * sigmoid(y) follows. Training then keeps two arrays for the gradient, and not six.
    """

    def __init__(self, groups: int, silu: bool = False, **options: Any) -> None:
        super().__init__(autocast=False, **options)  # Moments stay float32 under bfloat16.
        self.groups = groups
        self.silu = silu

    def build(self, input_shape: Any) -> None:
        self.gamma = float32_weight(self, "gamma", (input_shape[-1],), "ones")
        self.beta = float32_weight(self, "beta", (input_shape[-1],), "zeros")

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        arguments = tf.cast(inputs, tf.float32), *map(tf.convert_to_tensor, (self.gamma, self.beta))
        # Only training needs the custom gradient, which would make an export warn.
        if self.silu and training is True:
            outputs = tf.custom_gradient(lambda *x: _norm_silu(self.groups, *x))(*arguments)
        else:
            values, gamma, beta = arguments
            centred, inverse_deviation = _centred(values, self.groups)
            outputs = centred * (inverse_deviation * gamma) + beta
            outputs = outputs * tf.sigmoid(outputs) if self.silu else outputs
        return tf.cast(outputs, inputs.dtype)


def _norm_silu(
    groups: int, values: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor
) -> tuple[tf.Tensor, Callable[[tf.Tensor], tuple[tf.Tensor, ...]]]:
    centred, inverse_deviation = _centred(values, groups)
    scale = inverse_deviation * gamma
    normalised = centred * scale + beta
    gate = tf.sigmoid(normalised)
    outputs = normalised * gate

    def gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, ...]:
        # SiLU's slope is gate + outputs * (1 - gate).
        inner = upstream * (gate + outputs * (1 - gate))
        of_beta, of_gamma = _channel_means(inner), _channel_means(inner * centred) * inverse_deviation
        through_mean = _group_means(of_beta * scale, groups)
        through_variance = _group_means(of_gamma * scale, groups) * inverse_deviation
        of_values = inner * scale - (centred * through_variance + through_mean)
        positions = values.shape[1:3].num_elements()
        return of_values, *(positions * tf.reduce_sum(x, (0, 1, 2)) for x in (of_gamma, of_beta))

    return outputs, gradients


def _centred(values: tf.Tensor, groups: int) -> tuple[tf.Tensor, tf.Tensor]:
    """The values less their group's mean, and 1 / its deviation, as [N, 1, 1, C]."""
    centred = values - _group_means(_channel_means(values), groups)
    return centred, tf.math.rsqrt(_group_means(_channel_means(tf.square(centred)), groups) + _EPSILON)


def _channel_means(values: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(values, (1, 2), keepdims=True)


def _group_means(by_channel: tf.Tensor, groups: int) -> tf.Tensor:
    """Each channel of [N, 1, 1, C] becomes the mean of its group."""
    channels = by_channel.shape[-1]
    means = tf.reduce_mean(tf.reshape(by_channel, [-1, groups, channels // groups]), 2, keepdims=True)
    return tf.reshape(tf.tile(means, [1, 1, channels // groups]), [-1, 1, 1, channels])
