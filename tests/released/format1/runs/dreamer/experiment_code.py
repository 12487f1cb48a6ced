"""A model that samples from noise, and says so only by `predict_fields` and `shown`."""

import math

import tensorflow as tf

import tpugan
from tpugan import tpu_random
from tpugan.losses import mean_per_example
from tpugan.optimizers import Optimizer

layers = tf.keras.layers


class Trailing(Optimizer):
    def slot_names(self):
        return ("previous",)

    def update(self, variable, gradient, slots, rate, count):
        variable.assign_sub(rate * (gradient + slots["previous"]))
        slots["previous"].assign(gradient)


class Dreamer(tpugan.Model):
    pixel_range = (-1.0, 1.0)
    predict_fields = ()
    shown = ("negative", "dream")

    def make_networks(self, data):
        stack = [layers.Dense(math.prod(data.image_shape), "tanh"), layers.Reshape(data.image_shape)]
        return {"painter": tf.keras.Sequential(stack)}

    def objectives(self):
        return {"likeness": tpugan.Objective(("painter",), Trailing(0.5))}

    def losses(self, networks, batch, objectives):
        return {
            "likeness_loss": mean_per_example(
                tf.square(self.predict(networks, batch)["dream"] - batch["image"])
            )
        }

    def predict(self, networks, batch):
        dream = networks.painter(tpu_random.uniform([None, 3], "idea", -2.0, 2.0))
        return {"dream": dream, "negative": -dream}


experiment = tpugan.Experiment(
    Dreamer(), tpugan.Data("toy_faces:60", size=(8, 8)), batch_size=8, validation_scores=False
)
