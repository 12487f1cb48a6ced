"""A discriminator with one output for each patch of a picture."""

import math

import tensorflow as tf

from tpugan.data.spec import DataSpec
from tpugan.layers.base import Stack
from tpugan.layers.picture_conv import FromPicture
from tpugan.networks.architecture import _MultiScale, channel_widths
from tpugan.networks.stages import Norm, conv_norm

layers = tf.keras.layers


class PatchDiscriminator(_MultiScale):
    """PatchGAN: 4x4 convolutions with leaky ReLU, to a grid of logits (Isola et al., 2017, arXiv:1611.07004).

    width: the channels of the first convolution, doubling at each later one up to 8 times that.
    depth: how many have stride 2; two of stride 1 follow. A logit sees 16 pixels a side at depth 1, 34 at 2 and 70
        at 3. The default is 3, or less if the grid would have a side below 8.
    """

    norm: Norm = "instance"

    def doublings(self, data: DataSpec) -> int:
        side = min(self.picture_shape(data)[:2])
        return self.depth or min(max(int(math.log2(side / 8)), 1), 3)

    def __call__(self, data: DataSpec) -> tf.keras.layers.Layer:
        depth = self.doublings(data)
        stack = [FromPicture(self.width), layers.LeakyReLU(0.2)]
        for level, filters in enumerate(channel_widths(self.width, depth + 1)[1:], 1):
            stack += [*conv_norm(filters, 4, 2 if level < depth else 1, self.norm), layers.LeakyReLU(0.2)]
        return Stack([*stack, layers.Conv2D(1, 4, 1, "same")])
