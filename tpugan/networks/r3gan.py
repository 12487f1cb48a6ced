"""R3GAN, for pictures of any size."""

import dataclasses
import functools
import itertools
import math

import tensorflow as tf

from tpugan.config import Count, Width
from tpugan.data.spec import DataSpec
from tpugan.layers import resampling
from tpugan.layers.base import Composite, Stack, float32_weight
from tpugan.networks.architecture import _MultiScale, crop_to, halved
from tpugan.networks.heads import EmbeddingStack, linear
from tpugan.networks.stages import average_pool, upsample

layers = tf.keras.layers

_normal = functools.partial(tf.keras.initializers.RandomNormal, 0.0)
_lecun_normal = functools.partial(tf.keras.initializers.VarianceScaling, distribution="untruncated_normal")

_SLOPE = 0.2
# The reference's setting is [1, 2, 1], which it convolves with [1, 1].
_TAPS = (1, 3, 3, 1)
# The side of a TPU's matrix unit. A convolution with fewer channels costs no less.
_BUNDLE = 128


class _R3GAN(_MultiScale):
    width: int = 768
    blocks: Count[int] = 2
    group_size: Width[int] = 16
    reference: bool = dataclasses.field(default=True, kw_only=True)

    def level(self, width: int, levels: int) -> list[tf.keras.layers.Layer]:
        # Fixup initialisation: branches start smaller in a deeper network, and their last kernel starts at zero.
        gain = math.sqrt(2 / (1 + _SLOPE**2)) * (self.blocks * levels) ** -0.25
        return [_Bottleneck(width, math.gcd(self.group_size, 2 * width), gain) for _ in range(self.blocks)]

    def _resample(self, up: bool) -> tf.keras.layers.Layer:
        return _Resample(up) if self.reference else _BoxResample(up)

    def _stack(self, members: list[tf.keras.layers.Layer]) -> Stack:
        return EmbeddingStack(members) if self.reference else Stack(members)


class R3GANGenerator(_R3GAN):
    """A learned grid scaled by the latent, then inverted bottlenecks with no normalisation; a linear output.

    Huang et al., 2024, arXiv:2501.05441. As in brownvc/R3GAN, it resamples with the filter [1, 3, 3, 1] and zeros
    beyond the edges, and embeds any label. `depth` is as in `DCGANGenerator`.
    width: the channels up to 32x32, halving at each level beyond.
    blocks: the bottlenecks of each level. Each widens twofold for a 3x3 convolution on groups of `group_size` channels.
    reference: off, the filter is [1, 2, 1], and the label is one-hot.
    """

    def __call__(self, data: DataSpec) -> tf.keras.layers.Layer:
        height, width, channels = self.picture_shape(data)
        widths, depth = self.tapered(data, 4), self.doublings(data)
        grid = (halved(height, depth), halved(width, depth), widths[0])
        stack = [linear(widths[0]), _Basis(grid, spread=True), *self.level(widths[0], len(widths))]
        for before, after in itertools.pairwise(widths):
            stack += [_pointwise(after)] if after != before else []
            stack += [self._resample(up=True), *self.level(after, len(widths))]
        return self._stack([*stack, _pointwise(channels), *crop_to(height, width, depth)])


class R3GANDiscriminator(_R3GAN):
    """Mirrors `R3GANGenerator`, with the same settings (Huang et al., 2024, arXiv:2501.05441).

    The score of features h and a label y is W h . embedding(y). With `reference` off, it is a projection
    discriminator's w . h + h . embedding(y).
    """

    def __call__(self, data: DataSpec) -> tf.keras.layers.Layer:
        height, width, _ = self.picture_shape(data)
        widths, depth = self.tapered(data, 4)[::-1], self.doublings(data)
        stack = [_pointwise(widths[0]), *self.level(widths[0], len(widths))]
        for before, after in itertools.pairwise(widths):
            stack += [self._resample(up=False)] + ([_pointwise(after)] if after != before else [])
            stack += self.level(after, len(widths))
        grid = (halved(height, depth), halved(width, depth), widths[-1])
        return self._stack([*stack, _Basis(grid, spread=False), linear(1)])


class GroupedConv(Composite):
    """A 3x3 convolution within groups of channels, with a bias.

    Groups are bundled into ordinary convolutions with block-diagonal kernels: TensorFlow's own grouped
    convolution lacks gradients on a CPU.
    """

    def __init__(self, channels: int, group_size: int, gain: float) -> None:
        super().__init__()
        self.kernel_initializer = _normal(gain / math.sqrt(9 * group_size))
        self.kernel = float32_weight(self, "kernel", (3, 3, group_size, channels), self.kernel_initializer)
        self.bias = float32_weight(self, "bias", (channels,), "zeros")

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        size, channels = self.kernel.shape[2:]
        groups = max(n for n in range(1, max(_BUNDLE // size, 1) + 1) if channels % (n * size) == 0)
        bundles = channels // (groups * size)
        group_of = tf.range(groups * size) // size
        same_group = tf.cast(tf.equal(group_of[:, None], group_of), inputs.dtype)
        kernels = tf.split(tf.cast(self.kernel, inputs.dtype), bundles, 3)
        outputs = [
            tf.nn.conv2d(part, tf.concat([kernel] * groups, 2) * same_group, 1, "SAME")
            for part, kernel in zip(tf.split(inputs, bundles, 3), kernels, strict=True)
        ]
        return tf.concat(outputs, 3) + tf.cast(self.bias, inputs.dtype)


class _Bottleneck(Composite):
    def __init__(self, width: int, group_size: int, gain: float) -> None:
        super().__init__()
        self.widen = layers.Conv2D(2 * width, 1, kernel_initializer=_normal(gain / math.sqrt(width)))
        self.mix = GroupedConv(2 * width, group_size, gain)
        self.narrow = layers.Conv2D(width, 1, use_bias=False, kernel_initializer="zeros")

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        wide = tf.nn.leaky_relu(self.widen(inputs), _SLOPE)
        return inputs + self.narrow(tf.nn.leaky_relu(self.mix(wide), _SLOPE))


class _Basis(Composite):
    """A learned grid that expands a vector to a feature map if `spread`, and else reduces a map to a vector."""

    def __init__(self, grid: tuple[int, int, int], spread: bool) -> None:
        super().__init__()
        self.spread = spread
        self.basis_initializer = _normal(1.0 if spread else (grid[0] * grid[1]) ** -0.5)
        self.basis = float32_weight(self, "basis", grid, self.basis_initializer)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        basis = tf.cast(self.basis, inputs.dtype)
        return inputs[:, None, None] * basis if self.spread else tf.reduce_sum(inputs * basis, [1, 2])


class _Resample(Composite):
    def __init__(self, up: bool) -> None:
        super().__init__()
        self.up = up

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        if self.up:
            return resampling.upsample(inputs, _TAPS)
        _, height, width, _ = inputs.shape
        # An odd side rounds up, as in the other networks.
        return resampling.downsample(tf.pad(inputs, [(0, 0), (0, height % 2), (0, width % 2), (0, 0)]), _TAPS)


class _BoxResample(_Resample):
    """Resamples by 2 with the filter [1, 2, 1], computed as two 2x2 box filters."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        if self.up:
            return average_pool(upsample(inputs), stride=1)
        return average_pool(average_pool(inputs, stride=1))


def _pointwise(filters: int) -> tf.keras.layers.Layer:
    return layers.Conv2D(filters, 1, use_bias=False, kernel_initializer=_lecun_normal())
