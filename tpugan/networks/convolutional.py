"""Convolutional encoders and decoders: a pair whose code is a grid, and a pair whose code is a vector."""

import dataclasses
import math

import tensorflow as tf

from tpugan.config import Depth, Size, Width
from tpugan.data.spec import DataSpec
from tpugan.layers.paths import Layer
from tpugan.layers.picture_conv import ToPicture
from tpugan.networks.architecture import Architecture, crop_to, halved, last_activation

layers = tf.keras.layers


class _Convolutional(Architecture):
    width: Width[int] = 32
    depth: Depth[int] = 4
    code_size: Size[int | None] = dataclasses.field(default=None, kw_only=True)


class ConvEncoder(_Convolutional):
    """A 3x3 convolution; for each level a 2x2 stride-2 one and a 3x3; then one more 3x3. ReLU throughout.

    width: the channels at full size, doubling at each of `depth` halvings of the picture.
    code_size: if set, a linear layer makes the code a vector. Each level is then one 4x4 stride-2 convolution with
      leaky ReLU, of `width` channels at the first: the deeper stack learns too slowly through so narrow a code.
    """

    def __call__(self, data: DataSpec) -> Layer:
        self.picture_shape(data)
        return tf.keras.Sequential(self._with_vector() if self.code_size else self._with_grid())

    def _with_grid(self) -> list[Layer]:
        stack = [_conv(self.width, 3)]
        for level in range(1, self.depth + 1):
            stack += [_conv(self.width << level, 2, stride=2), _conv(self.width << level, 3)]
        return [*stack, _conv(self.width << self.depth, 3)]

    def _with_vector(self) -> list[Layer]:
        stack = [layers.Rescaling(2, -1)]
        for level in range(self.depth):
            stack += _leaky(layers.Conv2D, self.width << level, 4, 2, "same")
        return [*stack, layers.Flatten(), layers.Dense(self.code_size)]


class ConvDecoder(_Convolutional):
    """Mirrors `ConvEncoder`, with transposed convolutions in place of those of stride 2, and a sigmoid last."""

    def __call__(self, data: DataSpec) -> Layer:
        height, width, _ = self.picture_shape(data)
        stack = self._with_vector(data) if self.code_size else self._with_grid(data)
        return tf.keras.Sequential(stack + crop_to(height, width, self.depth))

    def _with_grid(self, data: DataSpec) -> list[Layer]:
        stack, last = [], last_activation("sigmoid", data)
        for level in reversed(range(self.depth)):
            filters = self.width << level
            stack.append(layers.Conv2DTranspose(filters, 2, 2, "same", activation="relu"))
            stack.append(_conv(filters, 3) if level else _conv(data.image_shape[2], 3, activation=last))
        return stack

    def _with_vector(self, data: DataSpec) -> list[Layer]:
        height, width, channels = data.image_shape
        grid = (halved(height, self.depth), halved(width, self.depth), self.width << (self.depth - 1))
        stack = [*_leaky(layers.Dense, math.prod(grid)), layers.Reshape(grid)]
        for level in reversed(range(self.depth - 1)):
            stack += _leaky(layers.Conv2DTranspose, self.width << level, 4, 2, "same")
        return [*stack, ToPicture(channels), layers.Activation(last_activation("sigmoid", data))]


def _conv(filters: int, size: int, stride: int = 1, activation: str = "relu") -> Layer:
    return layers.Conv2D(filters, size, stride, "same", activation=activation)


def _leaky(kind: type[Layer], *settings: int | str) -> list[Layer]:
    return [kind(*settings, kernel_initializer="he_uniform"), layers.LeakyReLU(0.2)]
