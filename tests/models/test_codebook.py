import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from tpugan import step_context, tpu_random
from tpugan.layers.codebook import Codebook

pytestmark = pytest.mark.both_versions

VECTORS = np.array([[0, 0], [4, 0], [50, 50]], np.float32)
# Three choose the first vector, one the second, and none the third.
INPUTS = np.array([[[1, 0], [0, 1]], [[-1, 2], [5, 1]]], np.float32)


def call(codebook, inputs=INPUTS, training=True):
    with tpu_random.at_offsets(tf.range(len(inputs)), seed=0, mode="train", consecutive=True):
        return codebook(tf.constant(inputs), training=training)


def codebook_with(usage, **settings):
    codebook = Codebook(3, decay=0.5, **settings)
    call(codebook, training=False)
    codebook.vectors.assign(VECTORS)
    codebook.usage.assign(np.array(usage, np.float32))
    return codebook


def test_vectors_are_running_means_of_the_inputs_that_chose_them():
    codebook = codebook_with([1, 1.5, 0.5])
    chosen, indices = call(codebook)
    assert_array_equal(indices, [[0, 0], [0, 1]])
    assert_array_equal(chosen, VECTORS[indices.numpy()])
    # The paper's running counts and sums, for a batch of 4.
    before = np.array([1, 1.5, 0.5]) * 4 / 3
    counts = (before + np.array([3, 1, 0])) / 2
    sums = (before[:, None] * VECTORS + np.array([[0, 3], [5, 1], [0, 0]])) / 2
    assert_allclose(codebook.vectors.numpy(), sums / counts[:, None], rtol=1e-6, atol=1e-7)
    shares = counts / counts.sum()
    assert_allclose(codebook.usage.numpy(), 3 * shares, rtol=1e-6)
    assert_allclose(codebook.perplexity(), np.prod(shares**-shares), rtol=1e-5)


@pytest.mark.parametrize(("restart_below", "moves"), [(0.03, True), (0, False)])
def test_only_a_dead_code_restarts(restart_below, moves):
    codebook, alive = codebook_with([1, 1, 0.05], restart_below=restart_below), codebook_with([1, 1, 1])
    call(codebook), call(alive)
    assert_array_equal(codebook.vectors.numpy()[:2], alive.vectors.numpy()[:2])
    assert (np.abs(codebook.vectors.numpy()[2]).max() <= 5.001) == moves


def test_restarted_codes_spread_over_the_whole_batch():
    inputs = np.eye(64, dtype=np.float32).reshape(16, 4, 64) + 1
    codebook = Codebook(512, restart_below=0.5)
    call(codebook, inputs)
    shares = codebook.vectors.numpy() - 1
    assert_allclose(shares.sum(1), 1, atol=1e-3)
    assert np.median(shares.max(1)) > 0.9
    assert len(np.unique(shares.argmax(1))) > 60


@pytest.mark.parametrize(("training", "updates_state"), [(False, True), (True, False)])
def test_nothing_changes_unless_the_codebook_is_learning(training, updates_state):
    codebook = codebook_with([1, 1, 0])
    with step_context.changed(updates_state=updates_state):
        call(codebook, training=training)
    assert_array_equal(codebook.vectors.numpy(), VECTORS)
    assert_array_equal(codebook.usage.numpy(), [1, 1, 0])
