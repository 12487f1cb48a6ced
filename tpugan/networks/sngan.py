"""The networks of SNGAN, for pictures of any size."""

import tensorflow as tf

from tpugan.data.spec import DataSpec
from tpugan.layers import Dropout, GaussianNoise, MinibatchDeviation, SpectralConv2D, SpectralDense
from tpugan.layers.base import Stack
from tpugan.networks.architecture import _MultiScale
from tpugan.networks.dcgan import DCGANDiscriminator
from tpugan.networks.heads import ConditionalArchitecture
from tpugan.networks.resnet import ResNetGenerator, resnet_discriminator

layers = tf.keras.layers


class SNGANGenerator(_MultiScale, ConditionalArchitecture):
    """A ResNet that takes any labels through conditional batch norm (Miyato et al., 2018, arXiv:1802.05957).

    width: the channels up to 32x32, halving at each level beyond. `depth` is as in `DCGANGenerator`.
    """

    width: int = 256

    def conditional(self, data: DataSpec) -> tf.keras.layers.Layer:
        return ResNetGenerator(self.picture_shape(data), self.tapered(data, 4), data.class_count, False, None)


class SNGANDiscriminator(_MultiScale):
    """Residual blocks with spectral norm down to 8x8, and two more. Paper and settings: `SNGANGenerator`."""

    width: int = 128

    def __call__(self, data: DataSpec) -> tf.keras.layers.Layer:
        halving = self.tapered(data, 4)[:1:-1]
        widths = [*halving, self.width, self.width]
        return resnet_discriminator(self.picture_shape(data)[2], widths, len(halving), None)


class SpectralDiscriminator(DCGANDiscriminator):
    """`DCGANDiscriminator` with spectral norm (Miyato et al., 2018, arXiv:1802.05957).

    noise: the standard deviation of Gaussian noise added to the input.
    minibatch_deviation: whether a `MinibatchDeviation` comes before the last convolution.
    """

    noise: float = 0.0
    minibatch_deviation: bool = False

    def __call__(self, data: DataSpec) -> tf.keras.layers.Layer:
        stack: list[tf.keras.layers.Layer] = [GaussianNoise(self.noise)] if self.noise else []
        widths = self.level_widths(data)
        for level, filters in enumerate(widths, 1):
            stack += [MinibatchDeviation()] if self.minibatch_deviation and level == len(widths) else []
            stack += [SpectralConv2D(filters, 4, 2), layers.LeakyReLU(0.2)]
            stack += [Dropout(self.dropout)] if self.dropout else []
        return Stack([*stack, layers.Flatten(), SpectralDense(1)])
