"""The same networks and updates written by hand in JAX: one jitted step, with its state donated."""

import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from protocol import LATENT, arguments, time_steps

Tree = Any
# (state, pixels) -> (state, loss)
Step = Callable[[Tree, jax.Array], tuple[Tree, jax.Array]]
LAYOUT = ("NHWC", "HWIO", "NHWC")
chance = np.random.default_rng(0)


def kernel(*shape: int) -> jax.Array:
    limit = np.sqrt(6 / (np.prod(shape[:-2]) * (shape[-2] + shape[-1])))
    return jnp.asarray(chance.uniform(-limit, limit, shape), jnp.float32)


def layer(*shape: int) -> tuple[jax.Array, jax.Array]:
    return kernel(*shape), jnp.zeros(shape[-1])


def conv(values: jax.Array, weights: jax.Array, stride: int = 1) -> jax.Array:
    return jax.lax.conv_general_dilated(values, weights, (stride, stride), "SAME", dimension_numbers=LAYOUT)


def conv_transpose(values: jax.Array, weights: jax.Array) -> jax.Array:
    return jax.lax.conv_transpose(values, weights, (2, 2), "SAME", dimension_numbers=LAYOUT)


def with_adam(weights: Tree) -> Tree:
    return weights, jax.tree.map(jnp.zeros_like, weights), jax.tree.map(jnp.zeros_like, weights)


def adam(state: Tree, gradients: Tree, count: jax.Array, rate: float, beta1: float) -> Tree:
    weights, means, squares = state
    means = jax.tree.map(lambda m, g: m + (1 - beta1) * (g - m), means, gradients)
    squares = jax.tree.map(lambda v, g: v + 0.001 * (g * g - v), squares, gradients)
    rate = rate * jnp.sqrt(1 - 0.999**count) / (1 - beta1**count)
    return (
        jax.tree.map(lambda w, m, v: w - rate * m / (jnp.sqrt(v) + 1e-8), weights, means, squares),
        means,
        squares,
    )


def fashion_dcgan() -> tuple[Tree, Step]:
    def batch_norm(values: jax.Array, scale: jax.Array, offset: jax.Array) -> tuple[jax.Array, Tree]:
        mean, variance = values.mean((0, 1, 2)), values.var((0, 1, 2))
        return (values - mean) * (scale * jax.lax.rsqrt(variance + 1e-4)) + offset, (mean, variance)

    def generate(weights: Tree, noise: jax.Array) -> tuple[jax.Array, Tree]:
        dense, first_norm, middle, second_norm, (last, bias) = weights
        values, first = batch_norm((noise @ dense).reshape(-1, 7, 7, 128), *first_norm)
        values, second = batch_norm(conv_transpose(jax.nn.relu(values), middle), *second_norm)
        return jnp.tanh(conv_transpose(jax.nn.relu(values), last) + bias), (first, second)

    def score(weights: Tree, values: jax.Array) -> jax.Array:
        for convolution, bias in weights[:2]:
            values = jax.nn.leaky_relu(conv(values, convolution, 2) + bias, 0.2)
        return values.reshape(len(values), -1) @ weights[2][0] + weights[2][1]

    def step(state: Tree, pixels: jax.Array) -> tuple[Tree, jax.Array]:
        generator, critic, averages, count = state
        keys = jax.random.split(jax.random.fold_in(jax.random.key(0), count))
        noises = [jax.random.normal(key, (len(pixels), LATENT)) for key in keys]
        real, fake = pixels / 127.5 - 1, generate(generator[0], noises[0])[0]

        def critic_loss(weights: Tree) -> jax.Array:
            return jnp.mean(jax.nn.softplus(-score(weights, real)) + jax.nn.softplus(score(weights, fake)))

        critic = adam(critic, jax.grad(critic_loss)(critic[0]), count + 1, 2e-4, 0.5)

        def generator_loss(weights: Tree) -> tuple[jax.Array, Tree]:
            generated, moments = generate(weights, noises[1])
            return jnp.mean(jax.nn.softplus(-score(critic[0], generated))), moments

        (loss, moments), gradients = jax.value_and_grad(generator_loss, has_aux=True)(generator[0])
        averages = jax.tree.map(lambda average, moment: 0.9 * average + 0.1 * moment, averages, moments)
        return (adam(generator, gradients, count + 1, 2e-4, 0.5), critic, averages, count + 1), loss

    def norm(size: int) -> Tree:
        return jnp.ones(size), jnp.zeros(size)

    generator = kernel(LATENT, 7 * 7 * 128), norm(128), kernel(4, 4, 128, 64), norm(64), layer(4, 4, 64, 1)
    critic = layer(4, 4, 1, 64), layer(4, 4, 64, 128), layer(7 * 7 * 128, 1)
    return (with_adam(generator), with_adam(critic), (norm(128)[::-1], norm(64)[::-1]), jnp.int32(0)), step


def celeba_ae() -> tuple[Tree, Step]:
    stack = [(conv, layer(3, 3, 3, 32))]
    for filters in (64, 128, 256, 512):
        stack.append((lambda x, w: conv(x, w, 2), layer(2, 2, filters // 2, filters)))
        stack.append((conv, layer(3, 3, filters, filters)))
    stack.append((conv, layer(3, 3, 512, 512)))
    for filters in (256, 128, 64, 32):
        stack.append((conv_transpose, layer(2, 2, 2 * filters, filters)))
        stack.append((conv, layer(3, 3, filters, filters if filters > 32 else 3)))
    operations, start = zip(*stack, strict=True)
    assert sum(weight.size for weight in jax.tree.leaves(start)) == 7_664_643

    def loss_of(weights: Tree, images: jax.Array) -> jax.Array:
        values = images
        for index, (operation, (convolution, bias)) in enumerate(zip(operations, weights, strict=True)):
            values = operation(jax.nn.relu(values) if index else values, convolution) + bias
        return jnp.mean(jnp.square(jax.nn.sigmoid(values) - images))

    def step(state: Tree, pixels: jax.Array) -> tuple[Tree, jax.Array]:
        network, count = state
        loss, gradients = jax.value_and_grad(loss_of)(network[0], pixels / 255)
        return (adam(network, gradients, count + 1, 1e-4, 0.9), count + 1), loss

    return (with_adam(start), jnp.int32(0)), step


def jitted(model: str) -> tuple[Tree, Any]:
    state, step = {"fashion_dcgan": fashion_dcgan, "celeba_ae": celeba_ae}[model]()
    return state, jax.jit(step, donate_argnums=0)


if __name__ == "__main__":
    options = arguments()
    state, train = jitted(options.model)
    batches = itertools.cycle(np.split(options.images, len(options.images) // options.batch_size))

    def take_step() -> float:
        global state
        state, loss = train(state, next(batches))
        return float(loss)

    time_steps(take_step, options)
