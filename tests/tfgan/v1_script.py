"""The parts of a TF-GAN script, for either estimator. Nothing in them is random."""

import collections
import contextlib
import inspect
from unittest import mock

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1

BATCH = 4
MOMENTUM = 0.9
_random = np.random.RandomState(0)
NOISE = _random.normal(1.0, 1.0, (200, 3)).astype("float32")
LABELS = _random.randint(0, 3, 200).astype("int32")
PICTURES = _random.uniform(-1, 1, (200, 4, 4, 1)).astype("float32")


def first_values(shape):
    return np.random.RandomState(int(np.prod(shape))).normal(0, 0.4, shape)


def fixed(shape, dtype=None, partition_info=None):
    return tf.constant(first_values(tf.TensorShape(shape).as_list()), tf.float32)


def norm(x, mode, name=None):
    return v1.layers.batch_normalization(x, momentum=MOMENTUM, training=mode == "train", name=name)


def generator_fn(inputs, mode):
    x = tf.concat([norm(inputs["noise"], mode, "on_noise"), tf.one_hot(inputs["label"], 3)], 1)
    decay = tf.keras.regularizers.L2(0.1)
    x = v1.layers.dense(x, 8, use_bias=False, kernel_initializer=fixed, kernel_regularizer=decay)
    x = tf.tanh(norm(tf.reshape(x, [BATCH, 2, 2, 2]), mode))  # Scripts often fix the batch size.
    return v1.layers.conv2d_transpose(x, 1, 2, 2, kernel_initializer=fixed, activation=tf.tanh)


def discriminator_fn(data, conditioning, mode):
    x = v1.layers.conv2d(data, 2, 2, 2, use_bias=False, kernel_initializer=fixed)
    x = v1.layers.flatten(tf.tanh(norm(x, mode)))
    x = tf.concat([x, norm(conditioning["noise"], mode, "on_noise")], 1)
    with v1.variable_scope("head"):
        weights = v1.get_variable("w", [11, 1], initializer=fixed, regularizer=tf.nn.l2_loss)
        v1.get_variable("unused", [2], initializer=fixed)
    return x @ weights


def input_from(row=0):
    def input_fn(params):
        rows = tf.data.Dataset.from_tensor_slices(({"noise": NOISE, "label": LABELS}, PICTURES))
        return rows.skip(row).batch(params["batch_size"], drop_remainder=True)

    return input_fn


def estimator(tfgan, folder, run_config=None, **changes):
    """`tfgan` is TF-GAN or the bridge."""
    settings = {
        "generator_fn": generator_fn,
        "discriminator_fn": discriminator_fn,
        "generator_loss_fn": tfgan.losses.modified_generator_loss,
        "discriminator_loss_fn": tfgan.losses.modified_discriminator_loss,
        "generator_optimizer": v1.train.GradientDescentOptimizer(0.1),
        "discriminator_optimizer": v1.train.GradientDescentOptimizer(0.05),
        "config": v1.estimator.tpu.RunConfig(model_dir=str(folder), **(run_config or {})),
        "use_tpu": False,
        "eval_on_tpu": False,
        "export_to_tpu": False,
        "train_batch_size": BATCH,
        "eval_batch_size": BATCH,
        "predict_batch_size": BATCH,
    }
    return tfgan.estimator.TPUGANEstimator(**{**settings, **changes})


def weights(folder):
    reader = tf.train.load_checkpoint(str(folder))
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


@contextlib.contextmanager
def original():
    """TF-GAN, with the function that Python 3.11 took from it."""
    import tensorflow_gan

    spec = collections.namedtuple("ArgSpec", "args varargs keywords defaults")
    with mock.patch.object(
        inspect, "getargspec", lambda f: spec(*inspect.getfullargspec(f)[:4]), create=True
    ):
        yield tensorflow_gan
