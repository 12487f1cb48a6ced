"""LeNet, with ReLU and max pooling."""

import tensorflow as tf

from tpugan.config import Size, Width
from tpugan.data.spec import DataSpec
from tpugan.networks.architecture import Architecture, halved

layers = tf.keras.layers

_WINDOW = 5


class LeNet(Architecture):
    """Two 5x5 convolutions of `width` and 2 * `width` channels, each max-pooled, then `features` dense units.

    After LeCun et al., 1998, "Gradient-based learning applied to document recognition".
    """

    width: Width[int] = 16
    features: Size[int] = 128

    def __call__(self, data: DataSpec) -> tf.keras.layers.Layer:
        # The second convolution is padded only where the picture is too small for it.
        has_room = halved(min(self.picture_shape(data)[:2]), 1) > _WINDOW
        stack = []
        for filters, padding in ((self.width, "same"), (2 * self.width, "valid" if has_room else "same")):
            # ReLU commutes with max pooling, and costs a quarter as much after it.
            stack += [layers.Conv2D(filters, _WINDOW, padding=padding), layers.MaxPool2D(padding="same")]
            stack.append(layers.ReLU())
        return tf.keras.Sequential([*stack, layers.Flatten(), layers.Dense(self.features, "relu")])
