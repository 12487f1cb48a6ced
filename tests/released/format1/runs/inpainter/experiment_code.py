"""A model that reads a picture and shows a prediction under a name of its own."""

import tensorflow as tf

import tpugan
from tpugan import tpu_random
from tpugan.losses import mean_per_example
from tpugan.optimizers import SGD, Optimizer

layers = tf.keras.layers


class Inpainter(tpugan.Model):
    hidden: int = 4
    optimizer: Optimizer = SGD(0.5)

    shown = ("image", "filled")

    def make_networks(self, data):
        height, width, channels = data.image_shape
        stack = [layers.Flatten(), layers.Dense(self.hidden, "tanh")]
        stack += [layers.Dense(height // 2 * width * channels, "sigmoid")]
        return {"painter": tf.keras.Sequential([*stack, layers.Reshape((-1, width, channels))])}

    def objectives(self):
        return {"painting": tpugan.Objective(("painter",), self.optimizer)}

    def losses(self, networks, batch, objectives):
        top, bottom = tf.split(batch["image"], 2, axis=1)
        guess = networks.painter(top + tpu_random.normal(top.shape, "grain", stddev=0.5))
        return {"painting_loss": mean_per_example(tf.square(guess - bottom)), "guess": tpugan.Images(guess)}

    def predict(self, networks, batch):
        top, _ = tf.split(batch["image"], 2, axis=1)
        return {"filled": tf.concat([top, networks.painter(top)], axis=1)}


experiment = tpugan.Experiment(
    Inpainter(),
    tpugan.Data("toy_faces:60", size=(8, 8)),
    batch_size=8,
    metric_fn=lambda tensors: {"doubled": 2 * tensors["painting_loss"]},
)
