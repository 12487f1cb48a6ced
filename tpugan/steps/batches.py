"""From the input's features to the batch that a model sees."""

import contextlib
from collections.abc import Iterator, Mapping

import tensorflow as tf

from tpugan import tpu_random
from tpugan.data.spec import MASK, POSITION
from tpugan.errors import UserError
from tpugan.models import units
from tpugan.models.frozen import with_codes
from tpugan.models.model import Batch
from tpugan.state import State

Features = Mapping[str, tf.Tensor]


@contextlib.contextmanager
def model_batch(state: State, features: Features, seed: int | tf.Tensor, mode: str) -> Iterator[Batch]:
    """Scales the values, and points `tpu_random` at these rows.

    Positions come from tpugan's own stream, in order. Offsets come from a user's input, in any order.
    """
    setup = state.setup
    batch = {name: units.to_model(setup.model, setup.data, name, x) for name, x in features.items()}
    batch.pop(MASK, None)
    consecutive = tpu_random.OFFSET_FEATURE not in batch
    if not consecutive:
        batch[POSITION] = batch.pop(tpu_random.OFFSET_FEATURE)
    with tpu_random.at_offsets(batch.get(POSITION), seed=seed, mode=mode, consecutive=consecutive):
        yield with_codes(setup.model, state.networks, batch)


def row_count(features: Features) -> int | tf.Tensor:
    first = next(iter(features.values()))
    return tf.compat.dimension_value(first.shape[0]) or tf.shape(first)[0]


def split_parts(features: Features, parts: int) -> list[Features]:
    """Consecutive rows go to consecutive parts of the step, so any even split over shards is right."""
    if parts == 1:
        return [features]
    rows = row_count(features)
    if isinstance(rows, int) and rows % parts:
        raise UserError(
            f"One step takes {parts} batches of fresh examples, so each shard's input batch must be a "
            f"multiple of {parts}, not {rows}. Multiply train_batch_size by {parts}."
        )
    return [{name: values[part::parts] for name, values in features.items()} for part in range(parts)]


def require_per_example(kind: str, name: str, value: object, rows: int | tf.Tensor) -> None:
    wanted = [rows if isinstance(rows, int) else None]
    shape = getattr(value, "shape", None)
    if not tf.is_tensor(value) or not tf.TensorShape(shape).is_compatible_with(wanted):
        found = repr(value) if shape is None else f"shape {shape}"
        raise UserError(
            f"The {kind} {name!r} is not per-example: it must have one value for each example, shape "
            f"({wanted[0]},), not {found}. Reduce over every axis but the first, as "
            "tpugan.losses.mean_per_example does."
        )
