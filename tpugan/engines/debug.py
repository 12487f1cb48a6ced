"""`--debug`: the real step, run eagerly on one replica, so that Python can look inside it."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import tensorflow as tf

from tpugan import steps
from tpugan.engines.engine import Cluster, Engine, Input, Logs, summed_metrics
from tpugan.engines.gradients import kernel_gradients
from tpugan.engines.non_finite import NonFiniteTracker
from tpugan.errors import RunError
from tpugan.state import MetricFn, Setup, State, Weights
from tpugan.step_context import Replicas
from tpugan.steps.logs import SCALAR


class DebugCluster(Cluster):
    engine_name = "debug"
    replicas = 1
    description = "one replica, eagerly"

    def __init__(self) -> None:
        self.kind = "GPU" if tf.config.get_visible_devices("GPU") else "CPU"

    def engine(self, setup: Setup, *, training: bool) -> Engine:
        return _DebugEngine(setup, training)


class _DebugEngine(Engine):
    def __init__(self, setup: Setup, training: bool) -> None:
        self._state = State(setup, training=training)
        self._batches: Iterator[dict[str, tf.Tensor]] | None = None

    def load(self, weights: Weights) -> None:
        self._state.assign(weights)
        self._batches = None

    def weights(self) -> Weights:
        return self._state.read()

    def advance(self, stream_from: Callable[[int], Input], batch_size: int, until: int) -> list[Logs]:
        state, model, step = self._state, self._state.setup.model, int(self._state.step)
        if self._batches is None:
            self._batches = iter(
                stream_from(step)(batch_size=batch_size // model.accumulate, shard=0, shards=1)
            )
        features, tracker = next(self._batches), NonFiniteTracker(state)
        with kernel_gradients(), tracker.watching():
            logs = steps.train_step(state, features, Replicas(), steps.due_at(model, step))
        names = [f"{objective}_loss" for objective in model.objectives()]
        losses = {name: logs[SCALAR + name] for name in names if SCALAR + name in logs}
        if finding := tracker.explain(losses):
            raise RunError(f"At step {step + 1}, {finding} What was saved before is intact.")
        return [{name: value.numpy() for name, value in logs.items()}]

    def evaluate(
        self, stream: Input, examples: int, batch_size: int, metric_fn: MetricFn | None
    ) -> Mapping[str, float]:
        batches = stream(batch_size=batch_size, shard=0, shards=1)
        return summed_metrics((steps.eval_step(self._state, features) for features in batches), metric_fn)

    def predict(self, stream: Input, batch_size: int) -> Iterator[dict[str, np.ndarray]]:
        for features in stream(batch_size=batch_size, shard=0, shards=1):
            yield {name: value.numpy() for name, value in steps.predict_step(self._state, features).items()}
