"""A GAN whose networks are methods, made of Keras's layers and tpugan's."""

import tensorflow as tf

import tpugan
from tpugan.layers import BatchNorm, Dropout
from tpugan.optimizers import SGD

layers = tf.keras.layers


class Sketcher(tpugan.GAN):
    latent_size = 3

    def generator(self, data):
        height, width, channels = data.image_shape
        stack = [
            layers.Dense(height * width // 2, use_bias=False),
            layers.Reshape((height // 2, width // 2, 2)),
        ]
        stack += [BatchNorm(), layers.Conv2DTranspose(channels, 4, 2, "same", activation="tanh")]
        return tf.keras.Sequential(stack)

    def discriminator(self, data):
        convolution = layers.Conv2D(2, 4, 2, "same", activation="tanh")
        return tf.keras.Sequential([convolution, Dropout(0.2), layers.Flatten(), layers.Dense(1)])


model = Sketcher(generator_optimizer=SGD(0.05), discriminator_optimizer=SGD(0.05))
experiment = tpugan.Experiment(
    model, tpugan.Data("toy_faces:60", size=(8, 8)), batch_size=8, validation_scores=False
)
