"""Runs models eagerly on arrays, which spares these tests the time of tracing."""

import concurrent.futures
import contextlib
import threading

import numpy as np
import tensorflow as tf

from tpugan import GAN, DataSpec, step_context, tpu_random
from tpugan.data.spec import POSITION
from tpugan.optimizers import SGD
from tpugan.state import Setup, State
from tpugan.step_context import Replicas
from tpugan.steps import due_at, train_step

layers = tf.keras.layers

PICTURES = DataSpec.of_images(4, 4, 1, classes=3)


def small_generator(data):
    return tf.keras.Sequential([layers.Dense(16, "tanh"), layers.Reshape(data.image_shape)])


def small_discriminator(data):
    return tf.keras.Sequential([layers.Flatten(), layers.Dense(5, "tanh"), layers.Dense(1)])


def small(kind=GAN, **settings):
    """A smooth GAN for PICTURES, whose logs all come from the weights that it had before the step."""
    networks = {"generator": small_generator, "discriminator": small_discriminator}
    optimizers = {"generator_optimizer": SGD(0.1), "discriminator_optimizer": SGD(0.1)}
    return kind(**{**networks, **optimizers, "latent_size": 3, "joint": True, **settings})


def softplus(values):
    return np.logaddexp(0, values)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


@contextlib.contextmanager
def training(rows, first=0):
    positions = tf.range(first, first + rows, dtype=tf.int64)
    with (
        step_context.changed(training=True, step=tf.constant(0, tf.int64)),
        tpu_random.at_offsets(positions, seed=0, mode="train", consecutive=True),
    ):
        yield


def on_shards(count, rows, function):
    """What `function(own_rows)` returns in each of `count` threads that train on `rows` rows together."""
    barrier, offered, share = threading.Barrier(count, timeout=120), {}, rows // count

    def run(shard):
        def total(values):
            offered[shard] = values
            barrier.wait()
            totals = [tf.add_n(list(parts)) for parts in zip(*map(offered.get, range(count)), strict=True)]
            barrier.wait()
            return totals

        with training(share, shard * share), step_context.changed(replicas=Replicas(count, total)):
            return function(slice(shard * share, (shard + 1) * share))

    with concurrent.futures.ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


def start(model, spec=PICTURES, precision="float32"):
    return State.initial(Setup(model, spec, precision=precision))


def parameter_counts(model, spec):
    """In a graph, so that no memory is spent on the weights. Only Keras 2 can do that."""
    with tf.Graph().as_default():
        return State(Setup(model, spec), training=False).parameter_counts()


def features_for(state, rows, **given):
    spec, step = state.setup.data, int(state.step)
    features = {
        POSITION: step * rows + np.arange(rows),
        "image": np.tanh(normal(rows, *spec.image_shape, seed=step)),
        **({"label": np.arange(rows, dtype=np.int32) % spec.class_count} if spec.class_count else {}),
        **given,
    }
    return {name: tf.constant(values) for name, values in features.items()}


def step(state, rows=4, **given):
    """One training step with `rows` examples in each sub-step. Returns its scalars."""
    features = features_for(state, rows * state.setup.parts, **given)
    logs = train_step(state, features, Replicas(), due_at(state.setup.model, int(state.step)))
    return {name.removeprefix("scalar/"): float(value) for name, value in logs.items()}
