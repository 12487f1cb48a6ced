"""The shortcuts inside Stable Diffusion's networks give what the plain forms do."""

import numpy as np
import pytest
import tensorflow as tf

from tpugan.layers.group_norm import GroupNorm
from tpugan.networks import ldm


@pytest.mark.both_versions
def test_group_norm_s_own_gradient_is_the_automatic_one():
    values, upstream = tf.constant(np.random.normal(1, 2, (2, 2, 3, 5, 6)), tf.float32)
    layer = GroupNorm(2, silu=True)
    layer(values)
    for weight in layer.weights:
        weight.assign(np.random.normal(size=6).astype(np.float32))
    gradients = []
    for training in (True, False):
        with tf.GradientTape() as tape:
            tape.watch(values)
            outputs = layer(values, training=training)
        gradients.append(tape.gradient(outputs, [values, *layer.weights], upstream))
    for own, automatic in zip(*gradients, strict=True):
        np.testing.assert_allclose(own, automatic, 1e-4, 1e-5)


@pytest.mark.both_versions
def test_attention_in_parts_is_attention(monkeypatch):
    values, layer = tf.constant(np.random.normal(size=(2, 5, 7, 4)), tf.float32), ldm.Attention(4, 2)
    whole = layer(values)
    monkeypatch.setattr(ldm, "_ATTENTION_WEIGHTS", 400)
    np.testing.assert_allclose(layer(values), whole, atol=1e-6)
