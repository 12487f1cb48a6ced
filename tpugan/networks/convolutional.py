"""A fully convolutional encoder and decoder."""

import tensorflow as tf

from tpugan.config import Depth, Width
from tpugan.data.spec import DataSpec
from tpugan.networks.architecture import Architecture, crop_to

layers = tf.keras.layers


class _Convolutional(Architecture):
    width: Width[int] = 32
    depth: Depth[int] = 4


class ConvEncoder(_Convolutional):
    """A 3x3 convolution; for each level a 2x2 stride-2 one and a 3x3; then one more 3x3. ReLU throughout.

    width: the channels at full size, doubling at each of `depth` halvings of the picture.
    """

    def __call__(self, data: DataSpec) -> tf.keras.layers.Layer:
        self.picture_shape(data)
        stack = [_conv(self.width, 3)]
        for level in range(1, self.depth + 1):
            stack += [_conv(self.width << level, 2, stride=2), _conv(self.width << level, 3)]
        return tf.keras.Sequential([*stack, _conv(self.width << self.depth, 3)])


class ConvDecoder(_Convolutional):
    """Mirrors `ConvEncoder`: for each level a 2x2 transposed convolution and a 3x3, with ReLU; a sigmoid last."""

    def __call__(self, data: DataSpec) -> tf.keras.layers.Layer:
        height, width, channels = self.picture_shape(data)
        stack = []
        for level in reversed(range(self.depth)):
            filters = self.width << level
            stack.append(layers.Conv2DTranspose(filters, 2, 2, "same", activation="relu"))
            stack.append(_conv(filters, 3) if level else _conv(channels, 3, activation="sigmoid"))
        return tf.keras.Sequential(stack + crop_to(height, width, self.depth))


def _conv(filters: int, size: int, stride: int = 1, activation: str = "relu") -> tf.keras.layers.Layer:
    return layers.Conv2D(filters, size, stride, "same", activation=activation)
