"""The minibatch standard deviation, over the global batch."""

from typing import Any

import tensorflow as tf

from tpugan import replicas
from tpugan.layers.base import Composite
from tpugan.layers.stored import Stored

_MOMENTUM = 0.9


class MinibatchDeviation(Composite):
    """Appends a constant channel: the mean over features of their standard deviation across the global batch.

    Karras et al., 2017, arXiv:1710.10196. Outside training the channel holds its running average.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.deviation = Stored()

    def compute_output_shape(self, input_shape: Any) -> Any:
        return (*input_shape[:-1], input_shape[-1] + 1)

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        if training is True:
            _, variance = replicas.moments(tf.cast(inputs, tf.float32), [0])
            deviation = tf.reduce_mean(tf.sqrt(variance + 1e-8))
            self.deviation.update_average(deviation, _MOMENTUM)
        else:
            deviation = self.deviation.read()
        return tf.concat([inputs, tf.zeros_like(inputs[..., :1]) + tf.cast(deviation, inputs.dtype)], -1)
