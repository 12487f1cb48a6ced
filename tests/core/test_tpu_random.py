import hashlib

import numpy as np
import pytest
import tensorflow as tf

from tpugan import UserError, tpu_random

pytestmark = pytest.mark.both_versions


def draw(offsets, name="z", function=tpu_random.bits, width=5, consecutive=True, seed=7, mode="train"):
    values = tf.convert_to_tensor(offsets, tf.int64)
    with tpu_random.at_offsets(values, seed=seed, mode=mode, consecutive=consecutive):
        return function([values.shape[0], width], name)


def philox(counter, key):
    """Philox4x32-10 of Salmon et al., on Python integers."""
    words = [(counter >> 32 * i) & 0xFFFFFFFF for i in range(4)]
    keys = [key & 0xFFFFFFFF, key >> 32]
    for _ in range(10):
        (high0, low0), (high1, low1) = (
            divmod(0xD2511F53 * words[0], 2**32),
            divmod(0xCD9E8D57 * words[2], 2**32),
        )
        words = [high1 ^ words[1] ^ keys[0], low1, high0 ^ words[3] ^ keys[1], low0]
        keys = [(keys[0] + 0x9E3779B9) % 2**32, (keys[1] + 0xBB67AE85) % 2**32]
    return words


@pytest.mark.parametrize("xla", [False, True])
def test_bits_are_philox_of_the_seed_stream_and_offset(xla):
    key = int.from_bytes(hashlib.blake2b(b"train:z", digest_size=8).digest(), "little")
    offsets = [2**40 + 3, 2**40 + 4]
    expected = [[w for i in (0, 1) for w in philox((7 << 64) + 4 * n + i, key)][:5] for n in offsets]
    assert tf.function(draw, jit_compile=xla)(tf.constant(offsets, tf.int64)).numpy().tolist() == expected


@pytest.mark.parametrize("function", [tpu_random.bits, tpu_random.uniform, tpu_random.normal])
def test_any_split_and_any_order_give_the_same_rows(function):
    whole = draw(np.arange(24), function=function).numpy()
    for shards in (2, 8, 24):
        parts = [draw(part, function=function) for part in np.split(np.arange(24), shards)]
        np.testing.assert_array_equal(np.concatenate(parts), whole)
    order = np.random.default_rng(0).permutation(24)
    np.testing.assert_array_equal(draw(order, function=function, consecutive=False), whole[order])


def test_no_two_examples_streams_seeds_or_modes_share_noise():
    draws = [
        draw(np.arange(50), width=17, **change)
        for change in ({}, {"name": "y"}, {"seed": 8}, {"mode": "eval"})
    ]
    assert len(np.unique(draws)) == 4 * 50 * 17


def test_distributions():
    normal = draw(np.arange(200), function=tpu_random.normal, width=500).numpy()
    assert [normal.mean(), normal.std(), (normal < 1).mean()] == pytest.approx([0, 1, 0.8413], abs=0.01)
    uniform = draw(np.arange(200), function=lambda *a: tpu_random.uniform(*a, 2, 6), width=500).numpy()
    assert np.histogram(uniform, 4, (2, 6))[0] == pytest.approx([25_000] * 4, rel=0.03)
    integers = draw(np.arange(200), function=lambda *a: tpu_random.integers(*a, -1, 2), width=150).numpy()
    assert np.bincount(integers.ravel() + 1) == pytest.approx([10_000] * 3, rel=0.03)


def test_a_stream_is_drawn_once_in_each_scope():
    with tpu_random.at_offsets(tf.range(4, dtype=tf.int64), seed=0, mode="train", consecutive=True):
        outside = tpu_random.uniform([4], "mask")
        with tpu_random.scope("real"):
            assert not np.array_equal(tpu_random.uniform([4], "mask"), outside)
        with pytest.raises(UserError, match="'mask' was drawn twice"):
            tpu_random.uniform([4], "mask")
        with pytest.raises(UserError, match="must be the batch, 4, not 3"):
            tpu_random.uniform([3], "other")


def test_offsets_belong_to_the_graph_that_set_them():
    dataset = tf.data.Dataset.from_tensor_slices(({"image": np.zeros(9)}, np.zeros(9)))
    features, _ = next(iter(tpu_random.add_random_offset_to_features(dataset, 5).shard(2, 1).batch(3)))

    @tf.function
    def own_model_fn(features):
        tpu_random.set_random_offset_from_features(features, seed=7)
        return tpu_random.normal(tf.stack([tf.shape(features["image"])[0], 5]), name="z")

    np.testing.assert_array_equal(
        own_model_fn(features), draw(np.arange(6, 11), function=tpu_random.normal)[::2]
    )
    for elsewhere in (lambda function: function, tf.function(autograph=False)):
        with pytest.raises(UserError, match="no example offsets"):
            elsewhere(lambda: tpu_random.normal([3], "other"))()
