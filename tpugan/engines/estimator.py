"""The TPUEstimator engine.

The training loop owns the checkpoints, so Estimator gets a scratch folder and its weights from a scaffold.
"""

import logging
import os
import queue
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from unittest import mock

import numpy as np
import tensorflow as tf

from tpugan import tf_private
from tpugan.engines.engine import Cluster, Engine, Input, Logs, per_replica_batches
from tpugan.engines.model_fn import STATE_COLLECTION, HostFn, build_model_fn
from tpugan.engines.placement import Placement
from tpugan.errors import RunError
from tpugan.state import STEP, MetricFn, Setup, Weights
from tpugan.steps.inference import EXAMPLES

v1 = tf.compat.v1
tpu_config, tpu_estimator = tf_private.estimator_modules()


class EstimatorCluster(Cluster):
    engine_name = "estimator"

    def __init__(self, placement: Placement, gpus: int = 0, resolver: Any = None) -> None:
        self.iterations_per_loop = placement.iterations_per_loop
        self.resolver = placement.tpu_resolver() if placement.tpu_name else resolver
        system = self.resolver.get_tpu_system_metadata() if self.resolver else None
        self.replicas = system.num_cores if system else 1
        self.hosts: int = system.num_hosts if system else 1
        if placement.tpu_name:
            # On preemption Estimator would have the TPU's hosts save to the scratch folder, which they lack.
            os.environ.setdefault("TF_TPU_GRACEFUL_SHUTDOWN_MODE", "")
        self.kind = "TPU" if self.resolver else "GPU" if gpus else "CPU"
        self.description = f"{self.replicas} TPU cores" if self.resolver else "1 GPU" if gpus else "the CPU"

    def engine(self, setup: Setup, *, training: bool) -> Engine:
        return EstimatorEngine(self, setup)


