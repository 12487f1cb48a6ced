"""The encoder, action gate and decoder of a next-frame model."""

import math
from typing import Any

import tensorflow as tf

from tpugan.config import Depth, Size, Width
from tpugan.data.spec import DataSpec
from tpugan.layers.picture_conv import ToPicture
from tpugan.networks.architecture import Architecture, crop_to, halved

layers = tf.keras.layers


class _FrameCoder(Architecture):
    width: Width[int] = 32
    depth: Depth[int] = 2
    code_size: Size[int | None] = None

    @property
    def channels(self) -> int:
        return self.width << (self.depth - 1)


class FrameEncoder(_FrameCoder):
    """A 4x4 stride-2 convolution for each level, then a 3x3 one. After Oh et al., 2015, arXiv:1507.08750.

    width: the channels of the first of `depth` levels, doubling at each later one.
    code_size: if set, a dense layer replaces the 3x3 convolution, and the code is a vector and not a grid.
    """

    def __call__(self, data: DataSpec) -> tf.keras.layers.Layer:
        self.picture_shape(data)
        stack = [layers.Conv2D(self.width << n, 4, 2, "same", activation="relu") for n in range(self.depth)]
        if self.code_size:
            return tf.keras.Sequential([*stack, layers.Flatten(), layers.Dense(self.code_size, "relu")])
        return tf.keras.Sequential([*stack, layers.Conv2D(self.channels, 3, 1, "same", activation="relu")])


class FrameDecoder(_FrameCoder):
    """Mirrors `FrameEncoder`, with the same settings. Its output is linear: a difference from the mean frame."""

    def __call__(self, data: DataSpec) -> tf.keras.layers.Layer:
        height, width, channels = self.picture_shape(data)
        grid = (halved(height, self.depth), halved(width, self.depth), self.channels)
        if self.code_size:
            stack = [layers.Dense(math.prod(grid), "relu"), layers.Reshape(grid)]
        else:
            stack = [layers.Conv2D(self.channels, 3, 1, "same", activation="relu")]
        for level in reversed(range(self.depth - 1)):
            stack.append(layers.Conv2DTranspose(self.width << level, 4, 2, "same", activation="relu"))
        return tf.keras.Sequential([*stack, ToPicture(channels), *crop_to(height, width, self.depth)])


class ActionGate(tf.keras.layers.Layer):
    """`from_factors(to_factors(code) * gains[action])` along the code's last axis, for inputs (code, action)."""

    def __init__(self, actions: int, factors: int, **options: Any) -> None:
        super().__init__(**options)
        self.actions, self.factors = actions, factors
        self.to_factors_initializer = tf.keras.initializers.GlorotUniform()
        self.from_factors_initializer = tf.keras.initializers.GlorotUniform()
        # Gains start near 1, so that features which no action affects are learned from every example.
        self.gains_initializer = tf.keras.initializers.RandomUniform(0.5, 1.5)

    def build(self, input_shape: Any) -> None:
        size = input_shape[0][-1]

        def weight(name: str, *shape: int) -> Any:
            initializer = getattr(self, f"{name}_initializer", "zeros")
            return self.add_weight(name=name, shape=shape, initializer=initializer)

        self.to_factors = weight("to_factors", size, self.factors)
        self.gains = weight("gains", self.actions, self.factors)
        self.from_factors = weight("from_factors", self.factors, size)
        self.bias = weight("bias", size)

    def call(self, inputs: tuple[tf.Tensor, tf.Tensor], training: bool | None = None) -> tf.Tensor:
        code, action = inputs
        to_factors, gains, from_factors, bias = (
            tf.cast(tf.convert_to_tensor(weight), code.dtype)
            for weight in (self.to_factors, self.gains, self.from_factors, self.bias)
        )
        positions = code.shape[1:-1].num_elements()
        factors = tf.matmul(tf.reshape(code, [-1, code.shape[-1]]), to_factors)
        gain = tf.matmul(tf.one_hot(action, self.actions, dtype=code.dtype), gains)
        gated = tf.reshape(factors, [-1, positions, self.factors]) * gain[:, None]
        mixed = tf.matmul(tf.reshape(gated, [-1, self.factors]), from_factors) + bias
        return tf.reshape(mixed, [-1, *code.shape[1:]])
