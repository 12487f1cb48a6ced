"""What the layers are built from: base classes and float32 weights."""

import inspect
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

_KERAS_3 = "autocast" in inspect.signature(tf.keras.layers.Layer.add_weight).parameters


def float32_weight(
    layer: tf.keras.layers.Layer, name: str, shape: Sequence[int], initializer: Any, trainable: bool = True
) -> tf.Variable:
    """A weight that stays float32 when the layer computes in bfloat16."""
    no_cast = {"autocast" if _KERAS_3 else "experimental_autocast": False}
    return layer.add_weight(
        name=name,
        shape=tuple(shape),
        initializer=initializer,
        trainable=trainable,
        dtype="float32",
        **no_cast,
    )


class SameShape(tf.keras.layers.Layer):
    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape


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
