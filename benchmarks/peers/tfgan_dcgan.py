"""TF-GAN's TPUGANEstimator, on `fashion_dcgan`'s networks and data."""

import collections
import inspect
import tempfile
from typing import Any

import numpy as np
import tensorflow as tf
from protocol import LATENT, Stopwatch, arguments

# TF-GAN 2.1 calls a function that Python 3.11 removed.
ArgSpec = collections.namedtuple("ArgSpec", "args varargs keywords defaults")
inspect.getargspec = lambda function: ArgSpec(*inspect.getfullargspec(function)[:4])

import tensorflow_estimator as tfe  # noqa: E402
import tensorflow_gan as tfgan  # noqa: E402

v1 = tf.compat.v1


def generator(noise: tf.Tensor, mode: str) -> tf.Tensor:
    def normalised(values: tf.Tensor) -> tf.Tensor:
        return tf.nn.relu(v1.layers.batch_normalization(values, momentum=0.9, training=mode == "train"))

    values = normalised(tf.reshape(v1.layers.dense(noise, 7 * 7 * 128, use_bias=False), [-1, 7, 7, 128]))
    values = normalised(v1.layers.conv2d_transpose(values, 64, 4, 2, "same", use_bias=False))
    return v1.layers.conv2d_transpose(values, 1, 4, 2, "same", activation=tf.tanh)


def discriminator(images: tf.Tensor, _: tf.Tensor) -> tf.Tensor:
    for filters in (64, 128):
        images = tf.nn.leaky_relu(v1.layers.conv2d(images, filters, 4, 2, "same"), 0.2)
    return v1.layers.dense(v1.layers.flatten(images), 1)


class Clock(tf.compat.v1.train.SessionRunHook):
    """Counts the minutes from the end of the first step, so start-up costs TF-GAN nothing."""

    def __init__(self, stopwatch: Stopwatch, minutes: float) -> None:
        self.stopwatch = stopwatch
        self.minutes = minutes

    def after_run(self, context: Any, _: Any) -> None:
        self.stopwatch.step_ended()
        if self.stopwatch.ends[-1] - self.stopwatch.ends[0] > 60 * self.minutes:
            context.request_stop()


def main() -> None:
    options = arguments()
    images, size = options.images, options.batch_size

    def with_noise(rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.random.normal([len(rows), LATENT]), tf.cast(tf.gather(images, rows), tf.float32) / 127.5 - 1

    def examples(params: dict[str, int]) -> tf.data.Dataset:
        rows = tf.data.Dataset.range(len(images)).shuffle(len(images)).repeat()
        # Twice `train_batch_size`: TF-GAN splits it between the two updates.
        return rows.batch(params["batch_size"], drop_remainder=True).map(with_noise).prefetch(2)

    def noise(params: dict[str, int]) -> tf.data.Dataset:
        return tf.data.Dataset.range(100).map(lambda _: tf.random.normal([100, LATENT]))

    clock = Clock(Stopwatch(options.turn), options.minutes)
    with tempfile.TemporaryDirectory() as folder:
        estimator = tfgan.estimator.TPUGANEstimator(
            generator_fn=generator,
            discriminator_fn=discriminator,
            generator_loss_fn=tfgan.losses.modified_generator_loss,
            discriminator_loss_fn=tfgan.losses.modified_discriminator_loss,
            generator_optimizer=v1.train.AdamOptimizer(2e-4, 0.5),
            discriminator_optimizer=v1.train.AdamOptimizer(2e-4, 0.5),
            joint_train=False,
            train_batch_size=size,
            predict_batch_size=100,
            use_tpu=False,
            config=tfe.estimator.tpu.RunConfig(model_dir=folder, tf_random_seed=options.seed),
        )
        estimator.train(examples, steps=options.steps, hooks=[clock])
        if options.samples:
            samples = np.stack([sample["generated_data"] for sample in estimator.predict(noise)])
            np.save(options.samples, np.round((samples + 1) * 127.5).astype(np.uint8))
    clock.stopwatch.report()


if __name__ == "__main__":
    main()
