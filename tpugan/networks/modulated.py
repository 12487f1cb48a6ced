"""A light generator that learns photographs quickly."""

import math

import tensorflow as tf

from tpugan.config import Width
from tpugan.data.spec import DataSpec
from tpugan.layers import BatchNorm
from tpugan.layers.base import Composite, Stack
from tpugan.networks.architecture import _MultiScale, crop_to, halved
from tpugan.networks.stages import upsample_conv

layers = tf.keras.layers

_STYLE_SIZE = 128
_LEAST_CHANNELS = 16


class ModulatedGenerator(_MultiScale):
    """Nearest upsampling and 3x3 convolutions, with batch norm whose scale and offset come from the latent.

    That is self-modulation (Chen et al., 2018, arXiv:1810.01365), which lets the latent set a whole picture's colours
    from the first steps. Unlike a transposed convolution, the upsampling leaves flat areas flat, with no checker
    pattern. The output has no tanh, which saturates at high learning rates.
    width: the channels of the coarsest level, halving at each finer one down to 16.
    depth: the number of upsamplings. By default the coarsest level has a shorter side of 4 to 7.
    """

    width: Width[int] = 256

    def __call__(self, data: DataSpec) -> tf.keras.layers.Layer:
        height, width, channels = self.picture_shape(data)
        widths = [max(count, min(self.width, _LEAST_CHANNELS)) for count in self.tapered(data, 1)]
        doublings = len(widths) - 1
        grid = (halved(height, doublings), halved(width, doublings))
        return Stack([ModulatedLevels(grid, widths, channels), *crop_to(height, width, doublings)])

    def layer_count(self, data: DataSpec) -> int:
        """How many places read the latent: the first grid, and then each level."""
        return self.doublings(data) + 2


class ModulatedLevels(Composite):
    """It takes a latent, or [N, places, size] with one for each place that reads it."""

    def __init__(self, grid: tuple[int, int], widths: list[int], channels: int) -> None:
        super().__init__()
        self.start_shape = (*grid, widths[0])
        self.mapping = layers.Dense(_STYLE_SIZE)
        self.start = layers.Dense(math.prod(self.start_shape), use_bias=False)
        self.convolutions = [layers.Conv2D(count, 3, padding="same", use_bias=False) for count in widths[1:]]
        self.norms = [BatchNorm(affine=False) for _ in widths[:-1]]  # The finest level is too costly.
        self.modulations = [_small_dense(2 * count, 0.03) for count in widths]
        self.to_picture = _small_dense(channels, 0.1)

    def call(self, latent: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        if latent.shape.rank == 3:
            latent, *own = tf.unstack(latent, axis=1)
            styles = list(map(self._style, own))
        else:
            styles = [self._style(latent)] * len(self.modulations)
        values = tf.reshape(self.start(latent), [-1, *self.start_shape])
        for level, (modulation, style) in enumerate(zip(self.modulations, styles, strict=True)):
            if level:
                values = upsample_conv(self.convolutions[level - 1], values, training)
            if level < len(self.norms):
                values = self.norms[level](values, training=training)
            scale, offset = tf.split(modulation(style)[:, None, None], 2, -1)
            values = tf.nn.leaky_relu(values * (1 + scale) + offset)
        pixels = self.to_picture(tf.reshape(values, [-1, values.shape[-1]]))
        return tf.reshape(pixels, [-1, *values.shape[1:3], pixels.shape[-1]])

    def _style(self, latent: tf.Tensor) -> tf.Tensor:
        return 2 * tf.nn.leaky_relu(self.mapping(latent))


def _small_dense(units: int, deviation: float) -> tf.keras.layers.Layer:
    return layers.Dense(units, kernel_initializer=tf.keras.initializers.RandomNormal(stddev=deviation))
