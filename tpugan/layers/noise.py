"""Layers that draw from `tpu_random`."""

from typing import Any

import tensorflow as tf

from tpugan import tpu_random
from tpugan.errors import UserError
from tpugan.layers.base import SameShape


class RandomLayer(SameShape):
    """The base of layers that draw from `tpu_random` under the name `self.stream`, and keep their input's shape.

    tpugan sets `stream` to the layer's path in its network. In a `model_fn` of your own, name each layer.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.stream: str = options.get("name") or type(self).__name__


class Dropout(RandomLayer):
    """x * Bernoulli(1 - rate) / (1 - rate) in training, else x (Hinton et al., 2012, arXiv:1207.0580)."""

    def __init__(self, rate: float, **options: Any) -> None:
        super().__init__(**options)
        if not 0 <= rate < 1:
            raise UserError(f"Dropout's rate must be at least 0 and below 1, not {rate}.")
        self.rate = rate

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        if training is not True or self.rate == 0:
            return inputs
        kept = tpu_random.uniform(inputs.shape, self.stream) >= self.rate
        return inputs * tf.cast(kept, inputs.dtype) / (1 - self.rate)


class GaussianNoise(RandomLayer):
    """x + stddev * n in training, where n is standard normal, else x."""

    def __init__(self, stddev: float, **options: Any) -> None:
        super().__init__(**options)
        if not stddev >= 0:
            raise UserError(f"GaussianNoise's stddev must be 0 or more, not {stddev}.")
        self.stddev = stddev

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        if training is not True or self.stddev == 0:
            return inputs
        noise = tpu_random.normal(inputs.shape, self.stream, stddev=self.stddev)
        return inputs + tf.cast(noise, inputs.dtype)
