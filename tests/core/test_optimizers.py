import numpy as np
import pytest
import tensorflow as tf

from tpugan import GAN, UserError
from tpugan.optimizers import SGD, Adam, CosineDecay, ExponentialDecay, LinearDecay, RMSProp

pytestmark = pytest.mark.both_versions

GRADIENTS = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)


def updated(optimizer):
    variable = tf.Variable(np.ones(3, np.float32))
    updater = optimizer.make_updater({"w": variable})
    for gradient in GRADIENTS:
        updater.apply({"w": tf.constant(gradient)})
    return variable.numpy()


@pytest.mark.parametrize(("momentum", "nesterov"), [(0, False), (0.5, False), (0.5, True)])
def test_sgd(momentum, nesterov):
    weight, velocity = 1, 0
    for gradient in GRADIENTS:
        velocity = momentum * velocity + gradient
        weight -= 0.1 * (gradient + momentum * velocity if nesterov else velocity)
    np.testing.assert_allclose(updated(SGD(0.1, momentum, nesterov)), weight, rtol=1e-5)


@pytest.mark.parametrize("beta1", [0, 0.5])
def test_adam(beta1):
    weight, m, v = 1, 0, 0
    for count, gradient in enumerate(GRADIENTS, 1):
        m, v = beta1 * m + (1 - beta1) * gradient, 0.9 * v + 0.1 * gradient**2
        weight -= 0.1 * m / (1 - beta1**count) / np.sqrt(v / (1 - 0.9**count))
    np.testing.assert_allclose(updated(Adam(0.1, beta1, 0.9)), weight, rtol=1e-5)


def test_rmsprop():
    weight, square, velocity = 1, 0, 0
    for gradient in GRADIENTS:
        square = 0.8 * square + 0.2 * gradient**2
        velocity = 0.5 * velocity + 0.1 * gradient / np.sqrt(square)
        weight -= velocity
    np.testing.assert_allclose(updated(RMSProp(0.1, 0.8, 0.5)), weight, rtol=1e-5)


def test_clipping():
    norms = np.linalg.norm(GRADIENTS, axis=1, keepdims=True)
    by_norm = (GRADIENTS * np.minimum(1, 0.7 / norms)).sum(0)
    np.testing.assert_allclose(updated(SGD(1, clip_norm=0.7)), 1 - by_norm, rtol=1e-5)
    np.testing.assert_allclose(
        updated(SGD(1, clip_value=0.3)), 1 - GRADIENTS.clip(-0.3, 0.3).sum(0), atol=1e-6
    )


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        (LinearDecay(1, 10, start=10, warmup=4), {0: 0.25, 3: 1, 10: 1, 15: 0.5, 99: 0}),
        (CosineDecay(1, 30, end=0.2), {0: 1, 10: 0.8, 99: 0.2}),
        (ExponentialDecay(1, 10, factor=0.25), {5: 0.5, 20: 0.0625}),
    ],
)
def test_schedules(schedule, rates):
    assert {step: float(schedule(tf.constant(step))) for step in rates} == pytest.approx(rates)


def test_a_callable_is_called_and_keras_is_refused():
    assert GAN(generator_optimizer=lambda: SGD(0.3)).generator_optimizer == SGD(0.3)
    for keras in (tf.keras.optimizers.Adam(), tf.keras.optimizers.SGD):
        with pytest.raises(UserError, match=r"tpugan\.optimizers\.Adam"):
            GAN(generator_optimizer=keras)
