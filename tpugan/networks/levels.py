"""What the networks share that resample between a small grid and the picture."""

import math

import tensorflow as tf

from tpugan.data.spec import DataSpec
from tpugan.networks.architecture import Architecture


class _MultiScale(Architecture):
    width: int = 64
    depth: int | None = None

    def validate(self) -> None:
        self.require_positive("width", "depth")

    def doublings(self, data: DataSpec) -> int:
        """`depth`, or by default the number of halvings that bring the shorter side down to between 4 and 7."""
        return self.depth or max(1, int(math.log2(min(self.picture_shape(data)[:2]) / 4)))

    def tapered(self, data: DataSpec, full_levels: int) -> list[int]:
        """The channels of each level, from the coarsest: `width` for `full_levels` of them, then halving."""
        levels = range(self.doublings(data) + 1)
        return [max(self.width >> max(level + 1 - full_levels, 0), 1) for level in levels]


def upsample(values: tf.Tensor) -> tf.Tensor:
    """2x nearest-neighbour upsampling, from ops that have gradients of any order on every device."""
    _, height, width, channels = values.shape
    rows = tf.reshape(tf.concat([values, values], 3), [-1, height, 2 * width, channels])
    return tf.reshape(tf.concat([rows, rows], 2), [-1, 2 * height, 2 * width, channels])


def average_pool(values: tf.Tensor, stride: int = 2) -> tf.Tensor:
    return tf.nn.avg_pool2d(values, 2, stride, "SAME")
