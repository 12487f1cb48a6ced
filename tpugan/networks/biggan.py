"""BigGAN, for pictures of any size."""

import math

import tensorflow as tf

from tpugan.config import Positive
from tpugan.data.spec import DataSpec
from tpugan.networks.architecture import _MultiScale
from tpugan.networks.heads import ConditionalArchitecture
from tpugan.networks.resnet import ResNetGenerator, resnet_discriminator

# Multiples of the width, from the coarsest level, by the number of doublings: 64x64 to 256x256.
_MULTIPLES = {4: (16, 16, 8, 4, 2), 5: (16, 16, 8, 4, 2, 1), 6: (16, 16, 8, 8, 4, 2, 1)}


class _BigGAN(_MultiScale):
    width: int = 96
    attention: Positive[int | None] = 64

    def widths(self, data: DataSpec) -> list[int]:
        depth = self.doublings(data)
        multiples = (4,) * (depth + 1) if depth < 4 else _MULTIPLES[min(depth, 6)] + (1,) * (depth - 6)
        return [self.width * multiple for multiple in multiples]

    def halvings_to_attention(self, data: DataSpec) -> int | None:
        if self.attention is None:
            return None
        wanted = round(math.log2(min(self.picture_shape(data)[:2]) / self.attention))
        return max(1, min(wanted, self.doublings(data) - 1))


class BigGANGenerator(_BigGAN, ConditionalArchitecture):
    """A ResNet with spectral norm, whose batch norms are conditioned on slices of the latent and on any label.

    Brock et al., 2018, arXiv:1809.11096. `depth` is as in `DCGANGenerator`.
    width: the paper's `ch`, of which each level's channels are a multiple.
    attention: self-attention goes at the level whose side is nearest to this. None leaves it out.
    """

    def conditional(self, data: DataSpec) -> tf.keras.layers.Layer:
        halvings = self.halvings_to_attention(data)
        block = None if halvings is None else max(self.doublings(data) - 1 - halvings, 0)
        return ResNetGenerator(self.picture_shape(data), self.widths(data), data, True, block)


class BigGANDiscriminator(_BigGAN):
    """Residual blocks with spectral norm down to 4x4, and one more. Paper and settings: `BigGANGenerator`."""

    def __call__(self, data: DataSpec) -> tf.keras.layers.Layer:
        halvings, channels = self.halvings_to_attention(data), self.picture_shape(data)[2]
        block = None if halvings is None else halvings - 1
        return resnet_discriminator(channels, self.widths(data)[::-1], self.doublings(data), block)
