"""DCGAN, for pictures of any size."""

import math

import tensorflow as tf

from tpugan.config import Size
from tpugan.data.spec import DataSpec
from tpugan.layers import BatchNorm, Dropout, GaussianNoise, MinibatchDeviation
from tpugan.layers.picture_conv import FromPicture, ToPicture
from tpugan.networks.architecture import _MultiScale, crop_to, halved
from tpugan.networks.stages import conv_norm

layers = tf.keras.layers


class DCGANGenerator(_MultiScale):
    """A dense layer, then 4x4 stride-2 transposed convolutions, with batch norm and ReLU; tanh at the end.

    Radford et al., 2015, arXiv:1511.06434.
    width: the channels of the finest level, doubling at each coarser one up to 8 times that.
    depth: the number of levels. By default the coarsest has a shorter side of 4 to 7.
    """

    def __call__(self, data: DataSpec) -> tf.keras.layers.Layer:
        height, width, channels = self.picture_shape(data)
        widths = self.level_widths(data)[::-1]
        start = (halved(height, len(widths)), halved(width, len(widths)), widths[0])
        # The gradient of a bias before batch norm is only rounding noise, which Adam would amplify.
        stack = [layers.Dense(math.prod(start), use_bias=False), layers.Reshape(start)]
        stack += [BatchNorm(), layers.ReLU()]
        for filters in widths[1:]:
            stack += [*conv_norm(filters, 4, 2, "batch", transposed=True), layers.ReLU()]
        stack += [ToPicture(channels), layers.Activation("tanh")]
        return tf.keras.Sequential(stack + crop_to(height, width, len(widths)))


class DCGANDiscriminator(_MultiScale):
    """4x4 stride-2 convolutions with leaky ReLU, then a dense layer. Paper and settings: `DCGANGenerator`.

    dropout: the rate of dropout after each convolution.
    """

    dropout: float = 0.0

    def __call__(self, data: DataSpec) -> tf.keras.layers.Layer:
        return tf.keras.Sequential([*self._features(data), layers.Dense(1)])

    def _features(self, data: DataSpec) -> list[tf.keras.layers.Layer]:
        stack: list[tf.keras.layers.Layer] = []
        for filters in self.level_widths(data):
            stack.append(layers.Conv2D(filters, 4, 2, "same") if stack else FromPicture(filters))
            stack.append(layers.LeakyReLU(0.2))
            stack += [Dropout(self.dropout)] if self.dropout else []
        return [*stack, layers.Flatten()]


class DeviationDiscriminator(DCGANDiscriminator):
    """`DCGANDiscriminator` with a dense layer of `hidden` units and a `MinibatchDeviation` before the logit.

    noise: the standard deviation of Gaussian noise added to the input.
    minibatch_deviation: the dense layer sharpens the samples, but without this the generator drops whole classes.
    """

    noise: float = 0.0
    minibatch_deviation: bool = True
    hidden: Size[int] = 128

    def _features(self, data: DataSpec) -> list[tf.keras.layers.Layer]:
        stack = [GaussianNoise(self.noise)] if self.noise else []
        stack += [*super()._features(data), layers.Dense(self.hidden), layers.LeakyReLU(0.2)]
        return [*stack, MinibatchDeviation()] if self.minibatch_deviation else stack
