"""What a test or a fixture draws depends on its name alone."""

import random
import zlib

import numpy as np
import pytest
import tensorflow as tf

pytestmark = pytest.mark.both_versions


def draws():
    kernel = tf.keras.initializers.GlorotUniform()((1, 1))
    return [float(kernel[0, 0]), random.random(), np.random.rand(), float(tf.random.normal(()))]


def draws_of(name):
    for set_seed in (random.seed, np.random.seed, tf.random.set_seed):
        set_seed(zlib.crc32(name.encode()))
    return draws()


@pytest.fixture(scope="module")
def drawn():
    return draws()


def test_seeds(drawn):
    assert draws() == draws_of("test_seeds")
    assert drawn == draws_of("drawn")
