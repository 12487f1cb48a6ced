"""A few steps of a model on an engine, for the checks that compare two runs."""

import contextlib
import functools
from collections.abc import Iterator
from typing import NamedTuple

from tpugan.data import Prepared
from tpugan.engines.engine import Cluster, Engine, Logs, training_input
from tpugan.models import Model
from tpugan.optimizers import KFAC, SGD, Adam, RMSProp
from tpugan.state import Setup, Weights


def with_sgd(model: Model, learning_rate: float) -> Model:
    """Adam and RMSProp magnify rounding, so runs are compared with SGD in their place."""
    for name, value in model.settings().items():
        if isinstance(value, Adam | RMSProp):
            model = model.replace(**{name: SGD(learning_rate, momentum=0.5, clip_norm=value.clip_norm)})
        elif isinstance(value, KFAC):
            model = model.replace(**{name: value.replace(first_order=SGD(learning_rate, momentum=0.5))})
    return model


class Trial(NamedTuple):
    setup: Setup
    prepared: Prepared
    batch_size: int
    # What training reads, if that is not `prepared`.
    codes: Prepared | None = None

    @contextlib.contextmanager
    def engine(self, cluster: Cluster, weights: Weights) -> Iterator[Engine]:
        with contextlib.closing(cluster.engine(self.setup, training=True)) as engine:
            engine.load(weights)
            yield engine

    def advance(self, engine: Engine, step: int, until: int) -> list[Logs]:
        """Trains an engine that is at `step`."""
        stream_from = functools.partial(training_input, self.codes or self.prepared, self.setup)
        logs: list[Logs] = []
        while step + len(logs) < until:
            logs += engine.advance(stream_from, self.batch_size, until)
        return logs

    def train(self, engine: Engine, step: int, until: int) -> Weights:
        self.advance(engine, step, until)
        return engine.weights()
