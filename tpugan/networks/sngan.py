"""The networks of SNGAN, for pictures of any size."""

import dataclasses

import tensorflow as tf

from tpugan.data.spec import DataSpec
from tpugan.layers import BatchNorm
from tpugan.layers.paths import layers_by_path
from tpugan.networks.architecture import _MultiScale
from tpugan.networks.heads import ConditionalArchitecture
from tpugan.networks.resnet import DownBlock, ResNetGenerator, UpBlock, resnet_discriminator


class SNGANGenerator(_MultiScale, ConditionalArchitecture):
    """A ResNet that takes any labels through conditional batch norm (Miyato et al., 2018, arXiv:1802.05957).

    It is the CIFAR-10 network of pfnet-research/sngan_projection, less the biases that batch norm cancels. That
    code's larger networks have other widths.
    width: the channels up to 32x32, halving at each level beyond. `depth` is as in `DCGANGenerator`.
    reference: off, the blocks' 3x3 kernels start at Glorot's scale, not sqrt(2) times that, and batch norm's epsilon
        is 1e-4, not 2e-5.
    """

    width: int = 256
    reference: bool = dataclasses.field(default=True, kw_only=True)

    def conditional(self, data: DataSpec) -> tf.keras.layers.Layer:
        shape, widths = self.picture_shape(data), self.tapered(data, 4)
        network = ResNetGenerator(shape, widths, data, False, None)
        return _as_reference(network) if self.reference else network


class SNGANDiscriminator(_MultiScale):
    """Residual blocks with spectral norm down to 8x8, and two more. Paper and settings: `SNGANGenerator`.

    The last layer has no bias, unless `reference` is off.
    """

    width: int = 128
    reference: bool = dataclasses.field(default=True, kw_only=True)

    def __call__(self, data: DataSpec) -> tf.keras.layers.Layer:
        halving = self.tapered(data, 4)[:1:-1]
        widths = [*halving, self.width, self.width]
        network = resnet_discriminator(self.picture_shape(data)[2], widths, len(halving), None)
        network.layers[-1].use_bias = not self.reference
        return _as_reference(network) if self.reference else network


def _as_reference(network: tf.keras.layers.Layer) -> tf.keras.layers.Layer:
    """Gives a network that is not yet built the reference's initial kernels and batch norm."""
    for layer in layers_by_path(network, "").values():
        if isinstance(layer, BatchNorm):
            layer.epsilon = 2e-5
        elif isinstance(layer, UpBlock | DownBlock):
            for convolution in (layer.first, layer.second):
                convolution.kernel_initializer = tf.keras.initializers.VarianceScaling(
                    2.0, "fan_avg", "uniform"
                )
    return network
