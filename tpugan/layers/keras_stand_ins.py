"""What Keras's batch norm, random functions and `add_loss` do while a step calls a network.

Each stand-in gets the original first, and leaves to it whatever is not its business.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from tpugan import replicas, step_context, tf_private, tpu_random
from tpugan.errors import UserError

Original = Callable[..., Any]

# Each replica is traced in a thread of its own.
_thread = threading.local()


@contextlib.contextmanager
def standing_in(network: str) -> Iterator[None]:
    """For one call of the network of this name."""
    stand_ins = tf_private.KerasStandIns(_batch_norm, _add_loss, _dropout, _normal, _uniform)
    outer, _thread.network = getattr(_thread, "network", None), network
    try:
        with tf_private.keras_replaced(stand_ins):
            yield
    finally:
        _thread.network = outer


@contextlib.contextmanager
def added_losses() -> Iterator[list[tuple[str, tf.Tensor]]]:
    """Fills with a network's name and a scalar for each activity regularizer and `add_loss` that runs."""
    _thread.losses, _thread.graph = [], tf.compat.v1.get_default_graph()
    try:
        yield _thread.losses
    finally:
        _thread.losses = None


def _network() -> str | None:
    """The network that this thread is calling, unless Keras is only working out shapes."""
    return None if tf_private.infers_shapes() else getattr(_thread, "network", None)


def _add_loss(original: Original, layer: Any, *losses: Any, **options: Any) -> None:
    network, found = _network(), getattr(_thread, "losses", None)
    if not network or found is None:
        return original(layer, *losses, **options)
    if tf.compat.v1.get_default_graph() is not _thread.graph:
        raise UserError(
            f"A {type(layer).__name__} in {network} adds a loss inside a loop, a branch or a tf.function, from "
            "where no gradient can reach it. Return the value from there, and add it outside."
        )
    options.pop("inputs", None)
    for loss in tf.nest.flatten([losses, options]):
        if (value := loss() if callable(loss) else loss) is not None:
            found.append((network, tf.reduce_sum(tf.cast(value, tf.float32))))


def _batch_norm(original: Original, layer: Any, inputs: Any, training: Any = None, mask: Any = None) -> Any:
    """With the moments of the global batch. As in `BatchNorm`, only a network that learns updates its averages."""
    if not _network() or tf.is_tensor(training) or not training or not layer.trainable:
        return original(layer, inputs, training=training, mask=mask)
    for option in ("renorm", "virtual_batch_size", "adjustment"):
        if getattr(layer, option, None):
            raise UserError(
                f"A BatchNormalization in {_network()} has `{option}`, which cannot be computed across "
                "replicas. Leave that option out."
            )
    values, rank = tf.cast(inputs, tf.float32), inputs.shape.rank
    channels = [axis % rank for axis in tf.nest.flatten(layer.axis)]
    axes = [axis for axis in range(rank) if axis not in channels]

    def spread(vector: Any) -> tf.Tensor:
        shape = [size if axis in channels else 1 for axis, size in enumerate(values.shape)]
        return tf.reshape(tf.cast(tf.convert_to_tensor(vector), tf.float32), shape)

    def average(terms: tf.Tensor) -> tf.Tensor:
        if mask is None:
            return replicas.mean(terms, axes)
        counts = tf.cast(mask, tf.float32)[..., None]
        return tf.math.divide_no_nan(replicas.mean(terms * counts, axes), replicas.mean(counts, axes))

    mean = average(values)
    centred = values - spread(mean)
    variance = average(tf.square(centred))
    if step_context.current().updates_state:
        for moving, moment in ((layer.moving_mean, mean), (layer.moving_variance, variance)):
            before = tf.convert_to_tensor(moving)
            moving.assign(before + (1 - layer.momentum) * (tf.reshape(moment, before.shape) - before))
    scale = tf.math.rsqrt(spread(variance) + layer.epsilon)
    outputs = centred * (scale * spread(layer.gamma) if layer.scale else scale)
    return tf.cast(outputs + spread(layer.beta) if layer.center else outputs, layer.compute_dtype)


def _dropout(
    original: Original, x: Any, rate: Any, noise_shape: Any = None, *others: Any, **options: Any
) -> Any:
    shape = tf.shape(x) if noise_shape is None else noise_shape
    if not tf.is_tensor(shape):
        shape = [tf.shape(x)[axis] if size is None else size for axis, size in enumerate(shape)]
    draw = _draw(shape)
    if not draw or len(draw[0]) != len(x.shape):
        return original(x, rate, noise_shape, *others, **options)
    rate = tf.cast(rate, tf.float32)
    kept = tf.cast(tpu_random.uniform(*draw) >= rate, tf.float32)
    return x * tf.cast(kept * tf.math.divide_no_nan(1.0, 1 - rate), x.dtype)


def _normal(
    original: Original,
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = "float32",
    *a: Any,
    **k: Any,
) -> Any:
    if not (draw := _draw(shape)):
        return original(shape, mean, stddev, dtype, *a, **k)
    values = tpu_random.normal(*draw, tf.cast(mean, tf.float32), tf.cast(stddev, tf.float32))
    return tf.cast(values, dtype or "float32")


def _uniform(
    original: Original,
    shape: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = "float32",
    *a: Any,
    **k: Any,
) -> Any:
    is_floating = tf.as_dtype(dtype or "float32").is_floating
    maxval = 1 if maxval is None and is_floating else maxval
    if not is_floating or not (draw := _draw(shape)):
        return original(shape, minval, maxval, dtype, *a, **k)
    values = tpu_random.uniform(*draw, tf.cast(minval, tf.float32), tf.cast(maxval, tf.float32))
    return tf.cast(values, dtype or "float32")


def _draw(shape: Any) -> tuple[list[int | None], str] | None:
    """The shape and stream for `tpu_random`, if the draw has a row for each example.

    A network's draws are numbered as they come, so a shared layer and a second pass get noise of their own. The
    body of a loop is traced once, and would get the same noise in every round.
    """
    network = _network()
    if not network or tf_private.in_loop(tpu_random.current_offsets(network).graph):
        return None
    offsets, sizes = tpu_random.current_offsets(network), tf.fill(tf.cast(shape, tf.int32), 0).shape
    if not sizes.rank or sizes[0] != offsets.values.shape[0] or not sizes[1:].is_fully_defined():
        return None
    prefix = "/".join((*offsets.scopes, network, "draws", ""))
    return sizes.as_list(), f"{network}/draws/{sum(x.startswith(prefix) for x in offsets.drawn or ())}"
