"""The problems that a check finds: mainly ops that would fail on a TPU, or silently change the run."""

import dataclasses
from collections.abc import Iterator
from typing import Literal

import tensorflow as tf

from tpugan.steps import stray_noise
from tpugan.tf_private import graphs_in
from tpugan.tracebacks import op_frames, users_line

Kind = Literal[
    "uneven_batch",
    "model_error",
    "python_op",
    "random_op",
    "dynamic_shape",
    "compiler",
    "memory",
    "estimator",
    "device",
]

PYTHON_OPS = frozenset({"PyFunc", "PyFuncStateless", "EagerPyFunc"})
_OPAQUE = (tf.resource, tf.variant)
_ADVICE: dict[Kind, str] = {
    "python_op": "{place} is a Python op, and a TPU runs no Python. Write it in TensorFlow ops.",
    "random_op": stray_noise.ADVICE,
    "dynamic_shape": (
        "{place} has a dynamic shape: its size depends on the data, and a TPU needs every shape fixed. "
        "Keep the shape and multiply by a mask, or use tf.where(condition, x, y)."
    ),
}


@dataclasses.dataclass(frozen=True)
class Problem:
    """One finding of `check`: its `kind` for scripts, and a `message` with the cause and the fix."""

    kind: Kind
    message: str


def diagnose(graph: tf.Graph, rows: int) -> list[Problem]:
    """One problem for each offending line. `rows` is the number of examples in a pass through a network."""
    problems: dict[tuple[Kind, str], Problem] = {}
    for part in graphs_in(graph):
        for kind, op in _offending_ops(part, rows):
            place = users_line(op_frames(op)) or f"The op {op.name}"
            state = "stateful" if op.op_def.is_stateful else "stateless"
            problems.setdefault((kind, place), Problem(kind, _ADVICE[kind].format(place=place, state=state)))
    return list(problems.values())


def _offending_ops(graph: tf.Graph, rows: int) -> Iterator[tuple[Kind, tf.Operation]]:
    varying: set[str] = set()  # Ops whose values are not known until the step runs.
    for op in graph.get_operations():
        if op.type in PYTHON_OPS:
            yield "python_op", op
        elif _is_unsafe_random(op, rows):
            yield "random_op", op
        elif _has_data_dependent_shape(op, varying):
            yield "dynamic_shape", op
        reads_values = op.type not in ("Shape", "ShapeN", "Size", "Rank")
        if op.type == "Placeholder" or (reads_values and any(x.op.name in varying for x in op.inputs)):
            varying.add(op.name)


def _is_unsafe_random(op: tf.Operation, rows: int) -> bool:
    if not stray_noise.is_stray(op):
        return False
    # Stateless noise is harmless unless it is per example.
    return stray_noise.keeps_state(op) or (bool(op.outputs[0].shape.rank) and op.outputs[0].shape[0] == rows)


def _has_data_dependent_shape(op: tf.Operation, varying: set[str]) -> bool:
    """Whether the op's inputs have static shapes, and its output's shape depends on their values."""
    if any(x.dtype in _OPAQUE for x in (*op.inputs, *op.outputs)) or op.type == "Placeholder":
        return False
    # Later outputs may be scratch space of no fixed size, as a fused batch norm's are.
    if not op.outputs or op.outputs[0].shape.is_fully_defined():
        return False
    if not all(x.shape.is_fully_defined() for x in op.inputs):
        return False
    read = [x for x in op.inputs if x.op.name in varying]
    # TensorFlow may also lose a shape that XLA can work out, as in a reshape by computed constants.
    return bool(read) and (len(read) == len(op.inputs) or any(not x.dtype.is_floating for x in read))
