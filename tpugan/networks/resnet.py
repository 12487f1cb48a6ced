"""The residual blocks and the generator that SNGAN and BigGAN share."""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tpugan.data.spec import DataSpec
from tpugan.errors import UserError
from tpugan.layers import BatchNorm, ConditionalBatchNorm, SelfAttention, SpectralConv2D, SpectralDense
from tpugan.layers.base import Composite, Stack
from tpugan.layers.conditioning import one_hot
from tpugan.networks.architecture import crop_to, halved, last_activation
from tpugan.networks.stages import average_pool, conv_pool, upsample, upsample_conv

layers = tf.keras.layers


class UpBlock(Composite):
    """Norm, ReLU, upsample, 3x3, norm, ReLU, 3x3, plus a 1x1 shortcut. No biases: a later norm would cancel them."""

    def __init__(self, filters: int, spectral: bool, conditional: bool) -> None:
        super().__init__()
        self.conditional = conditional
        self.norms = [ConditionalBatchNorm(spectral) if conditional else BatchNorm() for _ in range(2)]
        self.first, self.second, self.shortcut = (_convolution(filters, size, spectral) for size in (3, 3, 1))

    def call(self, inputs: Sequence[tf.Tensor], training: bool | None = None) -> tf.Tensor:
        def activated(index: int, x: tf.Tensor) -> tf.Tensor:
            return tf.nn.relu(self.norms[index]([x, inputs[1]] if self.conditional else x, training=training))

        branch = upsample_conv(self.first, activated(0, inputs[0]), training)
        branch = self.second(activated(1, branch), training=training)
        return branch + upsample(self.shortcut(inputs[0], training=training))


class DownBlock(Composite):
    """ReLU, 3x3, ReLU, 3x3, plus a shortcut, with spectral norm. The first block skips the first ReLU."""

    def __init__(self, channels: int, filters: int, halve: bool, takes_picture: bool) -> None:
        super().__init__()
        self.halve, self.takes_picture = halve, takes_picture
        self.first, self.second = SpectralConv2D(filters, 3), SpectralConv2D(filters, 3)
        self.shortcut = SpectralConv2D(filters, 1) if halve or channels != filters else None

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        branch = self.first(inputs if self.takes_picture else tf.nn.relu(inputs), training=training)
        if self.halve:
            inputs, branch = average_pool(inputs), conv_pool(self.second, tf.nn.relu(branch), training)
        else:
            branch = self.second(tf.nn.relu(branch), training=training)
        return branch + (inputs if self.shortcut is None else self.shortcut(inputs, training=training))


class _SumPool(Composite):
    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.nn.relu(inputs), [1, 2])


def resnet_discriminator(
    channels: int, widths: Sequence[int], halvings: int, attend_after: int | None
) -> Stack:
    """A block for each width, of which the first `halvings` halve the picture; then a sum and a dense layer."""
    stack: list[tf.keras.layers.Layer] = []
    for index, (before, filters) in enumerate(zip([channels, *widths], widths, strict=False)):
        stack.append(DownBlock(before, filters, halve=index < halvings, takes_picture=index == 0))
        stack += [SelfAttention()] if index == attend_after else []
    return Stack([*stack, _SumPool(), SpectralDense(1)])


class ResNetGenerator(Composite):
    """`widths` are the starting grid's channels and then each block's. For data with classes it takes a dict.

    `big` makes it BigGAN's, with spectral norm, one label embedding for all blocks, and a slice of the latent
    vector for each.
    """

    def __init__(
        self, shape: Sequence[int], widths: Sequence[int], data: DataSpec, big: bool, attend_after: int | None
    ) -> None:
        super().__init__()
        (height, width, channels), classes = shape, data.class_count
        depth = len(widths) - 1
        self.classes, self.big, self.attend_after = classes, big, attend_after
        self.grid = (halved(height, depth), halved(width, depth), widths[0])
        # It takes one-hot labels, since a matmul is faster than a lookup on a TPU.
        self.embedding = layers.Dense(128, use_bias=False) if big and classes else None
        self.start = (SpectralDense if big else layers.Dense)(math.prod(self.grid))
        self.blocks = [UpBlock(filters, big, conditional=big or classes > 0) for filters in widths[1:]]
        self.attention = None if attend_after is None else SelfAttention()
        last = [BatchNorm(), layers.ReLU(), _convolution(channels, 3, big, use_bias=True)]
        last.append(layers.Activation(last_activation("tanh", data)))
        self.finish = Stack([*last, *crop_to(height, width, depth)])

    def call(self, inputs: Any, training: bool | None = None) -> tf.Tensor:
        latent, labels = inputs, []
        if self.classes:
            latent = inputs["latent"]
            condition = one_hot(inputs["label"], self.classes, self.compute_dtype)
            labels = [condition if self.embedding is None else self.embedding(condition)]
        conditions = [labels] * len(self.blocks)
        if self.big:
            latent, *slices = _split_latent(latent, len(self.blocks) + 1)
            conditions = [[tf.concat([part, *labels], 1)] for part in slices]
        values = tf.reshape(self.start(latent, training=training), [-1, *self.grid])
        for index, (block, condition) in enumerate(zip(self.blocks, conditions, strict=True)):
            values = block([values, *condition], training=training)
            if self.attention is not None and index == self.attend_after:
                values = self.attention(values, training=training)
        return self.finish(values, training=training)


def _split_latent(latent: tf.Tensor, count: int) -> list[tf.Tensor]:
    size = latent.shape[1]
    if size < count:
        raise UserError(
            f"BigGANGenerator cuts the latent vector in {count}, so latent_size cannot be {size}."
        )
    return tf.split(latent, [(size + index) // count for index in reversed(range(count))], 1)


def _convolution(filters: int, size: int, spectral: bool, use_bias: bool = False) -> tf.keras.layers.Layer:
    if spectral:
        return SpectralConv2D(filters, size, use_bias=use_bias)
    return layers.Conv2D(filters, size, padding="same", use_bias=use_bias)
