"""Radford, Metz and Chintala's DCGAN, for pictures of any size."""

import math

import tensorflow as tf

from tpugan.data.spec import DataSpec
from tpugan.layers import BatchNorm, Dropout, GaussianNoise, MinibatchDeviation
from tpugan.layers.picture_conv import FromPicture, ToPicture
from tpugan.networks.architecture import Architecture, crop_to, halved

layers = tf.keras.layers


class _DCGAN(Architecture):
    """`width` channels at the finest level, doubling at each of `depth` levels up to 8 times that.

    By default the depth is what brings the shorter side down to between 4 and 7.
    """

    width: int = 64
    depth: int | None = None

    def validate(self) -> None:
        self.require_positive("width", "depth")

    def level_widths(self, data: DataSpec) -> list[int]:
        depth = self.depth or max(1, int(math.log2(min(self.picture_shape(data)[:2]) / 4)))
        return [self.width * min(2**level, 8) for level in range(depth)]


class DCGANGenerator(_DCGAN):
    """A dense layer, then 4x4 stride-2 transposed convolutions, with batch norm and ReLU; tanh at the end."""

    def __call__(self, data: DataSpec) -> tf.keras.layers.Layer:
        height, width, channels = self.picture_shape(data)
        widths = self.level_widths(data)[::-1]
        start = (halved(height, len(widths)), halved(width, len(widths)), widths[0])
        # A bias before batch norm has no gradient but rounding noise, which Adam would amplify.
        stack = [layers.Dense(math.prod(start), use_bias=False), layers.Reshape(start)]
        stack += [BatchNorm(), layers.ReLU()]
        for filters in widths[1:]:
            stack += [
                layers.Conv2DTranspose(filters, 4, 2, "same", use_bias=False),
                BatchNorm(),
                layers.ReLU(),
            ]
        stack += [ToPicture(channels), layers.Activation("tanh")]
        return tf.keras.Sequential(stack + crop_to(height, width, len(widths)))


class DCGANDiscriminator(_DCGAN):
    """4x4 stride-2 convolutions with leaky ReLU, then a dense layer to one logit."""

    dropout: float = 0.0

    def __call__(self, data: DataSpec) -> tf.keras.layers.Layer:
        return tf.keras.Sequential([*self._features(data), layers.Dense(1)])

    def _features(self, data: DataSpec) -> list[tf.keras.layers.Layer]:
        stack: list[tf.keras.layers.Layer] = []
        for filters in self.level_widths(data):
            stack += [
                layers.Conv2D(filters, 4, 2, "same") if stack else FromPicture(filters),
                layers.LeakyReLU(0.2),
            ]
            stack += [Dropout(self.dropout)] if self.dropout else []
        return [*stack, layers.Flatten()]


class DeviationDiscriminator(DCGANDiscriminator):
    """DCGAN's, then a dense layer of `hidden` units, whose deviation across the batch the logit also sees.

    The dense layer sharpens the samples, but without the deviation the generator drops whole classes.
    `noise` is the deviation of noise added to the input.
    """

    noise: float = 0.0
    minibatch_deviation: bool = True
    hidden: int = 128

    def validate(self) -> None:
        super().validate()
        self.require_positive("hidden")

    def _features(self, data: DataSpec) -> list[tf.keras.layers.Layer]:
        stack = [GaussianNoise(self.noise)] if self.noise else []
        stack += [*super()._features(data), layers.Dense(self.hidden), layers.LeakyReLU(0.2)]
        return [*stack, MinibatchDeviation()] if self.minibatch_deviation else stack
