"""A module that `blender.py` and `tokenizer.py` import. Its networks rely on their classes' defaults."""

import tensorflow as tf

from tpugan.networks import PatchDiscriminator, ResidualTranslator, SNGANDiscriminator, UNet

PATCHES = PatchDiscriminator(2, 1)


class Blend(tf.keras.layers.Layer):
    """The mean of two networks' outputs."""

    def __init__(self, first, second):
        super().__init__()
        self.first, self.second = first, second

    def call(self, inputs, training=None):
        return (self.first(inputs, training=training) + self.second(inputs, training=training)) / 2


def retoucher(data):
    return Blend(UNet(2, 1)(data), ResidualTranslator(2, 1, blocks=0)(data))


def critic(data):
    return SNGANDiscriminator(4)(data)
