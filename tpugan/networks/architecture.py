"""The base class of the architectures, and their size arithmetic."""

import math
from collections.abc import Callable
from typing import Literal

import tensorflow as tf

from tpugan.config import Config, Depth, Width
from tpugan.data.spec import DataSpec
from tpugan.errors import UserError


class Architecture(Config):
    """The base class: declare settings as annotated attributes, and build a new Keras layer in `__call__(data)`."""

    def __call__(self, data: DataSpec) -> tf.keras.layers.Layer:
        raise NotImplementedError

    def picture_shape(self, data: DataSpec) -> tuple[int, int, int]:
        if len(data.image_shape) != 3:
            raise UserError(
                f"{type(self).__name__} needs pictures, but the data's examples have shape {data.image_shape}."
            )
        height, width, channels = data.image_shape
        return height, width, channels


class _MultiScale(Architecture):
    """A network that resamples between a small grid and the picture."""

    width: Width[int] = 64
    depth: Depth[int | None] = None

    def doublings(self, data: DataSpec) -> int:
        """`depth`, or by default the number of halvings that bring the shorter side down to between 4 and 7."""
        return self.depth or max(1, int(math.log2(min(self.picture_shape(data)[:2]) / 4)))

    def tapered(self, data: DataSpec, full_levels: int) -> list[int]:
        """The channels of each level, from the coarsest: `width` for `full_levels` of them, then halving."""
        levels = range(self.doublings(data) + 1)
        return [max(self.width >> max(level + 1 - full_levels, 0), 1) for level in levels]

    def level_widths(self, data: DataSpec) -> list[int]:
        return channel_widths(self.width, self.doublings(data))


# Each graph builds its own networks, so a model holds a factory and never the layer itself.
NetworkMaker = Architecture | Callable[[DataSpec], tf.keras.layers.Layer]


def last_activation(usual: Literal["sigmoid", "tanh"], data: DataSpec) -> str:
    """A network's `usual` one, or a linear one if the data has values which that cannot reach."""
    low, high = data.bounds or (0, 1)
    reaches = low >= (0 if usual == "sigmoid" else -1) and high <= 1
    return usual if reaches else "linear"


def channel_widths(width: int, depth: int) -> list[int]:
    """The channels of `depth` levels, from the finest: `width`, doubling at each level up to 8 times that."""
    return [width * min(2**level, 8) for level in range(depth)]


def halved(size: int, times: int) -> int:
    """A size after `times` stride-2 convolutions with same padding."""
    return -(-size // 2**times)


def crop_to(height: int, width: int, doublings: int) -> list[tf.keras.layers.Layer]:
    """A layer that crops an upsampled picture to size, or none if both sides are multiples of 2 ** doublings."""
    surplus = [halved(size, doublings) * 2**doublings - size for size in (height, width)]
    margins = tuple((extra // 2, extra - extra // 2) for extra in surplus)
    return [tf.keras.layers.Cropping2D(margins)] if any(surplus) else []
