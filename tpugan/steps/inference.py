"""The eval and predict steps. They change no state, and no example depends on another."""

from collections.abc import Mapping

import tensorflow as tf

from tpugan import step_context
from tpugan.data.spec import MASK
from tpugan.errors import UserError
from tpugan.models.model import Method, Tensors
from tpugan.run.migrations import as_written_for
from tpugan.state import STEP, MetricFn, State
from tpugan.steps.batches import Features, model_batch, require_per_example, row_count

EXAMPLES = "examples"
NLL = "nll"


class MetricTypeError(UserError, TypeError):
    """A metric function returned something other than a dict."""


def eval_step(state: State, features: Features) -> Tensors:
    """The model's unreduced losses and whatever else it evaluates, and a mask that is 0 for padding."""
    tensors = infer(state, state.setup.model.evaluate, features, state.setup.seed, "eval")
    if state.setup.estimates_likelihood and NLL not in tensors:  # A model may have an `nll` of its own.
        log_likelihood = state.capabilities.log_likelihood
        assert log_likelihood
        tensors |= infer(state, lambda *x: {NLL: -log_likelihood(*x)}, features, state.setup.seed, NLL)
    return {**tensors, MASK: features[MASK] if MASK in features else tf.ones([row_count(features)])}


def predict_step(state: State, features: Features) -> Tensors:
    setup = state.setup
    if setup.evaluates:
        return eval_step(state, features)
    method = setup.encode if setup.encodes else setup.generate if setup.generates else setup.model.predict
    return infer(state, method, features, setup.seed, "predict")


@tf.autograph.experimental.do_not_convert  # As in training, on every engine.
def infer(state: State, method: Method, features: Features, seed: int | tf.Tensor, mode: str) -> Tensors:
    """Calls one of the model's methods outside training."""
    with (
        as_written_for(state.setup.written_for),
        step_context.changed(step=tf.convert_to_tensor(state.step), training=False),
        model_batch(state, features, seed, mode) as batch,
    ):
        tensors = method(state.networks, batch)
    if not isinstance(tensors, Mapping):
        raise UserError(f"{method.__qualname__} must return a dict of tensors, not {tensors!r}.")
    for name, tensor in tensors.items():
        if not tf.is_tensor(tensor) or tensor.shape.rank == 0:
            raise UserError(
                f"{method.__qualname__} must return tensors with a batch axis; {name!r} has none."
            )
    return dict(tensors)


def example_metrics(tensors: Mapping[str, tf.Tensor], metric_fn: MetricFn | None) -> Tensors:
    """Those of the eval step's tensors that have one value for each example, and the metric function's."""
    own = {
        name: x for name, x in tensors.items() if x.shape.rank == 1 and x.dtype.is_floating and name != MASK
    }
    return {name.lower(): values for name, values in {**own, **call_metric_fn(metric_fn, tensors)}.items()}


def metric_sums(
    tensors: Mapping[str, tf.Tensor], metric_fn: MetricFn | None = None, dtype: tf.DType = tf.float64
) -> Tensors:
    """Each metric summed over a batch's real rows, and their number as `examples`. It runs on the host."""
    mask = tensors[MASK]
    metrics = {**example_metrics(tensors, metric_fn), EXAMPLES: mask}
    # float64 keeps the means the same at any batch size. `where`, since a padding row may hold a NaN.
    zero = tf.constant(0, dtype)
    return {
        name: tf.reduce_sum(tf.where(mask > 0, tf.cast(values, dtype), zero))
        for name, values in metrics.items()
    }


def call_metric_fn(metric_fn: MetricFn | None, tensors: Mapping[str, tf.Tensor]) -> Tensors:
    metrics = {} if metric_fn is None else metric_fn(dict(tensors))
    if not isinstance(metrics, Mapping):
        raise MetricTypeError(
            f"metric_fn must return a dict of per-example tensors, but returned {metrics!r}."
        )
    for name, values in metrics.items():
        if name.lower() in (EXAMPLES, "loss", STEP):
            raise UserError(f"The metric name {name!r} is taken. Choose another.")
        require_per_example("metric", name, values, row_count(tensors))
    return dict(metrics)
