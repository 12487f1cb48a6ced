"""The U-Net of pix2pix, for pictures of any size."""

import dataclasses
import math
from collections.abc import Sequence

import tensorflow as tf

from tpugan.config import Fraction
from tpugan.data.spec import DataSpec
from tpugan.layers import Dropout
from tpugan.layers.base import Composite, Stack
from tpugan.layers.picture_conv import ToPicture
from tpugan.networks.architecture import _MultiScale, last_activation
from tpugan.networks.reference_stages import as_reference
from tpugan.networks.stages import Norm, conv_norm

layers = tf.keras.layers

_DROPOUT_LEVELS = 3


class UNet(_MultiScale):
    """4x4 stride-2 convolutions down and transposed ones up, with skip connections; tanh at the end.

    Isola et al., 2017, arXiv:1611.07004. As in junyanz/pytorch-CycleGAN-and-pix2pix, the way up applies a ReLU to the
    skipped and innermost features, and kernels start with a deviation of 0.02.
    width: the channels of the finest level, doubling at each coarser one up to 8 times that.
    depth: the number of levels. By default the coarsest has a shorter side of 1 or 2.
    dropout: its rate after the three innermost transposed convolutions, as in the paper. The PyTorch
        reference has it one level further out.
    reference: off, those features stay leaky, kernels start at Glorot's scale, instance norm learns a scale and an
        offset, and every convolution with no normalisation has a bias.
    """

    norm: Norm = "batch"
    dropout: Fraction = 0.0
    reference: bool = dataclasses.field(default=True, kw_only=True)

    def doublings(self, data: DataSpec) -> int:
        return self.depth or max(1, int(math.log2(min(self.picture_shape(data)[:2]))))

    def __call__(self, data: DataSpec) -> tf.keras.layers.Layer:
        channels, depth = self.picture_shape(data)[2], self.doublings(data)
        widths = self.level_widths(data)
        down, up = [], [[ToPicture(channels), layers.Activation(last_activation("tanh", data))]]
        for level, filters in enumerate(widths):
            norm = self.norm if 0 < level < depth - 1 else "none"
            down.append([*conv_norm(filters, 4, 2, norm), layers.LeakyReLU(0.2)])
            if level:
                dropout = [Dropout(self.dropout)] if self.dropout and level >= depth - _DROPOUT_LEVELS else []
                up.append([*conv_norm(widths[level - 1], 4, 2, self.norm, True), *dropout, layers.ReLU()])
        if not self.reference:
            return UNetLevels(list(map(Stack, down)), list(map(Stack, up)))
        for stage in (down[0], down[-1]):
            stage[0].use_bias = self.norm != "batch"
        rectified = [Stack([layers.ReLU(), *stage]) for stage in up]
        return as_reference(UNetLevels(list(map(Stack, down)), rectified))


class UNetLevels(Composite):
    """`down[n]` downsamples level n, and `up[n]` upsamples back to it."""

    def __init__(self, down: Sequence[Stack], up: Sequence[Stack]) -> None:
        super().__init__()
        self.down = down
        self.up = up

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        levels = [inputs]
        for stage in self.down:
            levels.append(stage(levels[-1], training=training))
        values = levels.pop()
        for stage in reversed(self.up):
            skipped = levels.pop()
            values = stage(values, training=training)
            # An odd side was padded at its far end on the way down.
            if tuple(values.shape[1:3]) != tuple(skipped.shape[1:3]):
                values = values[:, : skipped.shape[1], : skipped.shape[2]]
            if levels:
                values = tf.concat([values, skipped], -1)
        return values
