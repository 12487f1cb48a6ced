import itertools
import os

import numpy as np
import pytest
import tensorflow as tf

from tpugan.data import (
    MASK,
    POSITION,
    Data,
    DataSpec,
    Field,
    cache,
    eval_stream,
    prepare,
    stream,
    train_stream,
)
from tpugan.errors import UserError

pytestmark = pytest.mark.both_versions

FIELDS = (Field("image", (1, 3, 1)), Field("label", (), "int32"), Field("point", (2,), "float32"))


@pytest.fixture
def numbered(tmp_path, monkeypatch):
    """A cache whose examples are labelled 0, 1, 2..., from writers that each end on a short block."""
    monkeypatch.setattr(cache, "BLOCK_ROWS", 4)
    monkeypatch.setattr(stream, "WINDOW_BLOCKS", 3)

    def make(*sizes):
        numbers, segments = itertools.count(), []
        for writer, size in enumerate(sizes):
            examples = [
                (str(n), {"image": np.full((1, 3, 1), n), "label": n, "point": [n, -0.5]})
                for n in itertools.islice(numbers, size)
            ]
            segments.append(cache.write_segment(str(tmp_path), f"writer{writer}", "train", FIELDS, examples))
        return cache.write_manifest(str(tmp_path), DataSpec(FIELDS), segments)

    return make


def by_position(dataset, steps):
    found = {}
    for batch in dataset.take(steps).as_numpy_iterator():
        np.testing.assert_array_equal(batch["image"][:, 0, 2, 0], batch["label"])
        np.testing.assert_array_equal(batch["point"], [[n, -0.5] for n in batch["label"]])
        found.update(zip(batch[POSITION].tolist(), batch["label"].tolist(), strict=True))
    return found


@pytest.mark.parametrize("sizes", [(1,), (5,), (13, 0, 1, 22, 7)])
def test_every_epoch_holds_every_example_once(numbered, sizes):
    count = sum(sizes)
    found = by_position(train_stream(numbered(*sizes), seed=1, batch_size=8), count)
    epochs = np.reshape([found[position] for position in range(8 * count)], (8, count))
    np.testing.assert_array_equal(np.sort(epochs), np.tile(np.arange(count), (8, 1)))
    assert len(np.unique(epochs, axis=0)) >= (6 if count > 1 else 1)


def test_position_and_seed_alone_decide_the_example(numbered):
    prepared = numbered(13, 1, 22, 7)
    whole = by_position(train_stream(prepared, seed=3, batch_size=7), 95)
    assert not by_position(train_stream(prepared, seed=4, batch_size=7), 2).items() <= whole.items()
    for shard in (0, 3):  # With batches longer than a window, some windows hold no row of this shard.
        dataset = train_stream(
            prepared, seed=3, batch_size=20, sub_steps=3, first_step=5, shard=shard, shards=4
        )
        found = by_position(dataset, 6)
        assert found.items() <= whole.items()
        expected = [(5 * 3 + j) * 20 + n for n in range(5 * shard, 5 * shard + 5) for j in range(3)]
        assert list(found)[:15] == expected


def test_a_late_start_replays_nothing_and_counts_in_64_bits(numbered):
    prepared, step = numbered(13, 22), 10**12
    earlier = by_position(train_stream(prepared, seed=0, batch_size=8, first_step=step - 9), 12)
    later = by_position(train_stream(prepared, seed=0, batch_size=8, first_step=tf.constant(step)), 3)
    assert sorted(later) == list(range(8 * step, 8 * step + 24))
    assert later.items() <= earlier.items()


def test_the_order_is_the_same_in_every_version():
    """A change here would make every saved run resume on other examples. It needs a new cache FORMAT."""
    prepared = prepare(Data.from_arrays(np.arange(20_000.0)[:, None], validation=0))
    batch = next(train_stream(prepared, seed=7, batch_size=4, first_step=9500).as_numpy_iterator())
    assert batch["image"].ravel().tolist() == [802, 17233, 6445, 19839]


@pytest.mark.parametrize("count", [1, 8, 17])
def test_evaluation_sees_each_example_once(numbered, count):
    prepared = numbered(3, 14, 6)
    halves = [eval_stream(prepared, "train", batch_size=8, shard=s, shards=2, limit=count) for s in (0, 1)]
    assert [len(half) for half in halves] == [-(-count // 8)] * 2
    batches = [batch for pair in zip(*halves, strict=True) for batch in pair]
    joined = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
    assert joined[POSITION].tolist() == list(range(8 * len(halves[0])))
    assert joined[MASK].tolist() == [position < count for position in joined[POSITION]]
    assert joined["label"][:count].tolist() == list(range(count))


def test_evaluation_pads_past_the_end_and_reading_does_not(numbered):
    prepared = numbered(3, 6)
    last = list(eval_stream(prepared, "train", batch_size=6, limit=99).as_numpy_iterator())[-1]
    assert (last["label"].tolist(), last[MASK].tolist()) == ([6, 7, 8, 8, 8, 8], [1, 1, 1, 0, 0, 0])
    assert [batch["label"].tolist() for batch in prepared.read("train", 5, limit=7)] == [
        [0, 1, 2, 3, 4],
        [5, 6],
    ]
    assert next(prepared.read("train", 2))["point"].tolist() == [[0, -0.5], [1, -0.5]]


def test_the_streams_are_static_serializable_and_run_in_a_graph(numbered):
    prepared = numbered(13, 22)
    for make in (
        lambda: train_stream(prepared, seed=2, batch_size=4, sub_steps=2, first_step=3),
        lambda: eval_stream(prepared, "train", batch_size=8),
    ):
        eager = next(make().as_numpy_iterator())
        with tf.Graph().as_default() as graph:
            dataset = make()
            assert all(
                spec.shape.is_fully_defined() and spec.shape[0] == 8 for spec in dataset.element_spec.values()
            )
            batch = tf.compat.v1.data.make_one_shot_iterator(dataset).get_next()
        definition = graph.as_graph_def()
        operations = {node.op for function in definition.library.function for node in function.node_def}
        assert "ReadFile" in operations
        assert not any("PyFunc" in name or "Generator" in name for name in operations)
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            tf.import_graph_def(definition, name="")
            np.testing.assert_equal(session.run({name: tensor.name for name, tensor in batch.items()}), eager)


def test_a_block_cut_short_during_a_run_is_named(numbered):
    prepared = numbered(6)
    os.truncate(f"{prepared.path}/writer0-0.block", 15)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"writer0-0\.block"):
        next(iter(train_stream(prepared, seed=0, batch_size=2)))


def test_impossible_requests_are_refused(numbered):
    prepared = numbered(6)
    with pytest.raises(UserError, match="multiple of the 4 shards"):
        train_stream(prepared, seed=0, batch_size=6, shards=4)
    with pytest.raises(UserError, match="no test examples"):
        eval_stream(prepared, "test", batch_size=2)
