"""A discriminator with one output for each patch of a picture."""

import dataclasses
import math

import tensorflow as tf

from tpugan.data.spec import DataSpec
from tpugan.errors import UserError
from tpugan.layers.base import Stack
from tpugan.layers.picture_conv import FromPicture
from tpugan.networks.architecture import _MultiScale, channel_widths, halved
from tpugan.networks.reference_stages import as_reference, padded_conv_norm
from tpugan.networks.stages import Norm, conv_norm

layers = tf.keras.layers


class PatchDiscriminator(_MultiScale):
    """PatchGAN: 4x4 convolutions with leaky ReLU, to a grid of logits (Isola et al., 2017, arXiv:1611.07004).

    It is the network of junyanz/pytorch-CycleGAN-and-pix2pix, where pix2pix has norm="batch". Each convolution of
    stride 1 shortens a side by 1, so a 256x256 picture gets 30x30 logits. Kernels start with a deviation of 0.02.
    width: the channels of the first convolution, doubling at each later one up to 8 times that.
    depth: how many have stride 2; two of stride 1 follow. A logit sees 16 pixels a side at depth 1, 34 at 2 and 70
        at 3. The default is 3, or less if the grid would have a side below 8.
    reference: off, the convolutions of stride 1 keep the grid's size, so that any picture has logits. Kernels then
        start at Glorot's scale, and instance norm learns a scale and an offset.
    """

    norm: Norm = "instance"
    reference: bool = dataclasses.field(default=True, kw_only=True)

    def doublings(self, data: DataSpec) -> int:
        side = min(self.picture_shape(data)[:2])
        return self.depth or min(max(int(math.log2(side / 8)), 1), 3)

    def __call__(self, data: DataSpec) -> tf.keras.layers.Layer:
        depth = self.doublings(data)
        height, width, _ = self.picture_shape(data)
        if self.reference and halved(min(height, width), depth) < 3:
            raise UserError(
                f"PatchDiscriminator leaves no logits of a {height}x{width} picture at depth {depth}. "
                "Use larger pictures, a smaller depth, or reference=False."
            )
        *halving, last = channel_widths(self.width, depth + 1)[1:]
        stack = [FromPicture(self.width), layers.LeakyReLU(0.2)]
        for filters in halving:
            stack += [*conv_norm(filters, 4, 2, self.norm), layers.LeakyReLU(0.2)]
        stage = padded_conv_norm if self.reference else conv_norm
        network = Stack(
            [*stack, *stage(last, 4, 1, self.norm), layers.LeakyReLU(0.2), *stage(1, 4, 1, "none")]
        )
        return as_reference(network) if self.reference else network
