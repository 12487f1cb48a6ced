"""VGG-16's convolutions (Simonyan and Zisserman, 2014, arXiv:1409.1556), under timm's and torchvision's names."""

from collections.abc import Iterator
from typing import Final

import tensorflow as tf

from tpugan.pretrained.weights import Arrays, Constants

NAME: Final = "vgg16"
PREFIX = "features."
CHANNELS = (64, 128, 256, 512, 512)
# Where each stage's convolutions are in the published list of layers.
_STAGES = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))


def map_shapes(height: int, width: int) -> list[tuple[int, int, int]]:
    return [(height >> i, width >> i, channels) for i, channels in enumerate(CHANNELS)]


class VGG:
    def __init__(self, arrays: Arrays) -> None:
        self._constants = Constants(
            {name: x.transpose(2, 3, 1, 0) if x.ndim == 4 else x for name, x in arrays.items()}
        )

    def maps(self, pictures: tf.Tensor) -> Iterator[tf.Tensor]:
        """The last ReLU of each of the five stages, computed when it is asked for."""
        values = pictures
        for stage, layers in enumerate(_STAGES):
            if stage:
                values = tf.nn.max_pool2d(values, 2, 2, "VALID")
            for layer in layers:
                kernel, bias = (
                    self._constants(f"{PREFIX}{layer}.{part}", values.dtype) for part in ("weight", "bias")
                )
                values = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(values, kernel, 1, "SAME"), bias))
            yield values
