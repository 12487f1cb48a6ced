import numpy as np
import pytest
import tensorflow as tf

from tpugan import UserError, tpu_random
from tpugan.layers import BatchNorm, Dropout
from tpugan.layers.paths import weights_by_path
from tpugan.layers.picture_conv import FromPicture, ToPicture

pytestmark = pytest.mark.both_versions

layers = tf.keras.layers


def noise(*shape):
    return np.random.default_rng(0).normal(2, 3, shape).astype(np.float32)


@pytest.mark.parametrize("shape", [(6, 3), (6, 2, 5, 3)])
def test_batch_norm_by_hand(shape):
    values, layer, axes = noise(*shape), BatchNorm(momentum=0.75, epsilon=0.01), tuple(range(len(shape) - 1))
    mean, variance = values.mean(axes), values.var(axes)
    expected = (values - mean) / np.sqrt(variance + 0.01)
    np.testing.assert_allclose(layer(tf.constant(values), training=True), expected, atol=1e-5)
    expected = (values - mean / 4) / np.sqrt(0.75 + variance / 4 + 0.01)
    for _ in range(2):  # The second call shows that the first changed nothing.
        np.testing.assert_allclose(layer(tf.constant(values), training=False), expected, atol=1e-5)


def test_dropout_keeps_the_mean_and_rests_outside_training():
    layer, ones = Dropout(0.25), tf.ones((100, 100))
    np.testing.assert_array_equal(layer(ones), ones)
    with tpu_random.at_offsets(tf.range(100, dtype=tf.int64), seed=0, mode="train", consecutive=True):
        dropped = layer(ones, training=True).numpy()
    np.testing.assert_allclose(np.unique(dropped), [0, 4 / 3], rtol=1e-6)
    assert (dropped == 0).mean() == pytest.approx(0.25, abs=0.02)
    with pytest.raises(UserError, match="below 1"):
        Dropout(1.0)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    ("ours", "theirs", "filters", "shape"),
    [
        (FromPicture, layers.Conv2D, 5, (2, 6, 8, 3)),
        (FromPicture, layers.Conv2D, 5, (2, 7, 8, 1)),
        (ToPicture, layers.Conv2DTranspose, 3, (2, 3, 4, 5)),
        (ToPicture, layers.Conv2DTranspose, 1, (2, 1, 3, 5)),
    ],
)
def test_picture_convolutions_match_keras_to_second_order(ours, theirs, filters, shape, training):
    inputs, results = tf.constant(noise(*shape) / 5), []
    for layer in (ours(filters), theirs(filters, 4, 2, "same")):
        layer(inputs)
        layer.set_weights([noise(*weight.shape) / 20 for weight in layer.weights])
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                inner.watch(inputs)
                outputs = tf.tanh(layer(inputs, training=training))
            slope = inner.gradient(outputs, inputs)
            loss = tf.reduce_sum(slope**2) + tf.reduce_sum(outputs)
        results.append([outputs, slope, *outer.gradient(loss, layer.weights)])
    for actual, expected in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5 * np.abs(expected).max())


def test_variables_are_named_by_attribute_path():
    class Block(layers.Layer):
        def build(self, _):
            self.heads = {"left": layers.Dense(2, use_bias=False)}
            self._stack = [tf.keras.Sequential([layers.ReLU(), layers.Dense(2, use_bias=False)])]
            self.gain = self.add_weight(shape=(), initializer="ones", trainable=False)
            self.add_weight(shape=(3,), initializer="ones")

        def call(self, inputs):
            return self.gain * self._stack[0](self.heads["left"](inputs))

    block = Block()
    block(tf.ones((1, 3)))
    assert {path: weight.trainable for path, weight in weights_by_path(block, "net").items()} == {
        "net/gain": False,
        "net/heads/left/kernel": True,
        "net/stack/0/layers/1/kernel": True,
        "net/weights/0": True,
    }
