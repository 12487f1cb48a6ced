"""Runs TF1-style networks inside a step that is a `tf.function`.

Such code creates its variables by name, and leaves updates and regularizers in the graph's collections.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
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
def forward_pass(networks: Networks) -> Iterator["PassState"]:
    """One pass through the user's functions. The first makes the variables, and later ones reuse them."""
    first = not networks.generator.layer.built
    with (
        _emptied(*_PER_PASS_COLLECTIONS),
        v1.variable_scope(
            v1.get_variable_scope(), reuse=v1.AUTO_REUSE, use_resource=True, auxiliary_name_scope=False
        ),
        v1.name_scope(""),
        tf_private.hashable_tensors(),
        tf_private.no_cross_replica_sums() if first else _reusing_variables(),
    ):
        yield PassState(networks)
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


class PassState:
    """The variables that no optimizer trains, during one pass of training.

    A `tf.function` runs every update that is traced into it, in order. TF-GAN's graph runs only those that a loss
    waits for, such as spectral norm's power iteration, and those collected for the network that is being trained.
    """

    def __init__(self, networks: Networks) -> None:
        self._graph, context = v1.get_default_graph(), step_context.current()
        self._state = [
            _Held(weight.variable, weight.variable.read_value(), name in context.learning)
            for name, network in (networks.items() if context.training else ())
            for weight in network.weights.values()
            if not weight.trainable
        ]
        self._earlier = set(self._graph.get_operations() if self._state else ())

    def from_the_same_state(self, network: Callable[..., Any]) -> Callable[..., Any]:
        """Each call starts from the pass's first power-iteration vectors, so all share one normalised weight."""
        overwritten: list[_Held] = []

        def call(*arguments: Any, **options: Any) -> Any:
            for held in overwritten:
                held.restore()
            earlier = set(self._graph.get_operations() if self._state else ())
            outputs = network(*arguments, **options)
            overwritten[:] = self._written_for(outputs, earlier, "AssignVariableOp")
            return outputs

        return call

    def finish(self, losses: Any) -> None:
        """Undoes the updates that TF-GAN would not have run for these losses."""
        needed = self._written_for(
            losses, self._earlier, ("Assign", "ResourceScatter", "ResourceStridedSlice")
        )
        for held in self._state:
            if not (held.is_learning or held in needed):
                held.restore()

    def _written_for(
        self, results: Any, earlier: set[tf.Operation], kinds: str | tuple[str, ...]
    ) -> list["_Held"]:
        """Those that an op of these `kinds`, and not among the `earlier`, changes on the way to `results`."""
        handles, seen = set(), set(earlier)
        waiting = [x.op for x in tf.nest.flatten(results) if self._state and tf.is_symbolic_tensor(x)]
        while waiting:
            if (op := waiting.pop()) not in seen:
                seen.add(op)
                waiting += [*(x.op for x in op.inputs), *op.control_inputs]
                if op.type.startswith(kinds):
                    handles.add(op.inputs[0].op)
        return [held for held in self._state if self._graph.capture(held.variable.handle).op in handles]


@dataclasses.dataclass(eq=False)
class _Held:
    variable: tf.Variable
    first_value: tf.Tensor
    is_learning: bool

    def restore(self) -> None:
        self.variable.assign(self.first_value, read_value=False)
