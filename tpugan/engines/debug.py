"""`--debug`: the real step, run eagerly on one replica, so that Python can look inside it."""

import functools
from collections.abc import Callable

import tensorflow as tf

from tpugan import steps
from tpugan.engines.distribute import DistributeEngine
from tpugan.engines.engine import Cluster, Engine, Input, Logs
from tpugan.engines.gradients import kernel_gradients
from tpugan.engines.non_finite import NonFiniteTracker
from tpugan.errors import RunError
from tpugan.state import Setup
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


class _DebugEngine(DistributeEngine):
    def __init__(self, setup: Setup, training: bool) -> None:
        super().__init__(setup, tf.distribute.get_strategy(), 1, training, 1, False)
        self._evaluate = functools.partial(steps.eval_step, self.state)
        self._predict = functools.partial(steps.predict_step, self.state)

    def advance(self, stream_from: Callable[[int], Input], batch_size: int, until: int) -> list[Logs]:
        state, model, step = self.state, self.state.setup.model, int(self.state.step)
        if self._iterator is None:
            self._iterator = iter(
                stream_from(step)(batch_size=batch_size // model.accumulate, shard=0, shards=1)
            )
        features, tracker = next(self._iterator), NonFiniteTracker(state)
        with kernel_gradients(), tracker.watching():
            logs = steps.train_step(state, features, Replicas(), steps.due_at(model, step))
        names = [f"{objective}_loss" for objective in model.objectives()]
        losses = {name: logs[SCALAR + name] for name in names if SCALAR + name in logs}
        if finding := tracker.explain(losses):
            raise RunError(f"At step {step + 1}, {finding} What was saved before is intact.")
        return [{name: value.numpy() for name, value in logs.items()}]
