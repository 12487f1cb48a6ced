"""DCGAN, for pictures of any size."""

import math

import tensorflow as tf

from tpugan.config import Size
from tpugan.data.spec import DataSpec
from tpugan.layers import BatchNorm, Dropout, GaussianNoise, MinibatchDeviation, SpectralConv2D, SpectralDense
from tpugan.layers.base import Stack
from tpugan.layers.picture_conv import FromPicture, ToPicture
from tpugan.networks.architecture import _MultiScale, crop_to, halved, last_activation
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
        stack += [ToPicture(channels), layers.Activation(last_activation("tanh", data))]
        return tf.keras.Sequential(stack + crop_to(height, width, len(widths)))


class DCGANDiscriminator(_MultiScale):
    """4x4 stride-2 convolutions with leaky ReLU, then a dense layer. Paper and settings: `DCGANGenerator`.

    dropout: the rate of dropout after each convolution.
    """

    dropout: float = 0.0

    def __call__(self, data: DataSpec) -> tf.keras.layers.Layer:
        return self._network(data)

    def _network(
        self,
        data: DataSpec,
        noise: float = 0.0,
        deviation: bool = False,
        hidden: int = 0,
        spectral: bool = False,
    ) -> tf.keras.layers.Layer:
        """The `deviation` follows any `hidden` layer, and otherwise comes before the last convolution."""
        stack: list[tf.keras.layers.Layer] = [GaussianNoise(noise)] if noise else []
        widths = self.level_widths(data)
        for level, filters in enumerate(widths):
            if deviation and not hidden and level == len(widths) - 1:
                stack.append(MinibatchDeviation())
            if spectral:
                stack.append(SpectralConv2D(filters, 4, 2))
            else:
                stack.append(layers.Conv2D(filters, 4, 2, "same") if level else FromPicture(filters))
            stack.append(layers.LeakyReLU(0.2))
            stack += [Dropout(self.dropout)] if self.dropout else []
        stack.append(layers.Flatten())
        if hidden:
            stack += [layers.Dense(hidden), layers.LeakyReLU(0.2)]
            stack += [MinibatchDeviation()] if deviation else []
        return (
            Stack([*stack, SpectralDense(1)]) if spectral else tf.keras.Sequential([*stack, layers.Dense(1)])
        )


class DeviationDiscriminator(DCGANDiscriminator):
    """`DCGANDiscriminator` with a dense layer of `hidden` units and a `MinibatchDeviation` before the logit.

    noise: the standard deviation of Gaussian noise added to the input.
    minibatch_deviation: the dense layer sharpens the samples, but without this the generator drops whole classes.
    """

    noise: float = 0.0
    minibatch_deviation: bool = True
    hidden: Size[int] = 128

    def __call__(self, data: DataSpec) -> tf.keras.layers.Layer:
        return self._network(data, self.noise, self.minibatch_deviation, self.hidden)


class SpectralDiscriminator(DCGANDiscriminator):
    """`DCGANDiscriminator` with spectral norm (Miyato et al., 2018, arXiv:1802.05957).

    noise: the standard deviation of Gaussian noise added to the input.
    minibatch_deviation: whether a `MinibatchDeviation` comes before the last convolution.
    """

    noise: float = 0.0
    minibatch_deviation: bool = False

    def __call__(self, data: DataSpec) -> tf.keras.layers.Layer:
        return self._network(data, self.noise, self.minibatch_deviation, spectral=True)
