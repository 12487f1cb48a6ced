"""The TPUEstimator engine.

The training loop owns the checkpoints, so Estimator gets a scratch folder and its weights from a scaffold.
"""

import contextlib
import logging
import os
import queue
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import tensorflow as tf

from tpugan import tf_private
from tpugan.engines.engine import Cluster, Engine, Input, Logs, per_replica_batches
from tpugan.engines.loader import Loader
from tpugan.engines.model_fn import HostFn, build_model_fn
from tpugan.engines.placement import Placement
from tpugan.engines.tpu_system import TPUSystem
from tpugan.errors import RunError
from tpugan.state import STEP, MetricFn, Setup, Weights
from tpugan.steps.inference import EXAMPLES

v1 = tf.compat.v1
tpu_config, tpu_estimator = tf_private.estimator_modules()


class EstimatorCluster(Cluster):
    engine_name = "estimator"

    def __init__(self, placement: Placement, gpus: int = 0, resolver: Any = None) -> None:
        self.iterations_per_loop = placement.iterations_per_loop
        resolver = placement.tpu_resolver() if placement.tpu_name else resolver
        self.tpu = TPUSystem(resolver, placement.tpu_name) if resolver else None
        self.replicas = self.tpu.cores if self.tpu else 1
        if placement.tpu_name:
            # On preemption Estimator would have the TPU's hosts save to the scratch folder, which they lack.
            os.environ.setdefault("TF_TPU_GRACEFUL_SHUTDOWN_MODE", "")
        self.kind = "TPU" if self.tpu else "GPU" if gpus else "CPU"
        self.description = f"{self.replicas} TPU cores" if self.tpu else "1 GPU" if gpus else "the CPU"

    def engine(self, setup: Setup, *, training: bool) -> Engine:
        return EstimatorEngine(self, setup)


