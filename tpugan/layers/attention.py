"""Self-attention over a picture's positions, as in SAGAN and BigGAN."""

from typing import Any

import tensorflow as tf

from tpugan.layers.base import SameShape, float32_weight
from tpugan.layers.spectral import SpectralConv2D


class SelfAttention(SameShape):
    """x + gain * W softmax(Q K^T) V over a picture's positions (Zhang et al., 2018, arXiv:1805.08318).

    Q, K, V and W are 1x1 convolutions with spectral norm. K and V are max-pooled 2x2, and the gain starts at 0.
    """

    def build(self, input_shape: Any) -> None:
        channels = input_shape[-1]
        self.queries, self.keys, self.values, self.combine = (
            SpectralConv2D(max(channels // divisor, 1), 1, use_bias=False) for divisor in (8, 8, 2, 1)
        )
        self.gain = float32_weight(self, "gain", (), "zeros")

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        height, width = inputs.shape[1:3]
        queries = self.queries(inputs, training=training)
        queries = tf.reshape(queries, [-1, height * width, queries.shape[-1]])
        keys, values = (_pooled_rows(layer(inputs, training=training)) for layer in (self.keys, self.values))
        attended = tf.matmul(tf.nn.softmax(tf.matmul(queries, keys, transpose_b=True)), values)
        attended = tf.reshape(attended, [-1, height, width, values.shape[-1]])
        return inputs + tf.cast(self.gain, inputs.dtype) * self.combine(attended, training=training)


def _pooled_rows(values: tf.Tensor) -> tf.Tensor:
    """2x2 max pooling, to [batch, positions, channels]. XLA only approximates max_pool's second gradient."""
    _, height, width, channels = values.shape
    if height % 2:
        values = tf.concat([values, values[:, -1:]], 1)
    if width % 2:
        values = tf.concat([values, values[:, :, -1:]], 2)
    rows, columns = -(-height // 2), -(-width // 2)
    maxima = tf.reduce_max(tf.reshape(values, [-1, 2, columns, 2, channels]), [1, 3])
    return tf.reshape(maxima, [-1, rows * columns, channels])
