"""Random numbers that are the same on any number of replicas.

A draw is Philox's output for the run's seed, the mode, the stream's `name` and each example's offset. Row i of a
draw belongs to example i, so the first axis of every `shape` is the batch, and may be None. A name can be drawn
once for each batch and `scope`.
"""

import contextlib
import dataclasses
import hashlib
import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import tensorflow as tf

from tpugan.errors import UserError

__all__ = [
    "add_random_offset_to_features",
    "bits",
    "integers",
    "normal",
    "scope",
    "set_random_offset_from_features",
    "uniform",
]

OFFSET_FEATURE = "_RANDOM_OFFSET"

_PHILOX = 1
_WORDS_PER_COUNT = 4
# Rows are padded to whole Philox counters and SIMD registers, so a row rounds alike anywhere in a batch.
_ROW_ALIGNMENT = 16

Shape: TypeAlias = Sequence[Any] | tf.TensorShape


@dataclasses.dataclass(frozen=True)
class _Offsets:
    values: tf.Tensor
    seed: int | tf.Tensor
    mode: str
    consecutive: bool
    graph: tf.Graph | None
    # The streams drawn so far. None while the networks are built, when layers have no unique stream names yet.
    drawn: set[str] | None
    scopes: tuple[str, ...] = ()


_thread = threading.local()


@contextlib.contextmanager
def _using(offsets: _Offsets | None) -> Iterator[None]:
    outer, _thread.offsets = getattr(_thread, "offsets", None), offsets
    try:
        yield
    finally:
        _thread.offsets = outer


def add_random_offset_to_features(dataset: tf.data.Dataset, start_offset: int = 0) -> tf.data.Dataset:
    """Numbers the examples of a dataset from `start_offset`. It yields a dict of features, or (that, labels).

    Call it after `repeat` and before `shard` and `batch`, so that no two examples share a number.
    """

    def add(offset: tf.Tensor, element: Any) -> Any:
        features = element[0] if isinstance(element, tuple) else element
        if not isinstance(features, Mapping):
            raise UserError("add_random_offset_to_features needs features in a dict, such as {'image': x}.")
        features = {**features, OFFSET_FEATURE: offset}
        return (features, *element[1:]) if isinstance(element, tuple) else features

    return dataset.enumerate(start_offset).map(add)


def set_random_offset_from_features(
    features: Mapping[str, tf.Tensor], *, seed: int = 0, mode: str = "train"
) -> None:
    """In your own `model_fn`, makes later draws use the batch's offsets. Each `seed` and `mode` has its own noise."""
    if OFFSET_FEATURE not in features:
        raise UserError("The features have no offsets. Pass the dataset to add_random_offset_to_features.")
    _thread.offsets = _Offsets(features[OFFSET_FEATURE], seed, mode, False, _graph(), set())


def at_offsets(
    values: tf.Tensor | None, *, seed: int | tf.Tensor, mode: str, consecutive: bool, checked: bool = True
) -> contextlib.AbstractContextManager[None]:
    """Sets the offsets for one batch. If they are `consecutive` (n, n + 1, ...), one op draws all the rows."""
    drawn: set[str] | None = set() if checked else None
    return _using(None if values is None else _Offsets(values, seed, mode, consecutive, _graph(), drawn))


@contextlib.contextmanager
def scope(name: str) -> Iterator[None]:
    """Prefixes the streams drawn inside, so that a second pass through a network gets noise of its own."""
    outer = getattr(_thread, "offsets", None)
    with _using(outer and dataclasses.replace(outer, scopes=(*outer.scopes, name))):
        yield


def repeated(count: int, round: int | tf.Tensor = 0) -> contextlib.AbstractContextManager[None]:
    """For a batch in which each example stands `count` times running. Each copy, in each `round` of a loop, gets
    noise of its own.
    """
    outer = current_offsets("repeated")
    values = tf.cast(outer.values, tf.int64)[:, None] * count + tf.range(count, dtype=tf.int64)
    # A stream's name is fixed when it is traced, so the round goes into the seed's upper half.
    seed = tf.bitwise.bitwise_xor(tf.cast(outer.seed, tf.int64), tf.cast(round, tf.int64) * 2**32)
    scopes = (*outer.scopes, "repeated")
    return _using(dataclasses.replace(outer, values=tf.reshape(values, [-1]), seed=seed, scopes=scopes))


def bits(shape: Shape, name: str) -> tf.Tensor:
    """Uniform uint32 values from the stream `name`. The first axis of `shape` is the batch."""
    return _trim(_aligned_bits(shape, name), shape)


def uniform(shape: Shape, name: str, minval: Any = 0.0, maxval: Any = 1.0) -> tf.Tensor:
    """minval + (maxval - minval) * u in float32, where u is uniform in (0, 1) and comes from the stream `name`."""
    return _trim(_open_unit_interval(_aligned_bits(shape, name)), shape) * (maxval - minval) + minval


