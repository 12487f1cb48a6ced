"""Batches from a prepared cache, in TensorFlow ops alone.

The training stream is one endless sequence of examples that only the seed decides. Each epoch permutes the
blocks, then the rows within each window of blocks. A host reads whole windows and keeps its own rows.
Copying pixels is nearly all of the cost, so the code works on indices and copies as seldom as it can.
"""

import hashlib
import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from tpugan import tpu_random
from tpugan.data import cache, checksums, cropping
from tpugan.data.cache import WINDOW_BLOCKS, Prepared
from tpugan.data.options import in_order
from tpugan.data.spec import CODE, MASK, MIRRORED_CODE, POSITION, DataSpec, Field
from tpugan.errors import UserError

_FOREVER = 2**62
_PHILOX = 1
_PARALLEL_READS = 4
_ROUND_ROWS = 2048  # A tiny set yields about this many rows, in whole epochs, each time that it is read.

Batch = dict[str, tf.Tensor]


Function = TypeVar("Function", bound=Callable[..., Any])
# Converting takes a second, and nothing here needs it. The annotation keeps a function's type.
_without_autograph: Callable[[Function], Function] = tf.autograph.experimental.do_not_convert


@_without_autograph
def train_stream(
    prepared: Prepared,
    *,
    seed: int,
    batch_size: int,
    sub_steps: int = 1,
    first_step: int | tf.Tensor = 0,
    shard: int = 0,
    shards: int = 1,
) -> tf.data.Dataset:
    """The endless training batches, one element a step, each row with its `position` in the stream.

    Row `(n - first) * sub_steps + j` of step `s` is stream position `(s * sub_steps + j) * batch_size + n`,
    where `n` runs over this shard's rows of the global batch, starting at `first`.

    prepared: the cache, whose `train` split is read.
    seed: decides the order.
    batch_size: the global batch, over all shards.
    sub_steps: how many batches one step uses.
    first_step: the step to start at. Earlier ones are not read.
    shard, shards: which part of each batch to yield, and of how many.
    """
    first, rows = _shard_rows(batch_size, shard, shards)
    span = sub_steps * batch_size
    first_step = tf.cast(first_step, tf.int64)
    start = first_step * span

    def positions(number: tf.Tensor) -> tf.Tensor:
        """This shard's positions in one step: [sub_steps, rows]."""
        starts = number * span + tf.range(sub_steps, dtype=tf.int64)[:, None] * batch_size
        return starts + tf.range(first, first + rows, dtype=tf.int64)

    def pieces(window: Batch, shuffled: tf.Tensor, begin: tf.Tensor, end: tf.Tensor) -> tf.data.Dataset:
        """This window's rows of each step that it overlaps. `rebatch` joins steps that span windows."""

        def piece(number: tf.Tensor) -> Batch:
            wanted = tf.reshape(positions(number), [-1])
            return _gather(window, tf.gather(shuffled, wanted[(wanted >= begin) & (wanted < end)] - begin))

        return tf.data.Dataset.range(tf.maximum(begin, start) // span, (end - 1) // span + 1).map(piece)

    def step(number: tf.Tensor, batch: Batch) -> Batch:
        if sub_steps > 1:
            row = np.arange(rows * sub_steps)
            batch = _gather(batch, row % sub_steps * rows + row // sub_steps)
        batch = {**batch, POSITION: tf.reshape(tf.transpose(positions(number)), [rows * sub_steps])}
        batch = _randomly_cropped(batch, prepared.spec, seed) if prepared.stored_size else batch
        return _mirrored(batch, prepared.spec, seed) if prepared.mirror else batch

    windows = _windows(_Blocks(prepared, "train"), seed, start).prefetch(1)
    batches = windows.flat_map(pieces).rebatch(rows * sub_steps, drop_remainder=True)
    return in_order(tf.data.Dataset.zip((tf.data.Dataset.range(first_step, _FOREVER), batches)).map(step))


@_without_autograph
def eval_stream(
    prepared: Prepared,
    split: str,
    *,
    batch_size: int,
    shard: int = 0,
    shards: int = 1,
    limit: int | None = None,
) -> tf.data.Dataset:
    """One pass over a split in stored order. The last batch is padded with rows whose `mask` is 0.

    split: train, validation or test.
    prepared, batch_size, shard, shards: as for `train_stream`.
    limit: how many examples to read. None is all.
    """
    first, rows = _shard_rows(batch_size, shard, shards)
    blocks = _Blocks(prepared, split)
    count = blocks.examples if limit is None else min(limit, blocks.examples)
    if count < 0:
        raise UserError(f"The number of examples must be 0 or more, not {limit}.")

    def this_shard(number: tf.Tensor, batch: Batch) -> Batch:
        position = tf.ensure_shape(
            number * batch_size + tf.range(first, first + rows, dtype=tf.int64), [rows]
        )
        batch = _gather(batch, tf.minimum(position, count - 1) % batch_size)
        for field in (x for x in prepared.spec.fields if x.is_picture and prepared.stored_size):
            batch[field.name] = cropping.centre(batch[field.name], field.shape)
        return {**batch, POSITION: position, MASK: tf.cast(position < count, tf.float32)}

    steps = math.ceil(count / batch_size)
    batches = blocks.read(*blocks.table()).rebatch(batch_size).take(steps).enumerate().map(this_shard)
    return in_order(batches.apply(tf.data.experimental.assert_cardinality(steps)))


def without_offset(field: Field, values: tf.Tensor) -> tf.Tensor:
    """A field's stored values as a stream gives them. Accelerators have no float64."""
    return tf.cast(values - np.array(field.offset), tf.float32) if field.offset else values


class _Blocks:
    """The block files of one split."""

    def __init__(self, prepared: Prepared, split: str) -> None:
        self._fields = prepared.uncropped.spec.fields
        self._prefixes = [f"{prepared.path}/{segment.name}-" for segment in prepared.shards_of(split)]
        self._sizes = [segment.examples for segment in prepared.shards_of(split)]
        self._checksums = [x for segment in prepared.shards_of(split) for x in prepared.checksums(segment)]
        self.rows = cache.block_rows(self._fields)
        self._per_segment = [math.ceil(size / self.rows) for size in self._sizes]
        self.examples = sum(self._sizes)
        self.count = sum(self._per_segment)

    def table(self) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Each block's path, number of rows and checksum. Paths are made in the graph, to keep it small."""
        numbers = tf.ragged.range(tf.constant(self._per_segment, tf.int64))
        segment, number = numbers.value_rowids(), numbers.flat_values
        paths = tf.strings.join([tf.gather(self._prefixes, segment), tf.strings.as_string(number), ".block"])
        left = tf.gather(tf.constant(self._sizes, tf.int64), segment) - number * self.rows
        return paths, tf.minimum(left, self.rows), tf.constant(self._checksums, tf.int64)

    def read(
        self, paths: tf.Tensor, lengths: tf.Tensor, sums: tf.Tensor, padded: bool = False
    ) -> tf.data.Dataset:
        """These blocks in order. Several are read at once, to hide a bucket's latency."""
        layout = cache.record_type(self._fields)

        def parse(path: tf.Tensor, length: tf.Tensor, checksum: tf.Tensor) -> Batch:
            content = checksums.read_checked(path, length * layout.itemsize, checksum)
            block = {}
            for field in self._fields:
                size, dtype = length * layout[field.name].itemsize, tf.as_dtype(field.dtype)
                column, content = content[:size], content[size:]
                if dtype != tf.uint8:
                    column = tf.bitcast(
                        tf.reshape(column, [-1, dtype.size] if dtype.size > 1 else [-1]), dtype
                    )
                column = tf.reshape(column, [length, math.prod(field.shape)])
                if padded:
                    column = tf.pad(column, [[0, self.rows - length], [0, 0]])
                column = tf.reshape(column, [-1, *field.shape])
                block[field.name] = without_offset(field, column)
            return block

        return tf.data.Dataset.from_tensor_slices((paths, lengths, sums)).map(
            parse, _PARALLEL_READS, deterministic=True
        )


def _windows(blocks: _Blocks, seed: int, start: tf.Tensor) -> tf.data.Dataset:
    """The windows from the one that holds position `start`: (rows, their order, first position, end)."""
    round_rows = min(_ROUND_ROWS, WINDOW_BLOCKS * blocks.rows)
    epochs = max(1, round_rows // blocks.examples) if blocks.count <= WINDOW_BLOCKS else 1

    def windows_of(round_: tf.Tensor) -> tf.data.Dataset:
        order = _permutations(seed, round_, 0, 1, blocks.count)
        paths, lengths, sums = (tf.gather(column, order) for column in blocks.table())
        sizes = epochs * tf.math.segment_sum(lengths, tf.range(blocks.count) // WINDOW_BLOCKS)
        ends = round_ * (epochs * blocks.examples) + tf.cumsum(sizes)

        def window(index: tf.Tensor) -> tuple[Batch, tf.Tensor, tf.Tensor, tf.Tensor]:
            part = slice(index * WINDOW_BLOCKS, (index + 1) * WINDOW_BLOCKS)
            stacked = (
                blocks.read(paths[part], lengths[part], sums[part], padded=True)
                .batch(WINDOW_BLOCKS)
                .get_single_element()
            )
            rows = {name: tf.reshape(column, [-1, *column.shape[2:]]) for name, column in stacked.items()}
            real = tf.where(tf.reshape(tf.sequence_mask(lengths[part], blocks.rows), [-1]))[:, 0]
            shuffled = tf.gather(real, _permutations(seed, round_, index + 1, epochs, tf.size(real)))
            return rows, shuffled, ends[index] - sizes[index], ends[index]

        return tf.data.Dataset.from_tensor_slices(tf.where(ends > start)[:, 0]).map(window)

    return tf.data.Dataset.range(start // (epochs * blocks.examples), _FOREVER).flat_map(windows_of)


def _randomly_cropped(batch: Batch, spec: DataSpec, seed: int) -> Batch:
    """A row's position decides where its pictures are cut."""
    cropped = dict(batch)
    for axis, side in enumerate(spec.image_shape[:2], 1):
        with tpu_random.at_offsets(batch[POSITION], seed=seed, mode="stream", consecutive=False):
            starts = tpu_random.integers([None, 1], f"crop/{axis}", 0, batch["image"].shape[axis] - side + 1)
        for name in (field.name for field in spec.fields if field.is_picture):
            cropped[name] = tf.gather(cropped[name], starts + tf.range(side), axis=axis, batch_dims=1)
    return cropped


def _mirrored(batch: Batch, spec: DataSpec, seed: int) -> Batch:
    """A row's position decides whether its pictures are flipped left to right."""
    with tpu_random.at_offsets(batch[POSITION], seed=seed, mode="stream", consecutive=False):
        flips = tpu_random.uniform([None, 1, 1, 1], "mirror") < 0.5
    if MIRRORED_CODE in batch:
        flips = tf.reshape(flips, [-1, *[1] * len(spec.field(CODE).shape)])
        others = {name: x for name, x in batch.items() if name != MIRRORED_CODE}
        return {**others, CODE: tf.where(flips, batch[MIRRORED_CODE], batch[CODE])}
    names = [field.name for field in spec.fields if field.is_picture]
    return {**batch, **{name: tf.where(flips, tf.reverse(batch[name], [2]), batch[name]) for name in names}}


def _gather(batch: Batch, rows: tf.Tensor) -> Batch:
    return {name: tf.gather(column, rows) for name, column in batch.items()}


def _shard_rows(batch_size: int, shard: int, shards: int) -> tuple[int, int]:
    """A shard's first row of the global batch, and its number of rows."""
    if not 0 <= shard < shards:
        raise UserError(f"There is no shard {shard} among {shards}.")
    if batch_size < 1 or batch_size % shards:
        raise UserError(
            f"The batch size must be a positive multiple of the {shards} shards, not {batch_size}."
        )
    return shard * batch_size // shards, batch_size // shards


def _permutations(
    seed: int, round_: tf.Tensor, draw: int | tf.Tensor, count: int, length: int | tf.Tensor
) -> tf.Tensor:
    """`count` permutations of `range(length)`, end to end. They sort raw Philox bits, which never change."""
    key = np.frombuffer(hashlib.sha256(f"tpugan stream {seed}".encode()).digest()[:8], "<u8")
    counter = tf.bitcast(tf.stack([tf.cast(draw, tf.int64) * 2**32, round_]), tf.uint64)
    length = tf.cast(length, tf.int32)
    words = tf.raw_ops.StatelessRandomUniformFullIntV2(
        shape=[count, length], key=key, counter=counter, alg=_PHILOX, dtype=tf.int64
    )
    return tf.reshape(tf.math.top_k(words, length).indices, [-1])
