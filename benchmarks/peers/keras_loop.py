"""A bare `tf.function` loop over Keras layers and Keras's Adam, in whichever Keras is installed."""

import itertools
from collections.abc import Callable

import numpy as np
import tensorflow as tf
from protocol import LATENT, arguments, time_steps

keras, layers = tf.keras, tf.keras.layers
Step = Callable[[tf.Tensor], tf.Tensor]


def minimise(
    loss: Callable[[], tf.Tensor], network: keras.Model, optimizer: keras.optimizers.Adam
) -> tf.Tensor:
    with tf.GradientTape() as tape:
        value = loss()
    weights = network.trainable_variables
    optimizer.apply_gradients(zip(tape.gradient(value, weights), weights, strict=True))
    return value


def fashion_dcgan() -> Step:
    generator = keras.Sequential(
        [
            keras.Input([LATENT]),
            layers.Dense(7 * 7 * 128, use_bias=False),
            layers.Reshape((7, 7, 128)),
            layers.BatchNormalization(momentum=0.9),
            layers.ReLU(),
            layers.Conv2DTranspose(64, 4, 2, "same", use_bias=False),
            layers.BatchNormalization(momentum=0.9),
            layers.ReLU(),
            layers.Conv2DTranspose(1, 4, 2, "same", activation="tanh"),
        ]
    )
    stack = [keras.Input([28, 28, 1])]
    for filters in (64, 128):
        stack += [layers.Conv2D(filters, 4, 2, "same"), layers.LeakyReLU(0.2)]
    critic = keras.Sequential([*stack, layers.Flatten(), layers.Dense(1)])
    adams = [keras.optimizers.Adam(2e-4, 0.5) for _ in range(2)]

    def step(pixels: tf.Tensor) -> tf.Tensor:
        def fake_scores() -> tf.Tensor:
            return critic(generator(tf.random.normal([len(pixels), LATENT]), training=True))

        def critic_loss() -> tf.Tensor:
            real_scores = critic(tf.cast(pixels, tf.float32) / 127.5 - 1)
            return tf.reduce_mean(tf.nn.softplus(-real_scores) + tf.nn.softplus(fake_scores()))

        minimise(critic_loss, critic, adams[0])
        return minimise(lambda: tf.reduce_mean(tf.nn.softplus(-fake_scores())), generator, adams[1])

    return step


def celeba_ae() -> Step:
    def convolution(filters: int, size: int = 3, stride: int = 1, activation: str = "relu") -> layers.Layer:
        return layers.Conv2D(filters, size, stride, "same", activation=activation)

    stack = [keras.Input([128, 128, 3]), convolution(32)]
    for filters in (64, 128, 256, 512):
        stack += [convolution(filters, 2, 2), convolution(filters)]
    stack.append(convolution(512))
    for filters in (256, 128, 64, 32):
        stack.append(layers.Conv2DTranspose(filters, 2, 2, "same", activation="relu"))
        stack.append(convolution(filters) if filters > 32 else convolution(3, activation="sigmoid"))
    network, adam = keras.Sequential(stack), keras.optimizers.Adam(1e-4)
    assert network.count_params() == 7_664_643

    def step(pixels: tf.Tensor) -> tf.Tensor:
        images = tf.cast(pixels, tf.float32) / 255
        return minimise(lambda: tf.reduce_mean(tf.square(network(images) - images)), network, adam)

    return step


if __name__ == "__main__":
    options = arguments()
    train = tf.function({"fashion_dcgan": fashion_dcgan, "celeba_ae": celeba_ae}[options.model]())
    batches = itertools.cycle(np.split(options.images, len(options.images) // options.batch_size))
    time_steps(lambda: float(train(next(batches))), options)
