"""Runs TF1-style networks inside a step that is a `tf.function`.

Such code creates its variables by name, and leaves updates and regularizers in the graph's collections.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from tpugan import step_context, tf_private
from tpugan.errors import UserError
from tpugan.models.network import Networks

v1 = tf.compat.v1

_PER_PASS_COLLECTIONS = (
    v1.GraphKeys.UPDATE_OPS,
    v1.GraphKeys.REGULARIZATION_LOSSES,
    v1.GraphKeys.LOSSES,
    v1.GraphKeys.SUMMARIES,
)


class ScopeLayer(tf.keras.layers.Layer):
    """Holds the variables of one variable scope for the step.

    The user's function runs outside Keras's `__call__`, which would cast its inputs and set `training` for it.
    """

    def __init__(self, scope: str) -> None:
        super().__init__()
        self.prefix = f"{scope}/"
        self.by_name: dict[str, tf.Variable] = {}

    def adopt_variables(self) -> None:
        self.by_name = {v.op.name.removeprefix(self.prefix): v for v in v1.global_variables(self.prefix)}
        self.built = True


@contextlib.contextmanager
def forward_pass(networks: Networks) -> Iterator[list[tf.Tensor]]:
    """One pass through the user's functions. The first makes the variables, and later ones reuse them.

    Add the pass's losses to the list that it yields.
    """
    first, losses = not networks.generator.layer.built, list[tf.Tensor]()
    with (
        _emptied(*_PER_PASS_COLLECTIONS),
        v1.variable_scope(
            v1.get_variable_scope(), reuse=v1.AUTO_REUSE, use_resource=True, auxiliary_name_scope=False
        ),
        v1.name_scope(""),
        tf_private.hashable_tensors(),
        tf_private.no_cross_replica_sums() if first else _reusing_variables(),
        _restoring_frozen_state(networks, losses),
    ):
        yield losses
    for network in networks.values() if first else ():
        network.layer.adopt_variables()


@contextlib.contextmanager
def _emptied(*keys: str) -> Iterator[None]:
    collections = [v1.get_collection_ref(key) for key in keys]
    before = [list(collection) for collection in collections]
    for collection in collections:
        collection.clear()
    try:
        yield
    finally:
        for collection, items in zip(collections, before, strict=True):
            collection[:] = items


@contextlib.contextmanager
def _reusing_variables() -> Iterator[None]:
    """Makes each variable look new when the pass first asks for it.

    A regularizer is applied only to a new variable, and every pass needs it applied to the current value.
    """
    listed = v1.get_collection_ref(v1.GraphKeys.GLOBAL_VARIABLES)
    variables, requested = list(listed), set()
    initializers = [variable.initializer for variable in variables]

    def get_as_new(getter: Callable[..., Any], name: str, *args: Any, **kwargs: Any) -> Any:
        variable = getter(name, *args, **kwargs)
        if name not in requested:
            requested.add(name)
            listed.extend([variable] if isinstance(variable, tf.Variable) else variable)
            if kwargs.get("regularizer"):
                with v1.name_scope(f"{name}/Regularizer/"):
                    if (loss := kwargs["regularizer"](variable)) is not None:
                        v1.add_to_collection(v1.GraphKeys.REGULARIZATION_LOSSES, loss)
        return variable

    def refuse(_: Any, **kwargs: Any) -> None:
        raise UserError(
            f"The variable {kwargs.get('name') or 'Variable'!r} is made anew each time its network runs, so "
            "it would never be trained. Make it with tf.compat.v1.get_variable or tf.compat.v1.layers, or "
            "move to tpugan.GAN, which takes Keras layers."
        )

    with (
        _emptied(v1.GraphKeys.GLOBAL_VARIABLES),
        v1.variable_scope(v1.get_variable_scope(), custom_getter=get_as_new, auxiliary_name_scope=False),
        tf.variable_creator_scope(refuse),
    ):
        yield
    for variable, initializer in zip(variables, initializers, strict=True):
        if variable.initializer is not initializer and tf.inside_function():
            raise UserError(
                f"init_from_checkpoint in a network would reset {variable.op.name} at every step. "
                "Pass warm_start_from to the estimator."
            )


@contextlib.contextmanager
def _restoring_frozen_state(networks: Networks, losses: Sequence[tf.Tensor]) -> Iterator[None]:
    """A `tf.function` runs every update traced into it, so undo those of the networks not being trained.

    An update that a loss waits for, as it does for spectral norm's power iteration, runs in TF-GAN too, and stays.
    """
    context = step_context.current()
    frozen = [net for name, net in networks.items() if context.training and name not in context.learning]
    state = [w.variable for network in frozen for w in network.weights.values() if not w.trainable]
    before = [variable.read_value() for variable in state]
    earlier = set(v1.get_default_graph().get_operations()) if state else set()
    yield
    written = _written_for(losses, earlier) if state else set()
    for variable, value in zip(state, before, strict=True):
        if v1.get_default_graph().capture(variable.handle).op not in written:
            variable.assign(value, read_value=False)


def _written_for(results: Sequence[tf.Tensor], earlier: set[tf.Operation]) -> set[tf.Operation]:
    """The handles of the variables that are changed on the way to `results`, by ops other than the `earlier`."""
    written, seen, waiting = set(), set(earlier), [result.op for result in results]
    while waiting:
        if (op := waiting.pop()) not in seen:
            seen.add(op)
            waiting += [*(x.op for x in op.inputs), *op.control_inputs]
            if op.type.startswith(("Assign", "ResourceScatter", "ResourceStridedSliceAssign")):
                written.add(op.inputs[0].op)
    return written
