"""Moves weights into and out of an Estimator's session."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from more_itertools import constrained_batches

from tpugan.engines.model_fn import STATE_COLLECTION
from tpugan.errors import RunError
from tpugan.state import Weights

v1 = tf.compat.v1

# With a remote worker a session run is one gRPC message, which cannot reach 2 GiB.
PIECE_BYTES = 2**28


class Loader:
    """Starts a session from given weights, and then lets go of them.

    Running the variables' own initializers first would leave their values in the session as constants.
    """

    def __init__(self, weights: Weights) -> None:
        self._weights = weights

    def scaffold(self) -> Any:
        (state,) = v1.get_collection(STATE_COLLECTION)
        self.variables = state.variables
        self._feeds = {name: v1.placeholder(variable.dtype) for name, variable in self.variables.items()}
        self._assign = {
            name: tf.raw_ops.AssignVariableOp(resource=variable.handle, value=self._feeds[name])
            for name, variable in self.variables.items()
        }
        # Estimator wants a saver, which it never runs, and would spend two session runs on checks.
        saver, nothing_missing = v1.train.Saver([state.step], sharded=True), tf.constant([], tf.string)
        v1.add_to_collection(v1.GraphKeys.SAVERS, saver)
        return v1.train.Scaffold(
            init_op=tf.no_op(),
            init_fn=self._load,
            ready_op=nothing_missing,
            ready_for_local_init_op=nothing_missing,
            saver=saver,
        )

    def _load(self, _: Any, session: Any) -> None:
        if not self._weights:  # A recovered session would start the input again at a position that is stale.
            raise RunError("The session with the devices was lost. Run the same command to resume.")
        for names in self._pieces():
            feeds = {self._feeds[name]: self._weights[name] for name in names}
            session.run([self._assign[name] for name in names], feeds)
        self._weights = {}
        # Looked for only now, since on a TPU a metric_fn makes its variables after the scaffold.
        ours = {variable.name for variable in self.variables.values()}
        everything = session.graph.get_collection(v1.GraphKeys.GLOBAL_VARIABLES)
        if others := [variable.initializer for variable in everything if variable.name not in ours]:
            session.run(others)

    def read(self, session: Any) -> Weights:
        weights = {}
        for names in self._pieces():
            weights.update(session.run({name: self.variables[name] for name in names}))
        return {name: np.asarray(value) for name, value in weights.items()}

    def _pieces(self) -> Iterator[tuple[str, ...]]:
        """The variables' names, in groups that fit one session run. A larger variable goes alone."""
        sizes = {name: x.shape.num_elements() * x.dtype.size for name, x in self.variables.items()}
        return constrained_batches(sizes, PIECE_BYTES, get_len=sizes.__getitem__, strict=False)
