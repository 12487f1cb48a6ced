"""A fully connected encoder and decoder."""

import dataclasses
import math
from typing import Literal

import tensorflow as tf

from tpugan.config import Size
from tpugan.data.spec import DataSpec
from tpugan.networks.architecture import Architecture, last_activation

layers = tf.keras.layers


class _Dense(Architecture):
    widths: tuple[int, ...] = (256, 128, 64)
    activation: Literal["tanh", "relu", "swish"] = dataclasses.field(default="tanh", kw_only=True)

    def validate(self) -> None:
        super().validate()
        self.require("widths", all(width > 0 for width in self.widths), "sizes above 0")
        self.require("widths", len(self.widths) <= 256, "256 sizes at most")


class DenseEncoder(_Dense):
    """Dense layers of `widths` units with `activation`, then a linear one of `code_size` units, unless that is None."""

    code_size: Size[int | None] = 16

    def __call__(self, data: DataSpec) -> tf.keras.layers.Layer:
        hidden = [layers.Dense(width, self.activation) for width in self.widths]
        last = [layers.Dense(self.code_size)] if self.code_size else []
        return tf.keras.Sequential([layers.Flatten(), *hidden, *last])


class DenseDecoder(_Dense):
    """Dense layers of `widths` units, in reverse order, with `activation`; then a unit for each value.

    That is a sigmoid if the model sees values from 0 to 1, and else linear.
    """

    def __call__(self, data: DataSpec) -> tf.keras.layers.Layer:
        hidden = [layers.Dense(width, self.activation) for width in reversed(self.widths)]
        activation = "linear" if data.field("image").standardized else last_activation("sigmoid", data)
        last = layers.Dense(math.prod(data.image_shape), activation)
        return tf.keras.Sequential([*hidden, last, layers.Reshape(data.image_shape)])
