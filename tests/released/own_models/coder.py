"""A model that is no `Autoencoder`, but has `latent_size`, `generate`, `encode` and `decode`."""

import math

import tensorflow as tf

import tpugan
from tpugan import tpu_random
from tpugan.losses import mean_per_example
from tpugan.optimizers import SGD

layers = tf.keras.layers


class Coder(tpugan.Model):
    latent_size: int = 3

    shown = ("image", "reconstruction")

    def make_networks(self, data):
        decoder = [layers.Dense(math.prod(data.image_shape), "sigmoid"), layers.Reshape(data.image_shape)]
        return {
            "down": tf.keras.Sequential([layers.Flatten(), layers.Dense(self.latent_size)]),
            "up": tf.keras.Sequential(decoder),
        }

    def objectives(self):
        return {"coding": tpugan.Objective(("down", "up"), SGD(0.5))}

    def encode(self, networks, images):
        return networks.down(images)

    def decode(self, networks, code):
        return networks.up(code)

    def generate(self, networks, batch):
        latent = (
            batch["latent"] if "latent" in batch else tpu_random.normal([None, self.latent_size], "latent")
        )
        return {"generated_data": self.decode(networks, latent)}

    def losses(self, networks, batch, objectives):
        error = self.decode(networks, self.encode(networks, batch["image"])) - batch["image"]
        return {"coding_loss": mean_per_example(tf.square(error))}

    def predict(self, networks, batch):
        return {"reconstruction": self.decode(networks, self.encode(networks, batch["image"]))}


experiment = tpugan.Experiment(Coder(), tpugan.Data("toy_faces:60", size=(8, 8)), batch_size=8)
