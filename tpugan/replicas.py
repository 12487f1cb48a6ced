"""Sums, moments and whole batches across replicas, through the engine's all-reduce. All have gradients of any order."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tpugan import step_context, tf_private, tpu_random
from tpugan.errors import UserError

__all__ = ["gather", "mean"]


def count() -> int:
    return step_context.current().replicas.count


def total(value: tf.Tensor) -> tf.Tensor:
    """The sum of every replica's `value`."""
    replicas = step_context.current().replicas
    if replicas.count == 1:
        return value

    # Every replica's loss depends on the sum, so its gradient is the sum of their gradients.
    @tf.custom_gradient
    def summed(part: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        return tf.ensure_shape(replicas.sum([part])[0], part.shape), summed

    return summed(tf.convert_to_tensor(value))


def mean(value: tf.Tensor, axes: int | Sequence[int] = 0) -> tf.Tensor:
    """The mean over `axes` of the global batch. The batch axis must be among them.

    Every replica gets the same result, as if one had the whole batch. With `accumulate` it covers one part of the
    batch, and outside training only the examples that are evaluated together.
    """
    if 0 not in np.mod(axes, len(value.shape) or 1).reshape(-1):
        raise UserError(f"replicas.mean must reduce the batch axis, 0, and not only {axes}.")
    return total(tf.reduce_mean(value, axes)) / count()


def gather(value: tf.Tensor) -> tf.Tensor:
    """The rows of the global batch, in order, from this shard's rows of numbers. It covers what `mean` does."""
    value = tf.convert_to_tensor(value)
    if not value.shape.rank:
        raise UserError("replicas.gather needs a tensor whose first axis is the batch, not a scalar.")
    if count() == 1:
        return value
    # Each replica fills its own place, and leaves zeros in the others'.
    is_own = tf.reshape(tf.equal(tf.range(count()), _index()), [-1] + [1] * value.shape.rank)
    return tf.reshape(total(tf.where(is_own, value[None], tf.zeros((), value.dtype))), [-1, *value.shape[1:]])


def _index() -> tf.Tensor:
    """Which shard this replica has. Positions tell, except those that a TPUEstimator's own input brings."""
    offsets = tpu_random.current_offsets("replicas.gather")
    if not offsets.consecutive:
        return tf_private.xla_replica_id()
    return tf.cast(offsets.values[0] // offsets.values.shape[0] % count(), tf.int32)


def moments(value: tf.Tensor, axes: Sequence[int]) -> tuple[tf.Tensor, tf.Tensor]:
    """The mean and variance of the global batch over its leading `axes`."""
    # Two passes: E[x^2] - E[x]^2 would save a sum, but loses digits when the mean is large.
    centre = mean(value, axes)
    return centre, mean(tf.math.squared_difference(value, centre), axes)
