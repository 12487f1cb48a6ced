"""One core's train, eval and predict step, traced from shapes alone and handed to XLA."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tpugan import steps, tf_private
from tpugan.checking.compile_for_tpu import SUM_ACROSS_CORES
from tpugan.data import MASK, POSITION
from tpugan.state import MetricFn, Setup, State
from tpugan.step_context import Replicas

MODES = ("train", "eval", "predict")
_HOST = "/device:CPU:0"
# The system maps a float32 array of this size or more lazily, as pages of zeros.
_LARGE = 2**23


def hollow_state(setup: Setup) -> State:
    """A state whose large variables are never written, so they cost neither memory nor an initializer's time."""

    def create(next_creator: Callable[..., tf.Variable], **options: Any) -> tf.Variable:
        if callable(initial := options.get("initial_value")):
            value = tf.function(lambda: initial(), autograph=False).get_concrete_function().structured_outputs
            if tf.is_tensor(value) and value.dtype == tf.float32 and value.shape.is_fully_defined():
                shape, is_small = value.shape.as_list(), value.shape.num_elements() < _LARGE
                options["initial_value"] = lambda: tf.raw_ops.Empty(
                    shape=tf.constant(shape, tf.int32), dtype=tf.float32, init=is_small
                )
        return next_creator(**options)

    with tf.device(_HOST), tf.variable_creator_scope(create):
        return State(setup)


class CoreStep:
    """What one of `cores` runs for a global batch. The train step does all of its periodic work."""

    def __init__(self, state: State, mode: str, batch_size: int, cores: int, for_tpu: bool) -> None:
        model = state.setup.model
        self.mode = mode
        rows = batch_size // cores
        # The examples that pass through a network together.
        self.rows_per_pass = rows // model.accumulate if mode == "train" else rows
        rows *= len(model.schedule()) if mode == "train" else 1
        self._specs = {f.name: tf.TensorSpec((rows, *f.shape), f.dtype) for f in state.setup.data.fields}
        self._specs[POSITION] = tf.TensorSpec([rows], tf.int64)
        if mode == "eval":
            self._specs[MASK] = tf.TensorSpec([rows], tf.float32)
        replicas = Replicas(cores, _placeholder_all_reduce if for_tpu and cores > 1 else list)
        # Kept even when tracing fails, since what it holds so far may show why.
        self.graph = tf.Graph()

        def run(*columns: tf.Tensor) -> dict[str, tf.Tensor]:
            self.graph = tf.compat.v1.get_default_graph()
            features = dict(zip(self._specs, columns, strict=True))
            if mode == "train":
                return steps.train_step(state, features, replicas, steps.due_sets(model)[0])
            return (steps.eval_step if mode == "eval" else steps.predict_step)(state, features)

        self._function = tf.function(run, autograph=False, jit_compile=True)

    def trace(self, metric_fn: MetricFn | None = None) -> None:
        outputs = self._function.get_concrete_function(*self._specs.values()).structured_outputs
        if self.mode == "eval":  # Metrics run on the host, where any op will do.
            on_host = tf.function(lambda tensors: steps.metric_sums(tensors, metric_fn), autograph=False)
            specs = {name: tf.TensorSpec(x.shape, x.dtype) for name, x in outputs.items()}
            on_host.get_concrete_function(specs)

    def hlo(self) -> bytes:
        """The step as unoptimised HLO."""
        return self._stage("hlo_serialized")

    def compile_for_cpu(self) -> None:
        self._stage("optimized_hlo_serialized")

    def _stage(self, stage: str) -> bytes:
        return self._function.experimental_get_compiler_ir(*self._specs.values())(stage, _HOST)


def _placeholder_all_reduce(values: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """A CPU build of TensorFlow cannot lower an all-reduce, so `compile_for_tpu` replaces this custom call."""
    return [tf_private.xla_custom_call([x], SUM_ACROSS_CORES, "", x.dtype, x.shape) for x in values]
