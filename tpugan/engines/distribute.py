"""The `tf.distribute` engine."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tpugan import steps, tf_private
from tpugan.engines.engine import Engine, Input, Logs, per_replica_batches, steps_alike, summed_metrics
from tpugan.engines.gradients import kernel_gradients, xla_gradients
from tpugan.models.model import Tensors
from tpugan.state import STEP, MetricFn, Setup, State, Weights
from tpugan.step_context import Replicas
from tpugan.steps.batches import Features

traced = functools.partial(tf.function, autograph=False)


class DistributeEngine(Engine):
    """Trains on every replica. Evaluates and predicts on this process's own, so no worker need join in."""

    def __init__(
        self,
        setup: Setup,
        strategy: tf.distribute.Strategy,
        local_replicas: int,
        training: bool,
        steps_per_call: int,
        xla: bool,
    ) -> None:
        self._strategy = strategy
        self._local_replicas = local_replicas
        self._steps_per_call = steps_per_call
        self._xla = xla
        count = strategy.num_replicas_in_sync
        is_compiled = xla or isinstance(strategy, tf.distribute.TPUStrategy)
        self._gradients = xla_gradients if is_compiled else kernel_gradients
        all_reduce = _all_reduce if is_compiled else _packed_all_reduce
        self._replicas = Replicas(count, all_reduce) if count > 1 else Replicas()
        with strategy.scope():
            self.state = State(setup, training=training)
        self._step = 0
        self._iterator: Any = None
        self._train_calls: dict[frozenset[int], Callable[..., Tensors]] = {}
        self._evaluate = self._on_local_replicas(steps.eval_step)
        self._predict = self._on_local_replicas(steps.predict_step)

    def load(self, weights: Weights) -> None:
        self.state.assign(weights)
        self._step, self._iterator = int(weights[STEP]), None
        self._train_calls.clear()

    def weights(self) -> Weights:
        return self.state.read()

    def advance(self, stream_from: Callable[[int], Input], batch_size: int, until: int) -> list[Logs]:
        model = self.state.setup.model
        if self._iterator is None:
            self._iterator = self._distribute(stream_from(self._step), batch_size)
        # The branch on periodic work is here, since a collective cannot sit inside a conditional.
        due, count = steps_alike(model, self._step, min(self._steps_per_call, until - self._step))
        if due not in self._train_calls:
            self._train_calls[due] = self._trace_training(due)
        if self._steps_per_call == 1:
            logs = [{name: value.numpy() for name, value in self._train_calls[due]().items()}]
        else:
            stacks = {
                name: stack.numpy() for name, stack in self._train_calls[due](tf.constant(count)).items()
            }
            logs = [{name: stack[index] for name, stack in stacks.items()} for index in range(count)]
        self._step += count
        return logs

    def evaluate(
        self, stream: Input, examples: int, batch_size: int, metric_fn: MetricFn | None
    ) -> Mapping[str, float]:
        return summed_metrics(
            map(self._evaluate, stream(batch_size=batch_size, shard=0, shards=1)), metric_fn
        )

    def predict(self, stream: Input, batch_size: int) -> Iterator[dict[str, np.ndarray]]:
        for features in stream(batch_size=batch_size, shard=0, shards=1):
            yield {name: value.numpy() for name, value in self._predict(features).items()}

    def _distribute(self, stream: Input, batch_size: int) -> Any:
        model = self.state.setup.model

        def host_batches(context: tf.distribute.InputContext) -> tf.data.Dataset:
            batches = stream(
                batch_size=batch_size // model.accumulate,
                shard=context.input_pipeline_id,
                shards=context.num_input_pipelines,
            )
            return per_replica_batches(batches, batch_size * len(model.schedule()) // self._replicas.count)

        # The stream never ends, so workers need not agree at each step on whether it has.
        self._strategy.extended.experimental_enable_get_next_as_optional = False
        return iter(self._strategy.distribute_datasets_from_function(host_batches))

    def _trace_training(self, due: frozenset[int]) -> Callable[..., Tensors]:
        replica_step = self._compiled(
            lambda features: steps.train_step(self.state, features, self._replicas, due)
        )

        def one_step() -> Tensors:
            return self._run(replica_step, next(self._iterator))[0]

        step = traced(one_step).get_concrete_function()
        if self._steps_per_call == 1:
            return step

        def several_steps(count: tf.Tensor) -> Tensors:
            def body(index: tf.Tensor, stacks: dict[str, tf.TensorArray]) -> tuple[Any, ...]:
                return index + 1, {name: stacks[name].write(index, log) for name, log in step().items()}

            empty = {name: tf.TensorArray(tf.float32, count) for name in step.structured_outputs}
            _, stacks = tf.while_loop(lambda index, _: index < count, body, (0, empty), parallel_iterations=1)
            return {name: stack.stack() for name, stack in stacks.items()}

        return traced(several_steps)

    def _on_local_replicas(self, step: Callable[[State, Features], Tensors]) -> Callable[[Features], Tensors]:
        strategy, count = self._strategy, self._local_replicas
        replica_step = self._compiled(lambda features: step(self.state, features))

        def run(features: Features) -> Tensors:
            shares = {name: tf.split(values, count) for name, values in features.items()}
            spread = strategy.experimental_distribute_values_from_function(
                lambda context: {
                    name: own[context.replica_id_in_sync_group % count] for name, own in shares.items()
                }
            )
            results = self._run(replica_step, spread)
            return {name: tf.concat([result[name] for result in results], 0) for name in results[0]}

        return traced(run)

    def _run(self, replica_step: Callable[[Features], Tensors], features: Any) -> Sequence[Tensors]:
        with self._gradients(), tf_private.no_search_for_variables():
            return self._strategy.experimental_local_results(self._strategy.run(replica_step, (features,)))

    def _compiled(self, function: Callable[[Features], Tensors]) -> Callable[[Features], Tensors]:
        return traced(function, jit_compile=True) if self._xla else function


def cpu_engine(setup: Setup) -> Engine:
    """One replica without XLA, whatever else is set up. Make and use it inside `files.on_this_host`."""
    return DistributeEngine(setup, tf.distribute.get_strategy(), 1, True, 1, False)


def _all_reduce(values: Sequence[tf.Tensor]) -> Sequence[tf.Tensor]:
    return tf.distribute.get_replica_context().all_reduce("SUM", list(values))


def _packed_all_reduce(values: Sequence[tf.Tensor]) -> Sequence[tf.Tensor]:
    """One sum of the values laid end to end. For a step that Grappler optimises, as it does all but XLA's.

    The sum of a list passes through an IdentityN. Grappler drops the control edges that this op makes
    redundant and then the op itself, after which an update can overtake a read of its variable.
    """
    if len(values) == 1:
        return _all_reduce(values)
    (total,) = _all_reduce([tf.concat([tf.reshape(value, [-1]) for value in values], 0)])
    pieces = tf.split(total, [value.shape.num_elements() for value in values])
    return [tf.reshape(piece, value.shape) for piece, value in zip(pieces, values, strict=True)]
