"""A GAN that builds published networks inside its methods and in a module, and leaves `reference` unsaid."""

import blends
import tensorflow as tf

import tpugan
from tpugan.networks import R3GANGenerator, SNGANGenerator
from tpugan.optimizers import SGD
from tpugan.penalties import DRAGAN, LeCam


class Blender(tpugan.GAN):
    latent_size = 4
    penalties = (LeCam(0.05, decay=0.5),)

    def generator(self, data):
        draft = blends.Blend(R3GANGenerator(2, blocks=1, group_size=2)(data), SNGANGenerator(3)(data))
        return tf.keras.Sequential([draft, blends.retoucher(data)])

    def discriminator(self, data):
        return blends.critic(data)


model = Blender(
    penalties=(*Blender.penalties, DRAGAN(1.0)),
    generator_optimizer=SGD(0.05, clip_norm=1.0),
    discriminator_optimizer=SGD(0.05, clip_norm=1.0),
    joint=True,
)
experiment = tpugan.Experiment(
    model, tpugan.Data("toy_faces:60", size=(8, 8)), batch_size=8, validation_scores=False
)