class EstimatorEngine(Engine):
    def __init__(self, cluster: EstimatorCluster, setup: Setup) -> None:
        self._cluster = cluster
        self._setup = setup
        self._on_tpu = cluster.resolver is not None
        self._scratch = tempfile.TemporaryDirectory(prefix="tpugan-")
        self._training: _PausedTraining | None = None
        # None while training has moved on from them.
        self._weights: Weights | None = None
        self._quiet = _Quiet()
        tf.get_logger().addFilter(self._quiet)

    def load(self, weights: Weights) -> None:
        self._stop_training()
        self._weights = weights

    def weights(self) -> Weights:
        if self._weights is None:
            assert self._training
            self._weights = self._training.read_weights()
        return self._weights

    def advance(self, stream_from: Callable[[int], Input], batch_size: int, until: int) -> list[Logs]:
        # A TPU's loop of several steps ends only at a limit fixed when its session starts.
        limit = until if self._on_tpu else None
        if self._training and self._training.limit != limit:
            self.load(self.weights())
        if self._training is None:
            self._training = training = _PausedTraining(self.weights(), limit)
            estimator = self._estimator(
                batch_size * len(self._setup.model.schedule()), training.loader, host_fn=training.host_fn
            )
            stream = stream_from(training.step)
            training.start(estimator, _input_fn(stream, batch_size // self._setup.model.accumulate))
        self._weights = None
        return self._training.run_once()

    def evaluate(
        self, stream: Input, examples: int, batch_size: int, metric_fn: MetricFn | None
    ) -> Mapping[str, float]:
        means = self._estimator(batch_size, self._weights_for_inference(), metric_fn=metric_fn).evaluate(
            _input_fn(stream, batch_size), steps=-(-examples // batch_size)
        )
        count = float(means.pop(EXAMPLES))
        sums = {name: float(mean) * count for name, mean in means.items() if name not in ("loss", STEP)}
        return {**sums, EXAMPLES: count}

    def predict(self, stream: Input, batch_size: int) -> Iterator[dict[str, np.ndarray]]:
        # On a pod TPUEstimator predicts only if one host reads whole batches and slices them for the cores.
        estimator = self._estimator(batch_size, self._weights_for_inference(), sliced=self._cluster.hosts > 1)
        batches = estimator.predict(_input_fn(stream, batch_size), yield_single_examples=False)
        # Estimator yields with its graph still the default, which would put the caller in graph mode.
        with ThreadPoolExecutor(1) as thread:
            try:
                while (batch := thread.submit(next, batches, None).result()) is not None:
                    yield batch
            finally:
                thread.submit(batches.close).result()

    def close(self) -> None:
        self._stop_training()
        self._scratch.cleanup()
        tf.get_logger().removeFilter(self._quiet)

    def _weights_for_inference(self) -> "_Loader":
        weights = self.weights()
        if self._on_tpu:  # Each session resets the TPU, so two cannot be open at once.
            self._stop_training()
        return _Loader(weights)

    def _stop_training(self) -> None:
        if self._training:
            self._training.stop()
            self._training = None

    def _estimator(
        self,
        batch_size: int,
        loader: "_Loader",
        metric_fn: MetricFn | None = None,
        host_fn: HostFn = lambda *_: [],
        sliced: bool = False,
    ) -> Any:
        pipelines = tpu_config.InputPipelineConfig
        config = tpu_config.RunConfig(
            cluster=self._cluster.resolver,
            model_dir=self._scratch.name,
            save_checkpoints_steps=None,
            save_checkpoints_secs=None,
            save_summary_steps=None,
            log_step_count_steps=None,
            tpu_config=tpu_config.TPUConfig(
                iterations_per_loop=self._cluster.iterations_per_loop,
                per_host_input_for_training=pipelines.PER_HOST_V2,
                eval_training_input_configuration=pipelines.SLICED if sliced else pipelines.PER_HOST_V1,
            ),
        )
        return tpu_estimator.TPUEstimator(
            model_fn=build_model_fn(
                self._setup, metric_fn, loader.scaffold, host_fn, scaffold_has_weights=True
            ),
            config=config,
            use_tpu=self._on_tpu,
            train_batch_size=batch_size,
            eval_batch_size=batch_size,
            predict_batch_size=batch_size,
            export_to_tpu=False,
        )


class _Quiet(logging.Filter):
    """Drops what Estimator says of how this engine uses it, unless TensorFlow's INFO messages were asked for."""

    _NOISE = ("is deprecated", "includes params argument", "eval_on_tpu ignored", "Reraising captured error")

    def filter(self, record: logging.LogRecord) -> bool:
        # At a prompt or in a notebook TensorFlow turns INFO on by itself.
        if tf.get_logger().isEnabledFor(logging.INFO) and not hasattr(sys, "ps1"):
            return True
        return record.levelno >= logging.WARNING and not any(text in str(record.msg) for text in self._NOISE)


def _input_fn(stream: Input, batch_size: int) -> Callable[[Mapping[str, Any]], tf.data.Dataset]:
    def input_fn(params: Mapping[str, Any]) -> tf.data.Dataset:
        # Nothing in TPUEstimator shards the input. It calls this once for each host.
        _, host, hosts, _ = (
            params["context"].current_input_fn_deployment() if "context" in params else (0, 0, 1, 1)
        )
        batches = stream(batch_size=batch_size, shard=host, shards=hosts)
        return per_replica_batches(batches, params["batch_size"])

    return input_fn


def _divergence(error: BaseException, step: int) -> RunError | None:
    """On a TPU, Estimator checks the weights after each loop, before the training loop sees the losses."""
    if isinstance(error, tf.errors.InvalidArgumentError) and "Gradient for " in error.message:
        return RunError(
            f"Soon after step {step}, a weight is not finite. What was saved before is intact. "
            "Try a lower learning rate, or an optimizer's clip_norm."
        )
    return None


class _Loader:
    """Starts a session from given weights, and then lets go of them.

    Running the variables' own initializers first would leave their values in the session as constants.
    """

    def __init__(self, weights: Weights) -> None:
        self._weights = weights

    def scaffold(self) -> Any:
        (state,) = v1.get_collection(STATE_COLLECTION)
        self.variables = state.variables
        self._feeds = {name: v1.placeholder(variable.dtype) for name, variable in self.variables.items()}
        self._assign = [
            tf.raw_ops.AssignVariableOp(resource=variable.handle, value=self._feeds[name])
            for name, variable in self.variables.items()
        ]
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
        session.run(self._assign, {feed: self._weights[name] for name, feed in self._feeds.items()})
        self._weights = {}
        # Looked for only now, since on a TPU a metric_fn makes its variables after the scaffold.
        ours = {variable.name for variable in self.variables.values()}
        everything = session.graph.get_collection(v1.GraphKeys.GLOBAL_VARIABLES)
        if others := [variable.initializer for variable in everything if variable.name not in ours]:
            session.run(others)


class _PausedTraining(tf.compat.v1.train.SessionRunHook):
    """One `TPUEstimator.train` call in a thread, held after each session run until asked for the next.

    That keeps one graph for a whole run, where a call for each stretch of steps would build it again.
    """

    def __init__(self, weights: Weights, limit: int | None) -> None:
        self.loader = _Loader(weights)
        self.step = int(weights[STEP])
        self.limit = limit
        self._go_on: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._results: queue.SimpleQueue[list[Logs] | BaseException] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None

    def start(self, estimator: Any, input_fn: Callable[..., tf.data.Dataset]) -> None:
        def train() -> None:
            try:
                # This hook would make Ctrl-C kill the process unsaved, and fails outside the main thread.
                with mock.patch.object(tpu_estimator, "InstallSignalHandlerHook", v1.train.SessionRunHook):
                    estimator.train(input_fn, hooks=[self], max_steps=self.limit or 2**62)
                # Estimator swallows an exhausted input, and Aborted and Unavailable errors.
                raise RunError(f"TPUEstimator stopped by itself at step {self.step}. Run it again to resume.")
            except BaseException as error:
                self._results.put(_divergence(error, self.step) or error)

        self._thread = threading.Thread(target=train, daemon=True)

    def run_once(self) -> list[Logs]:
        assert self._thread
        if self._thread.ident is None:
            self._thread.start()
        else:
            self._go_on.put(True)
        result = self._results.get()
        if isinstance(result, BaseException):
            raise result
        return result

    def read_weights(self) -> Weights:
        return {name: np.asarray(value) for name, value in self._session.run(self.loader.variables).items()}

    def stop(self) -> None:
        self._go_on.put(False)
        if self._thread and self._thread.is_alive():
            self._thread.join(timeout=60)

    def host_fn(self, step: tf.Tensor, logs: dict[str, tf.Tensor], config: Any) -> list[tf.Operation]:
        """A queue, since a TPU's host call runs in a thread of its own and lags the loop."""
        pending = tf.queue.FIFOQueue(-1, [log.dtype for log in logs.values()], names=list(logs))
        self._next_logs = pending.dequeue()
        return [pending.enqueue(logs)]

    def before_run(self, run_context: Any) -> Any:
        # Without a TPU's loop a run is one step, whose logs can come back with it.
        return v1.train.SessionRunArgs([] if self.limit else [self._next_logs])

    def after_run(self, run_context: Any, run_values: Any) -> None:
        self._session, logs = run_context.session, list(run_values.results)
        step = int(self._session.run(self.loader.variables[STEP])) if self.limit else self.step + 1
        logs += [self._session.run(self._next_logs) for _ in range(step - self.step - len(logs))]
        self.step = step
        self._results.put(logs)
        if not self._go_on.get():
            run_context.request_stop()
