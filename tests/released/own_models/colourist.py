"""A GAN that overrides `predict_fields` and `shown` to translate, with a penalty of its own."""

import tensorflow as tf

import tpugan
from tpugan.losses import mean_per_example
from tpugan.networks import SpectralDiscriminator
from tpugan.optimizers import SGD
from tpugan.penalties import Penalty


class Drift(Penalty):
    gradient_at = "real"

    def from_verdicts(self, discriminate, real, generated, state):
        return real.squared_gradient_norm + mean_per_example(tf.square(real.scores - generated.scores))


class Colourist(tpugan.GAN):
    predict_fields = ("image",)
    shown = ("image", "generated_data")

    def generator_inputs(self, batch):
        return tf.reduce_mean(batch["image"], -1, keepdims=True)

    def discriminate(self, networks, data, generator_inputs):
        return networks.discriminator(data - generator_inputs)


model = Colourist(
    generator=lambda data: tf.keras.layers.Conv2D(data.image_shape[-1], 3, padding="same", activation="tanh"),
    discriminator=SpectralDiscriminator(2, noise=0.2),
    penalties=[Drift(0.5)],
    generator_optimizer=SGD(0.05),
    discriminator_optimizer=SGD(0.05),
    joint=True,
)
experiment = tpugan.Experiment(
    model, tpugan.Data("toy_faces:60", size=(8, 8)), batch_size=8, validation_scores=False
)
