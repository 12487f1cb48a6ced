"""Tiny models and data for the tests. Run as an experiment file, it is the smooth GAN."""

import contextlib
import functools
import importlib.util
import json
import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import tpugan
from tpugan.data import prepare
from tpugan.engines.engine import training_input
from tpugan.engines.placement import Placement
from tpugan.engines.selection import open_cluster
from tpugan.layers import BatchNorm, Dropout
from tpugan.losses import Wasserstein
from tpugan.networks import (
    ConvDecoder,
    ConvEncoder,
    DCGANDiscriminator,
    DCGANGenerator,
    DenseDecoder,
    DenseEncoder,
)
from tpugan.optimizers import SGD, Adam
from tpugan.penalties import GradientPenalty
from tpugan.run.checkpoints import Checkpoints
from tpugan.run.logs import read_metrics
from tpugan.state import State

layers = tf.keras.layers

HAS_ESTIMATOR = importlib.util.find_spec("tensorflow_estimator") is not None
ENGINES = [pytest.param("estimator", marks=pytest.mark.estimator), "distribute"]
# For code that the engines share: one of them is enough for the quick tests.
ONE_ENGINE = [pytest.param("estimator", marks=[pytest.mark.estimator, pytest.mark.slow]), "distribute"]
TOLERANCE = 1e-5
FACES = tpugan.Data("toy_faces:100", size=(8, 8), channels=3)


class SmoothGAN(tpugan.GAN):
    """Batch norm, dropout and a gradient penalty, with no ReLU to flip and no parameter without a gradient."""

    latent_size = 6
    loss = Wasserstein()
    penalties = (GradientPenalty(weight=1.0),)
    discriminator_steps = 2
    generator_optimizer = SGD(0.05)
    discriminator_optimizer = SGD(0.02)

    def generator(self, data):
        return tf.keras.Sequential(
            [
                layers.Dense(4 * 4 * 4, use_bias=False),
                layers.Reshape((4, 4, 4)),
                BatchNorm(),
                layers.Activation("tanh"),
                Dropout(0.1),
                layers.Conv2DTranspose(3, 4, 2, "same", activation="tanh"),
            ]
        )

    def discriminator(self, data):
        return tf.keras.Sequential(
            [
                layers.Conv2D(4, 4, 2, "same", use_bias=False),
                BatchNorm(),
                layers.Activation("tanh"),
                Dropout(0.2),
                layers.Flatten(),
                layers.Dense(1, use_bias=False),
            ]
        )


def small_gan(**settings):
    networks = {
        "generator": DCGANGenerator(width=4),
        "discriminator": DCGANDiscriminator(width=4, dropout=0.1),
    }
    return tpugan.GAN(**{**networks, "latent_size": 4, **settings})


def small_autoencoder(**settings):
    return tpugan.Autoencoder(encoder=ConvEncoder(4, 1), decoder=ConvDecoder(4, 1), **settings)


def small_experiment(model=None, **settings):
    return tpugan.Experiment(model or small_gan(), **{"data": FACES, "batch_size": 8, "steps": 3, **settings})


def latest_weights(model_dir):
    return Checkpoints(str(model_dir)).read_latest()


def rows(model_dir):
    """Those of metrics.jsonl, without their times."""
    return [{k: x for k, x in row.items() if k != "seconds_per_step"} for row in read_metrics(str(model_dir))]


def dense_autoencoder(**settings):
    """The quickest model to trace."""
    networks = {"encoder": DenseEncoder((), 4), "decoder": DenseDecoder(())}
    return tpugan.Autoencoder(**{**networks, "optimizer": Adam(0.01), **settings})


def relative_difference(a, b):
    return np.abs(a - b).max() / np.abs(a).max()


def assert_within_tolerance(expected, actual):
    assert expected.keys() == actual.keys()
    for name in expected:
        difference = relative_difference(expected[name], actual[name])
        assert difference <= TOLERANCE, f"{name} differs by {difference:.2g}"


def run_steps(experiment, steps, **placement):
    """The first and last weights and each step's logs, straight from an engine."""
    prepared = prepare(experiment.data)
    setup = experiment.setup(prepared.spec)
    start, logs = State.initial(setup).read(), []
    with contextlib.closing(open_cluster(Placement(**placement)).engine(setup, training=True)) as engine:
        engine.load(start)
        stream_from = functools.partial(training_input, prepared, setup)
        while len(logs) < steps:
            logs += engine.advance(stream_from, experiment.batch_size, steps)
        return start, engine.weights(), logs


def command_line(name, *arguments, python=sys.executable):
    return [os.path.join(os.path.dirname(python), f"tpugan-{name}"), *map(str, arguments)]


def run_command(name, *arguments, python=sys.executable, **options):
    """Runs a command in a process of its own, and returns its JSON."""
    line = command_line(name, *arguments, "--json", python=python)
    done = subprocess.run(line, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


DENSE = small_experiment(dense_autoencoder(), steps=4, log_every=1, checkpoint_every=2)
experiment = tpugan.Experiment(SmoothGAN(), FACES, batch_size=16, steps=10, seed=3)
