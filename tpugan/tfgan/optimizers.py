"""A `tf.compat.v1.train` optimizer as a tpugan one. It keeps its own update rule, slots and names."""

from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow as tf

from tpugan import replicas, tf_private
from tpugan.errors import UserError
from tpugan.optimizers import Optimizer
from tpugan.optimizers.base import Updater

v1 = tf.compat.v1


def adapt_optimizer(given: Any, network: str) -> Optimizer:
    """Takes an optimizer or a function that makes one. Call it once in each training graph."""
    optimizer = given() if callable(given) else given
    if not hasattr(optimizer, "compute_gradients") or isinstance(optimizer, tf.keras.optimizers.Optimizer):
        raise UserError(
            f"{network}_optimizer must be a tf.compat.v1.train optimizer, such as AdamOptimizer(2e-4), or a "
            f"function that returns one, not {optimizer!r}."
        )
    if not isinstance(optimizer, v1.tpu.CrossShardOptimizer):
        return _V1Optimizer(inner=optimizer, network=network)
    inner, reduction, groups = tf_private.cross_shard_arguments(optimizer)
    if groups:
        raise UserError(
            f"{network}_optimizer has a group_assignment, but gradients are averaged over every shard. "
            "Leave it out."
        )
    # The step has already summed the gradients, so the CrossShardOptimizer is unwrapped.
    return _V1Optimizer(inner=inner, network=network, sums=reduction == v1.losses.Reduction.SUM)


def tensor_settings(optimizer: Any) -> Iterator[tf.Tensor]:
    """The settings that the graph computes, such as a learning rate that follows the global step."""
    for value in vars(optimizer).values():  # A wrapper holds another optimizer.
        if tf.is_symbolic_tensor(value) and value.graph is v1.get_default_graph():
            yield value
        elif hasattr(value, "apply_gradients"):
            yield from tensor_settings(value)


class _V1Optimizer(Optimizer):
    inner: Any = None
    network: str = ""
    # Whether the replicas' gradients are summed, and not averaged.
    sums: bool = False

    def make_updater(self, variables: Mapping[str, tf.Variable]) -> Updater:
        return _V1Updater(self, variables)


class _V1Updater(Updater):
    optimizer: _V1Optimizer

    def __init__(self, optimizer: _V1Optimizer, variables: Mapping[str, tf.Variable]) -> None:
        self.optimizer = optimizer
        self.variables = dict(variables)

    def state(self) -> dict[str, tf.Variable]:
        """Empty: a v1 optimizer adds its slots to the graph's global variables itself."""
        return {}

    def apply(self, gradients: Mapping[str, tf.Tensor]) -> None:
        inner, scale = self.optimizer.inner, replicas.count() if self.optimizer.sums else 1
        pairs = [(gradient * scale, self.variables[path]) for path, gradient in gradients.items()]
        # The scope gives Adam's powers the names that they have in TF-GAN's checkpoints.
        with v1.name_scope(f"{self.optimizer.network}_train/"):
            if type(inner).compute_gradients is not v1.train.Optimizer.compute_gradients:
                # An override may clip or scale, so call it on a surrogate loss that has the step's gradients.
                loss = tf.add_n([tf.reduce_sum(tf.stop_gradient(g) * weight) for g, weight in pairs])
                pairs = inner.compute_gradients(loss, [weight for _, weight in pairs])
            inner.apply_gradients(pairs)
