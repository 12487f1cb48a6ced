import functools

import numpy as np
import pytest
import tensorflow as tf
from methods.stepping import normal, on_shards, training

from tpugan import step_context
from tpugan.layers import (
    ConditionalBatchNorm,
    GaussianNoise,
    MinibatchDeviation,
    Projection,
    SelfAttention,
    SpectralConv2D,
    SpectralDense,
)

pytestmark = pytest.mark.both_versions

close = functools.partial(np.testing.assert_allclose, rtol=1e-5, atol=1e-5)


def settled(layer, inputs):
    """The layer with a known kernel, after its power iteration has converged."""
    layer(inputs)
    layer.kernel.assign(normal(*layer.kernel.shape, seed=1))
    layer.singular_vector.assign(normal(*layer.singular_vector.shape, seed=2))
    for _ in range(100):
        layer(inputs, training=True)
    return layer


def test_spectral_norm_converges_to_the_svd_in_value_and_gradient():
    identity, upstream = tf.eye(7), normal(7, 4, seed=3)
    layer = settled(SpectralDense(4), identity)
    kernel = layer.kernel.numpy()
    left, values, right = np.linalg.svd(kernel)
    with tf.GradientTape() as tape:
        normalised = layer(identity, training=True)
        loss = tf.reduce_sum(normalised * upstream)
    close(normalised, kernel / values[0])
    along_largest = (upstream * kernel).sum() / values[0] * np.outer(left[:, 0], right[0])
    close(tape.gradient(loss, layer.kernel), (upstream - along_largest) / values[0])


def test_a_spectral_convolution_divides_by_the_reshaped_kernel_s_norm():
    inputs = tf.constant(normal(2, 5, 6, 3))
    layer = settled(SpectralConv2D(4, 3, 2), inputs)
    kernel = layer.kernel.numpy()
    expected = tf.nn.conv2d(inputs, kernel / np.linalg.norm(kernel.reshape(-1, 4), 2), 2, "SAME")
    close(layer(inputs), expected)
    assert tuple(layer.compute_output_shape(inputs.shape)) == expected.shape


def test_the_singular_vector_moves_only_while_its_network_learns():
    layer, inputs = SpectralDense(4), tf.eye(7)
    layer(inputs)
    before = layer.singular_vector.numpy().copy()
    layer(inputs, training=False)
    with step_context.changed(updates_state=False):
        layer(inputs, training=True)
    np.testing.assert_array_equal(layer.singular_vector.numpy(), before)
    layer(inputs, training=True)
    assert not np.allclose(layer.singular_vector.numpy(), before)


def test_a_kernel_of_zeros_does_not_kill_the_power_iteration():
    layer, identity = SpectralDense(4), tf.eye(7)
    layer(identity)
    layer.kernel.assign(tf.zeros((7, 4)))
    close(layer(identity, training=True), np.zeros((7, 4)))
    layer.kernel.assign(normal(7, 4, seed=1))
    for _ in range(100):
        normalised = layer(identity, training=True)
    close(np.linalg.norm(normalised, 2), 1)


def test_conditional_batch_norm_scales_and_shifts_by_class():
    values, labels = 2 + 3 * normal(6, 2, 3, 4), np.array([0, 1, 2, 2, 0, 1])
    layer, inputs = ConditionalBatchNorm(), [tf.constant(values), tf.one_hot(labels, 3)]
    standard = (values - values.mean((0, 1, 2))) / np.sqrt(values.var((0, 1, 2)) + 1e-4)
    close(layer(inputs, training=True), standard)
    scales, offsets = normal(2, 3, 4, seed=1)
    layer.scale.kernel.assign(scales)
    layer.offset.kernel.assign(offsets)
    expected = standard * (1 + scales[labels, None, None]) + offsets[labels, None, None]
    close(layer(inputs, training=True), expected)


def test_projection_is_an_inner_product_with_the_class_s_vector():
    features, labels, layer = normal(5, 4), np.array([0, 1, 2, 2, 0]), Projection()
    outputs = layer([tf.constant(features), tf.one_hot(labels, 3)])
    close(outputs, (features * layer.embedding.kernel.numpy()[labels]).sum(1, keepdims=True))


def test_attention_by_hand_on_an_odd_picture():
    values, layer = normal(2, 3, 5, 16), SelfAttention()
    close(layer(tf.constant(values)), values)
    layer.gain.assign(0.5)
    queries, keys, contents = (
        f(tf.constant(values)).numpy() for f in (layer.queries, layer.keys, layer.values)
    )
    keys, contents = (
        np.stack([x[:, i : i + 2, j : j + 2].max((1, 2)) for i in (0, 2) for j in (0, 2, 4)], 1)
        for x in (keys, contents)
    )
    weights = np.exp(np.einsum("bhwc,bkc->bhwk", queries, keys))
    attended = np.einsum("bhwk,bkc->bhwc", weights / weights.sum(3, keepdims=True), contents)
    close(layer(tf.constant(values)), values + 0.5 * layer.combine(tf.constant(attended)))


def test_minibatch_deviation_is_the_global_batch_s_and_is_stored_for_inference():
    values, layers = normal(8, 2, 3, 4), [MinibatchDeviation() for _ in range(4)]
    shards = on_shards(4, 8, lambda own: layers[own.start // 2](tf.constant(values[own]), training=True))
    outputs, deviation = np.concatenate(shards), values.std(0).mean()
    close(outputs[..., :4], values)
    close(outputs[..., 4], deviation)
    close(layers[3](tf.constant(values[:1]))[..., 4], 0.1 * deviation)


def test_gaussian_noise_has_its_deviation_and_rests_outside_training():
    layer, ones = GaussianNoise(0.5), tf.ones((100, 100))
    np.testing.assert_array_equal(layer(ones), ones)
    with training(100):
        noisy = layer(ones, training=True).numpy()
    assert (noisy.mean(), noisy.std()) == pytest.approx((1, 0.5), abs=0.02)