class EstimatorEngine(Engine):
    def __init__(self, cluster: EstimatorCluster, setup: Setup) -> None:
        self._cluster = cluster
        self._setup = setup
        self._tpu = cluster.tpu
        self._hooks = [cluster.tpu] if cluster.tpu else []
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
        if self._training is None:
            self._training = training = _PausedTraining(self.weights(), on_tpu=self._tpu is not None)
            estimator = self._estimator(
                batch_size * len(self._setup.model.schedule()), training.loader, host_fn=training.host_fn
            )
            stream = stream_from(training.step)
            training.start(
                estimator, _input_fn(stream, batch_size // self._setup.model.accumulate), self._hooks
            )
        self._weights = None
        return self._training.run_once(min(self._cluster.iterations_per_loop, until - self._training.step))

    def evaluate(
        self, stream: Input, examples: int, batch_size: int, metric_fn: MetricFn | None
    ) -> Mapping[str, float]:
        with self._inference() as loader:
            means = self._estimator(batch_size, loader, metric_fn=metric_fn).evaluate(
                _input_fn(stream, batch_size), steps=-(-examples // batch_size), hooks=self._hooks
            )
        count = float(means.pop(EXAMPLES))
        sums = {name: float(mean) * count for name, mean in means.items() if name not in ("loss", STEP)}
        return {**sums, EXAMPLES: count}

    def predict(self, stream: Input, batch_size: int) -> Iterator[dict[str, np.ndarray]]:
        # On a pod TPUEstimator predicts only if one host reads whole batches and slices them for the cores.
        sliced = self._tpu is not None and self._tpu.hosts > 1
        # Estimator yields with its graph still the default, which would put the caller in graph mode.
        with self._inference() as loader, ThreadPoolExecutor(1) as thread:
            batches = self._estimator(batch_size, loader, sliced=sliced).predict(
                _input_fn(stream, batch_size), hooks=self._hooks, yield_single_examples=False
            )
            try:
                while (batch := thread.submit(next, batches, None).result()) is not None:
                    yield batch
            finally:
                thread.submit(batches.close).result()

    def close(self) -> None:
        self._stop_training()
        self._scratch.cleanup()
        tf.get_logger().removeFilter(self._quiet)

    @contextlib.contextmanager
    def _inference(self) -> Iterator[Loader]:
        try:
            yield Loader(self.weights())
        except BaseException:
            if self._tpu:  # A session that is cut short leaves batches in the TPU's queues.
                self._stop_training()
                self._tpu.is_ready = False
            raise

    def _stop_training(self) -> None:
        if self._training:
            self._training.stop()
            self._training = None

    def _estimator(
        self,
        batch_size: int,
        loader: Loader,
        metric_fn: MetricFn | None = None,
        host_fn: HostFn = lambda *_: [],
        sliced: bool = False,
    ) -> Any:
        pipelines = tpu_config.InputPipelineConfig
        config = tpu_config.RunConfig(
            cluster=self._tpu.resolver if self._tpu else None,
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
        return tf_private.estimator_on_a_running_tpu(
            model_fn=build_model_fn(self._setup, metric_fn, loader.scaffold, host_fn),
            config=config,
            use_tpu=self._tpu is not None,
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


class _PausedTraining(tf.compat.v1.train.SessionRunHook):
    """One `TPUEstimator.train` call in a thread, held after each session run until asked for the next.

    That keeps one graph for a whole run, where a call for each stretch of steps would build it again.
    """

    def __init__(self, weights: Weights, on_tpu: bool) -> None:
        self.loader = Loader(weights)
        self.step = int(weights[STEP])
        self._on_tpu = on_tpu
        self._go_on: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._results: queue.SimpleQueue[list[Logs] | BaseException] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None

    def start(self, estimator: Any, input_fn: Callable[..., tf.data.Dataset], hooks: Sequence[Any]) -> None:
        def train() -> None:
            try:
                with tf_private.no_signal_handler():
                    estimator.train(input_fn, hooks=[*hooks, self], max_steps=2**62)
                # Estimator swallows an exhausted input, and Aborted and Unavailable errors.
                raise RunError(f"TPUEstimator stopped by itself at step {self.step}. Run it again to resume.")
            except BaseException as error:
                self._results.put(_divergence(error, self.step) or error)

        self._thread = threading.Thread(target=train, daemon=True)

    def run_once(self, steps: int) -> list[Logs]:
        """A TPU takes this many steps in one loop. Anything else takes one."""
        assert self._thread
        self._steps = steps if self._on_tpu else 1
        if self._thread.ident is None:
            self._thread.start()
        else:
            self._go_on.put(True)
        result = self._results.get()
        if isinstance(result, BaseException):
            raise result
        return result

    def read_weights(self) -> Weights:
        return self.loader.read(self._session)

    def stop(self) -> None:
        self._go_on.put(False)
        if self._thread and self._thread.is_alive():
            self._thread.join(timeout=60)

    def host_fn(self, step: tf.Tensor, logs: dict[str, tf.Tensor], config: Any) -> list[tf.Operation]:
        """A queue, since a TPU's host call runs in a thread of its own and lags the loop."""
        pending = tf.queue.FIFOQueue(-1, [log.dtype for log in logs.values()], names=list(logs))
        self._next_logs = pending.dequeue()
        return [pending.enqueue(logs)]

    def begin(self) -> None:
        self._loop_length = tf_private.iterations_per_loop() if self._on_tpu else None

    def before_run(self, run_context: Any) -> Any:
        if self._loop_length is None:  # A run is then one step, whose logs can come back with it.
            return v1.train.SessionRunArgs([self._next_logs])
        # TPUEstimator's own hooks come after this one, and feed as many batches as they find here.
        self._loop_length.load(self._steps, run_context.session)
        return v1.train.SessionRunArgs([])

    def after_run(self, run_context: Any, run_values: Any) -> None:
        self._session, logs = run_context.session, list(run_values.results)
        logs += [self._session.run(self._next_logs) for _ in range(self._steps - len(logs))]
        self.step += self._steps
        self._results.put(logs)
        if not self._go_on.get():
            run_context.request_stop()
