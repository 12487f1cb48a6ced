"""Encoders, decoders and a translator with residual blocks at their coarsest level."""

import dataclasses
import math

import tensorflow as tf

from tpugan.config import Depth, NonNegative, Width
from tpugan.data.spec import DataSpec
from tpugan.layers.base import Composite, Stack
from tpugan.layers.paths import Layer
from tpugan.layers.picture_conv import ToPicture
from tpugan.networks.architecture import Architecture, channel_widths, crop_to, halved, last_activation
from tpugan.networks.reference_stages import as_reference, padded_conv_norm
from tpugan.networks.stages import Norm, Residual, conv_norm, upsample_conv

layers = tf.keras.layers


class _Residual(Architecture):
    width: Width[int] = 32
    depth: Depth[int] = 2
    blocks: NonNegative[int] = 1

    def validate(self) -> None:
        super().validate()
        self.require("blocks", (self.blocks or 0) <= 256, "256 at most")

    def _widths(self) -> list[int]:
        return channel_widths(self.width, self.depth)

    def _blocks(self) -> list[Layer]:
        return [_residual_block(self._widths()[-1]) for _ in range(self.blocks)]


class ResidualEncoder(_Residual):
    """4x4 stride-2 convolutions, `blocks` residual blocks, and a 1x1 convolution to a grid of `code_channels`.

    After van den Oord et al., 2017, arXiv:1711.00937.
    width: the channels of the first of `depth` levels, doubling at each later one up to 8 times that.
    """

    code_channels: Width[int] = 16

    def __call__(self, data: DataSpec) -> Layer:
        self.picture_shape(data)
        stack = [layers.Conv2D(filters, 4, 2, "same", activation="relu") for filters in self._widths()]
        return Stack([*stack, *self._blocks(), layers.Conv2D(self.code_channels, 1)])


class ResidualDecoder(_Residual):
    """Mirrors `ResidualEncoder`: a 3x3 convolution, residual blocks, 4x4 transposed convolutions and a sigmoid."""

    def __call__(self, data: DataSpec) -> Layer:
        height, width, channels = self.picture_shape(data)
        *finer, coarsest = self._widths()
        stack = [
            *self._entry(halved(height, self.depth), halved(width, self.depth), coarsest),
            *self._blocks(),
        ]
        stack += [*self._levels(finer[::-1], channels), *crop_to(height, width, self.depth)]
        # In bfloat16 a sigmoid soon rounds to exactly 1, where cross-entropy has no gradient.
        return Stack([*stack, layers.Activation(last_activation("sigmoid", data), dtype="float32")])

    def _entry(self, height: int, width: int, filters: int) -> list[Layer]:
        return [layers.Conv2D(filters, 3, 1, "same")]

    def _levels(self, widths: list[int], channels: int) -> list[Layer]:
        doublings = [layers.Conv2DTranspose(filters, 4, 2, "same", activation="relu") for filters in widths]
        return [layers.ReLU(), *doublings, ToPicture(channels)]


class VectorDecoder(ResidualDecoder):
    """A `ResidualDecoder` for a code that is a vector: it starts with a dense layer."""

    def _entry(self, height: int, width: int, filters: int) -> list[Layer]:
        grid = (height, width, filters)
        return [layers.Dense(math.prod(grid)), layers.Reshape(grid)]


class UpsamplingDecoder(ResidualDecoder):
    """A `ResidualDecoder` with nearest upsampling and 3x3 convolutions in place of transposed ones, whose checker
    pattern a perceptual loss leaves in. It also has a level of `width` / 2 channels at full size.
    """

    def _levels(self, widths: list[int], channels: int) -> list[Layer]:
        doublings = [Upsampling(filters) for filters in (*widths, math.ceil(self.width / 2))]
        return [layers.LeakyReLU(0.2), *doublings, layers.Dense(channels)]


class Upsampling(Composite):
    def __init__(self, filters: int) -> None:
        super().__init__()
        self.convolution = layers.Conv2D(filters, 3, 1, "same", kernel_initializer="he_uniform")

    def call(self, values: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        return tf.nn.leaky_relu(upsample_conv(self.convolution, values, training))


class ResidualTranslator(_Residual):
    """CycleGAN's generator: a 7x7 convolution, 3x3 ones down, `blocks` residual blocks, the same up, and tanh.

    Zhu et al., 2017, arXiv:1703.10593. As in junyanz/pytorch-CycleGAN-and-pix2pix, convolutions of stride 1 pad by
    reflection, the others pad both ends alike, and kernels start with a deviation of 0.02.
    width: the channels at full size, doubling at each of `depth` halvings up to 16 times that.
    blocks: by default the paper's, which is 9 from 256x256 and 6 below that.
    reference: off, all padding is "same" with zeros, kernels start at Glorot's scale, and instance norm learns a
        scale and an offset.
    """

    width: int = 64
    blocks: int | None = None  # type: ignore[assignment]
    norm: Norm = "instance"
    reference: bool = dataclasses.field(default=True, kw_only=True)

    def __call__(self, data: DataSpec) -> Layer:
        height, width, channels = self.picture_shape(data)
        widths = self._widths()
        stack = self._stage(self.width, 7, 1)
        for filters in widths:
            stack += self._stage(2 * filters, 3, 2)
        inner = 2 * widths[-1]
        published_blocks = 9 if min(height, width) >= 256 else 6
        for _ in range(published_blocks if self.blocks is None else self.blocks):
            stack.append(Residual([*self._stage(inner, 3, 1), *self._conv_norm(inner, 3, 1, self.norm)]))
        for filters in widths[::-1]:
            stack += self._stage(filters, 3, 2, transposed=True)
        last = last_activation("tanh", data)
        if self.reference:
            stack += [*self._conv_norm(channels, 7, 1, "none"), layers.Activation(last)]
        else:
            stack.append(layers.Conv2D(channels, 7, 1, "same", activation=last))
        network = Stack(stack + crop_to(height, width, self.depth))
        return as_reference(network) if self.reference else network

    def _stage(self, filters: int, size: int, stride: int, transposed: bool = False) -> list[Layer]:
        return [*self._conv_norm(filters, size, stride, self.norm, transposed), layers.ReLU()]

    def _conv_norm(
        self, filters: int, size: int, stride: int, norm: Norm, transposed: bool = False
    ) -> list[Layer]:
        if self.reference:
            return padded_conv_norm(filters, size, stride, norm, transposed, reflect=stride == 1)
        return conv_norm(filters, size, stride, norm, transposed)


def _residual_block(filters: int) -> Residual:
    convolution = layers.Conv2D(filters, 3, 1, "same", activation="relu")
    return Residual([layers.ReLU(), convolution, layers.Conv2D(filters, 1)])
