"""What training and evaluation ask of an engine."""

import abc
import collections
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Protocol

import numpy as np
import tensorflow as tf

from tpugan.data import Prepared, train_stream
from tpugan.models import Model
from tpugan.state import MetricFn, Setup, Weights
from tpugan.steps import due_at, metric_sums

# One step's logs, by the names that the train step gave them.
Logs = dict[str, np.ndarray]


class Input(Protocol):
    """Makes one host's rows of a stream of global batches."""

    def __call__(self, *, batch_size: int, shard: int, shards: int) -> tf.data.Dataset: ...


def training_input(prepared: Prepared, setup: Setup, first_step: int) -> Input:
    stream = functools.partial(
        train_stream, prepared, seed=setup.seed, sub_steps=setup.parts, first_step=first_step
    )
    return lambda **share: stream(**share).prefetch(2)


class Engine(abc.ABC):
    """Holds one set of weights, and trains, evaluates or predicts with them."""

    @abc.abstractmethod
    def load(self, weights: Weights) -> None:
        """Sets every variable, the step among them. Comes before anything else."""

    @abc.abstractmethod
    def weights(self) -> Weights: ...

    @abc.abstractmethod
    def advance(self, stream_from: Callable[[int], Input], batch_size: int, until: int) -> list[Logs]:
        """Trains for at least one step and at most up to step `until`, and returns each step's logs.

        `stream_from(step)` is the training input from that step on. It is the same in every call.
        An engine may already have started on later steps, up to `until`.
        """

    def finish(self) -> list[Logs]:
        """Waits for the steps that `advance` started and did not report, and returns their logs."""
        return []

    @abc.abstractmethod
    def evaluate(
        self, stream: Input, examples: int, batch_size: int, metric_fn: MetricFn | None
    ) -> Mapping[str, float]:
        """The sums of `metric_sums` over a stream that holds `examples` examples."""

    @abc.abstractmethod
    def predict(self, stream: Input, batch_size: int) -> Iterator[dict[str, np.ndarray]]:
        """The predictions for each batch of the stream, padding and all."""

    def close(self) -> None:  # noqa: B027
        """Lets go of the devices."""


class Cluster(abc.ABC):
    """The devices and processes of a run. It is set up before TensorFlow does anything else."""

    engine_name: str
    replicas: int
    # "CPU", "GPU" or "TPU".
    kind: str
    description: str
    # Only the chief writes, validates and reports.
    is_chief: bool = True

    @abc.abstractmethod
    def engine(self, setup: Setup, *, training: bool) -> Engine: ...

    def total(self, value: int) -> int:
        """The sum of every process's value. All must call it together."""
        return value

    def wait_for_all(self) -> None:
        """Returns once every process has called it, and it is safe to exit."""
        self.total(0)

    def rounded_batch(self, batch_size: int) -> int:
        """The next size that the replicas divide. Outside training the batch size changes no result."""
        return -(-batch_size // self.replicas) * self.replicas


def steps_alike(model: Model, first: int, most: int) -> tuple[frozenset[int], int]:
    """The periodic work that is due after step `first`, and how many steps in a row share it, `most` at most."""
    due = due_at(model, first)
    return due, next((count for count in range(1, most) if due_at(model, first + count) != due), most)


def summed_metrics(
    batches: Iterable[Mapping[str, tf.Tensor]], metric_fn: MetricFn | None
) -> dict[str, float]:
    """`metric_sums` over the eval step's tensors for each batch."""
    totals: dict[str, float] = collections.defaultdict(float)
    for tensors in batches:
        with tf.device("/device:CPU:0"):
            for name, value in metric_sums(tensors, metric_fn).items():
                totals[name] += float(value)
    return totals


def per_replica_batches(host_batches: tf.data.Dataset, rows: int) -> tf.data.Dataset:
    """Cuts each of a host's batches into consecutive ones of `rows`, which its replicas take in turn."""
    if any(spec.shape[0] != rows for spec in host_batches.element_spec.values()):
        host_batches = host_batches.rebatch(rows, drop_remainder=True)
    return host_batches
