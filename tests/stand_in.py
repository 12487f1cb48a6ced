"""An engine in NumPy, for tests of what surrounds the step: the loop, resuming, pruning, ranking and stopping.

It traces nothing and reads no training example. Each step mixes every weight with numbers that the model's settings,
the seed, the batch size and the step decide. So a run that loses, repeats or mistakes any of them ends elsewhere.
"""

import dataclasses
import zlib
from collections.abc import Callable
from unittest import mock

import numpy as np
import tensorflow as tf

import tpugan
from tpugan.data import POSITION
from tpugan.engines.engine import Cluster, Engine
from tpugan.optimizers import Adam, Optimizer
from tpugan.state import STEP
from tpugan.steps.inference import EXAMPLES
from tpugan.steps.logs import SCALAR


class Idle(tpugan.Model):
    """The quickest model to build. It has no sample sheet."""

    optimizer: Optimizer = Adam(0.01)

    def make_networks(self, data):
        return {"network": tf.keras.layers.Dense(1)}

    def objectives(self):
        return {"idle": tpugan.Objective(("network",), self.optimizer)}

    def losses(self, networks, batch, objectives):
        return {"idle_loss": networks.network(batch["image"][:, 0, 0])[:, 0]}


class Drawing(Idle):
    """Makes samples, so that a validation has a sheet and scores."""

    def capabilities(self):
        return tpugan.Capabilities(inputs=(), sample="generated_data")

    def predict(self, networks, batch):
        return {"generated_data": tf.cast(batch[POSITION], tf.float32)}


@dataclasses.dataclass
class StandIn(Cluster):
    """`train` and `evaluate` are tpugan's own, on this engine.

    scores: `(step) -> metrics`, which a validation gives beside each objective's loss.
    spread: `(step) -> factor`, by which the uniform noise of every predicted picture is scaled.
    steps_per_call: above 1, it also starts steps that only the next call or `finish` reports, as on a TPU.
    """

    scores: Callable = lambda step: {}
    spread: Callable = lambda step: 1
    steps_per_call: int = 1

    engine_name, kind, description, replicas = "NumPy", "CPU", "the CPU", 1

    def engine(self, setup, *, training):
        return _NumPyEngine(self, setup)

    def train(self, *arguments, **options):
        with mock.patch("tpugan.training.train.open_cluster", return_value=self):
            return tpugan.train(*arguments, **options)

    def evaluate(self, *arguments, **options):
        with mock.patch("tpugan.evaluation.evaluate.open_cluster", return_value=self):
            return tpugan.evaluate(*arguments, **options)


class _NumPyEngine(Engine):
    def __init__(self, script, setup):
        self._script, self._setup, self._unreported = script, setup, []

    def load(self, weights):
        self._weights = dict(weights)

    def weights(self):
        assert not self._unreported, "These weights are of a later step than the loop knows."
        return dict(self._weights)

    def advance(self, stream_from, batch_size, until):
        count = self._script.steps_per_call
        logs = self.finish() or self._steps(count, batch_size, until)
        if count > 1:
            self._unreported = self._steps(count, batch_size, until)
        return logs

    def finish(self):
        logs, self._unreported = self._unreported, []
        return logs

    def evaluate(self, stream, examples, batch_size, metric_fn):
        means = {**self._losses(), **self._script.scores(self._step), EXAMPLES: 1}
        return {name: examples * mean for name, mean in means.items()}

    def predict(self, stream, batch_size):
        names = [name for name in self._setup.capabilities.shown if name not in self._setup.data.names]
        state = zlib.crc32(b"".join(x.tobytes() for x in self._trained()))
        for batch in stream(batch_size=batch_size, shard=0, shards=1).as_numpy_iterator():
            rows = [np.random.default_rng([state, position]) for position in batch[POSITION]]
            noise = np.float32([row.random(self._setup.data.image_shape) for row in rows])
            yield dict.fromkeys(names, self._script.spread(self._step) * noise)

    @property
    def _step(self):
        return int(self._weights[STEP])

    def _steps(self, count, batch_size, until):
        logs, settings = [], zlib.crc32(repr(self._setup.model).encode())
        for step in range(self._step, min(self._step + count, until)):
            random = np.random.default_rng([settings, self._setup.seed, batch_size, step])
            for name, x in sorted(self._weights.items()):
                change = 0.01 * random.random(x.shape) if x.dtype.kind == "f" else 1
                self._weights[name] = np.asarray(x + change, x.dtype)
            logs.append({SCALAR + name: np.float32(loss) for name, loss in self._losses().items()})
        return logs

    def _trained(self):
        """The networks' weights, which are all that evaluation loads."""
        return [x for name, x in sorted(self._weights.items()) if not name.startswith(("optimizers/", STEP))]

    def _losses(self):
        """They rise at every step, so the lowest is the earliest."""
        loss = float(sum(x.mean() for x in self._trained()))
        return {f"{name}_loss": loss for name in self._setup.model.objectives()}


train, evaluate = StandIn().train, StandIn().evaluate