def normal(shape: Shape, name: str, mean: Any = 0.0, stddev: Any = 1.0) -> tf.Tensor:
    """mean + stddev * sqrt(2) * erfinv(2u - 1), with u as in `uniform`. The tails end at 5.3 deviations."""
    unit = _open_unit_interval(_aligned_bits(shape, name))
    return _trim(math.sqrt(2) * tf.math.erfinv(2 * unit - 1), shape) * stddev + mean


def integers(shape: Shape, name: str, minval: int, maxval: int) -> tf.Tensor:
    """Uniform int32 values in [minval, maxval) from the stream `name`."""
    return minval + tf.cast(tf.bitwise.right_shift(bits(shape, name), 1), tf.int32) % (maxval - minval)


def uniform_per_example(like: tf.Tensor, name: str, minval: float = 0.0, maxval: float = 1.0) -> tf.Tensor:
    """One uniform value for each example, shaped to broadcast against the batch `like`."""
    return uniform([None] + [1] * (like.shape.rank - 1), name, minval, maxval)


def _open_unit_interval(words: tf.Tensor) -> tf.Tensor:
    top = tf.bitcast(tf.bitwise.right_shift(words, 9), tf.int32)
    return (tf.cast(top, tf.float32) + 0.5) * 2.0**-23


def _aligned_bits(shape: Shape, name: str) -> tf.Tensor:
    offsets = current_offsets(name)
    stream = "/".join((*offsets.scopes, name))
    if offsets.drawn is not None:
        if stream in offsets.drawn:
            raise UserError(
                f"The random stream {stream!r} was drawn twice for one batch, which would repeat its values. "
                "Give each draw a name of its own, and put each pass through a network in a tpu_random.scope."
            )
        offsets.drawn.add(stream)
    rows, row_shape = _split_shape(shape, name)
    if rows is not None and offsets.values.shape[0] not in (None, rows):
        raise UserError(
            f"The first axis of the random draw {name!r} must be the batch, "
            f"{offsets.values.shape[0]}, not {rows}."
        )
    width = -(-math.prod(row_shape) // _ROW_ALIGNMENT) * _ROW_ALIGNMENT
    digest = hashlib.blake2b(f"{offsets.mode}:{stream}".encode(), digest_size=8).digest()
    key = tf.constant([int.from_bytes(digest, "little")], tf.uint64)
    values = tf.cast(offsets.values, tf.int64)

    def rows_from(offset: tf.Tensor, count: int | tf.Tensor) -> tf.Tensor:
        counter = tf.stack([offset * (width // _WORDS_PER_COUNT), tf.cast(offsets.seed, tf.int64)])
        return tf.raw_ops.StatelessRandomUniformFullIntV2(
            shape=[count, width], key=key, counter=tf.cast(counter, tf.uint64), alg=_PHILOX, dtype=tf.uint32
        )

    if offsets.consecutive:
        return rows_from(values[0], values.shape[0] or tf.shape(values)[0])
    return tf.map_fn(lambda offset: rows_from(offset, 1)[0], values, fn_output_signature=tf.uint32)


def _trim(aligned: tf.Tensor, shape: Shape) -> tf.Tensor:
    row_shape = _split_shape(shape, "")[1]
    return tf.reshape(aligned[:, : math.prod(row_shape)], [-1, *row_shape])


def _split_shape(shape: Shape, name: str) -> tuple[int | None, list[int]]:
    sizes = list(tf.fill(shape, 0).shape if tf.is_tensor(shape) else shape)
    known = [tf.get_static_value(size) if tf.is_tensor(size) else size for size in sizes]
    if not known or any(size is None for size in known[1:]):
        raise UserError(f"The random draw {name!r} needs a shape of [batch, fixed sizes...], not {shape}.")
    return (None if known[0] is None else int(known[0])), [int(size) for size in known[1:]]


def _graph() -> tf.Graph | None:
    return None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()


def current_offsets(name: str) -> _Offsets:
    offsets = getattr(_thread, "offsets", None)
    graph = _graph()
    # A branch or a loop body is a nested graph, and may use the offsets of an outer one.
    while offsets and graph is not None and graph is not offsets.graph:
        graph = getattr(graph, "outer_graph", None)
    # A graph would capture eager offsets as constants. That is harmless only while Keras builds a layer.
    captured = offsets and offsets.graph is None and _graph() is not None and offsets.drawn is not None
    if offsets is None or graph is not offsets.graph or captured:
        raise UserError(
            f"The random draw {name!r} has no example offsets. Pass your dataset to "
            "tpu_random.add_random_offset_to_features, and in a model_fn of your own call "
            "tpu_random.set_random_offset_from_features first."
        )
    return offsets
