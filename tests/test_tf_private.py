"""The patches of TensorFlow do their job, and leave nothing behind."""

import copy

import pytest
import tensorflow as tf

from tpugan import tf_private

pytestmark = pytest.mark.both_versions


class Forgetful(tf.keras.layers.Layer):
    """Its `build` does not say that it has run."""

    def build(self, input_shape):
        self.gain = self.add_weight(name="gain", shape=(), initializer="ones")

    def call(self, inputs):
        return self.gain * inputs


class Heir(Forgetful):
    pass


def test_a_layer_that_was_built_by_hand_keeps_its_weights():
    build, initialize = Forgetful.build, tf.keras.layers.Layer.__init__
    with tf_private.building_once():
        for layer in (Heir(), copy.deepcopy(Forgetful()) if tf_private.IS_2_15 else Forgetful()):
            layer.build((None,))
            layer.gain.assign(3.0)
            assert layer(tf.ones(1)).numpy() == 3
    assert (Forgetful.build, tf.keras.layers.Layer.__init__) == (build, initialize)
    assert "build" not in vars(Heir)


def test_tensors_of_a_tensorflow_1_graph_compare_by_element():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        labels = tf.constant([3, 4])
        with tf_private.elementwise_equality():
            same, different = labels == 3, labels != 3
        assert [x.tolist() for x in session.run([same, different])] == [[True, False], [False, True]]
        assert (labels == 3) is False
