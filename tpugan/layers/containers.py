"""Layers made of layers."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf


class Composite(tf.keras.layers.Layer):
    """A layer whose inner layers create their weights when they are first called."""

    def build(self, input_shape: Any) -> None:
        """Without this, Keras 3 would trace `call` an extra time to find them."""


class Stack(Composite):
    """Applies layers in sequence. Unlike Keras's Sequential, it does no shape inference."""

    def __init__(self, layers: Sequence[tf.keras.layers.Layer], **options: Any) -> None:
        super().__init__(**options)
        self.layers = list(layers)

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        for layer in self.layers:
            inputs = layer(inputs, training=training)
        return inputs
