"""Model directories made without training, and the small models in them."""

import numpy as np
import tensorflow as tf
from PIL import Image
from tiny import FACES, small_autoencoder, small_experiment

import tpugan
from tpugan import tpu_random
from tpugan.data import prepare
from tpugan.experiment import load_recipe
from tpugan.layers import RandomLayer
from tpugan.models.frozen import frozen_settings
from tpugan.run.checkpoints import Checkpoints
from tpugan.run.frozen_runs import opened
from tpugan.run.record import Record
from tpugan.state import STEP, State

layers = tf.keras.layers
PETS = ("cat", "dog", "Guinea pig")


def save_run(folder, model, data=FACES, step=5, **settings):
    """Every network variable is moved from its start, the running statistics and averaged weights too."""
    recipe = load_recipe(small_experiment(model, data=data, seed=7, **settings))
    prepared = prepare(recipe.experiment.data)
    weights = State.initial(recipe.experiment.setup(prepared.spec)).read()
    random = np.random.default_rng(step)
    for name in sorted(weights):
        if weights[name].dtype == np.float32:
            shift = random.uniform(-0.1, 0.1, weights[name].shape).astype(np.float32)
            weights[name] = np.asarray(weights[name] + shift)
    weights[STEP] = np.array(step)
    Record.of(recipe, prepared).write(str(folder), None)
    Checkpoints(str(folder)).write(weights)
    return folder


def recipe_with_its_parts(name, folder):
    """The experiment of a built-in recipe. One that needs a trained autoencoder gets a small one."""
    experiment = load_recipe(name).experiment
    if not frozen_settings(experiment.model):
        return experiment
    run = save_run(folder / "autoencoder", small_autoencoder())
    return opened(experiment.overridden(overrides=[f"model.autoencoder={run}"]))


def some_pixels(count, shape=(8, 8, 3), seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, *shape), np.uint8)


def pets(names=PETS):
    return tpugan.Data.from_arrays(some_pixels(40), np.arange(40) % len(names), class_names=names)


def pairs():
    return tpugan.Data.from_arrays(some_pixels(40), targets=some_pixels(40, seed=1))


def points():
    return tpugan.Data.from_arrays(np.random.default_rng(0).normal(size=(40, 2)) * 10)


def png(path):
    with Image.open(path) as image:
        return np.array(image)


def levels(pictures):
    return np.round(pictures * 255).astype(np.uint8)


def dense_to(shape, activation=None):
    return tf.keras.Sequential(
        [layers.Flatten(), layers.Dense(int(np.prod(shape)), activation=activation), layers.Reshape(shape)]
    )


class DenseGAN(tpugan.GAN):
    """Simple enough to compute by hand."""

    latent_size = 4

    def generator(self, data):
        return dense_to(data.image_shape, "tanh" if len(data.image_shape) == 3 else None)

    def discriminator(self, data):
        return dense_to((1,))


class DenseAutoencoder(tpugan.Autoencoder):
    pixel_range = (-1.0, 1.0)

    def encoder(self, data):
        return dense_to((5,))

    def decoder(self, data):
        return dense_to(data.image_shape)


class OwnNoiseGAN(DenseGAN):
    def generator_inputs(self, batch):
        return tpu_random.uniform([None, self.latent_size], "own")


class Grain(RandomLayer):
    """Noise that stays on outside training, in a layer that needs to know the batch size."""

    def call(self, inputs):
        rows = tf.reshape(inputs, [inputs.shape[0], -1])
        return tf.reshape(rows + tpu_random.normal(rows.shape, self.stream, stddev=0.1), inputs.shape)


class GrainyGAN(DenseGAN):
    def generator(self, data):
        return tf.keras.Sequential([super().generator(data), Grain()])


class BesselGAN(DenseGAN):
    """It uses an op that ONNX does not have."""

    def predict(self, networks, batch):
        return {"generated_data": tf.math.bessel_i0e(super().predict(networks, batch)["generated_data"])}
