"""The context of the step being traced, for the layers and losses inside it.

Each replica is traced in a thread of its own, so the context is thread-local.
"""

import contextlib
import dataclasses
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tpugan.errors import UserError


@dataclasses.dataclass(frozen=True)
class Replicas:
    """How many replicas run the step, and the engine's all-reduce, which sums a list of tensors across them."""

    count: int = 1
    sum: Callable[[Sequence[tf.Tensor]], Sequence[tf.Tensor]] = list


@dataclasses.dataclass(frozen=True)
class StepContext:
    step: tf.Tensor | None = None
    replicas: Replicas = dataclasses.field(default_factory=Replicas)
    training: bool = False
    # Each declared period, and whether its work is due.
    due: Mapping[int, bool] = dataclasses.field(default_factory=dict)
    # The networks whose running state (batch-norm averages, say) may change in this sub-step.
    learning: frozenset[str] = frozenset()
    # Whether the network being called is one of those.
    updates_state: bool = True
    # Whether layers' inputs and outputs are being recorded, so that none may be fused with its neighbour.
    records_layers: bool = False
    # Whether the networks are called only to make their variables.
    builds: bool = False
    # [N, classes], for a sample between classes. A generator's `one_hot` gives these in place of the label's.
    class_weights: tf.Tensor | None = None


_thread = threading.local()


def current() -> StepContext:
    return getattr(_thread, "context", None) or StepContext()


@contextlib.contextmanager
def changed(**changes: Any) -> Iterator[None]:
    outer = current()
    _thread.context = dataclasses.replace(outer, **changes)
    try:
        yield
    finally:
        _thread.context = outer


def current_step() -> tf.Tensor:
    """The number of finished training steps, as an int64 scalar. For use in networks and losses."""
    step = current().step
    if step is None:
        raise UserError("tpugan.current_step() works only while a step runs: call it in `call` or a loss.")
    return step


def is_due(period: int) -> bool:
    """Whether work done every `period` steps belongs to the step being traced: a bool, false outside training.

    period: 1, or one of the model's `periods()`.
    """
    context = current()
    if period == 1 or not context.training:
        return context.training
    if period not in context.due:
        raise UserError(f"is_due({period}) needs {period} among the model's periods().")
    return context.due[period]
