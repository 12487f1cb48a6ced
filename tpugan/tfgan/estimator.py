"""`TPUGANEstimator`, with TF-GAN's arguments and checkpoints, over tpugan's `model_fn`."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf
import tensorflow_gan

from tpugan import tf_private, tpu_random
from tpugan.data.spec import DataSpec
from tpugan.engines.model_fn import build_model_fn, summary_ops
from tpugan.errors import UserError
from tpugan.models.gan import update_schedule
from tpugan.state import Setup
from tpugan.steps.inference import EXAMPLES, MetricTypeError
from tpugan.steps.logs import SCALAR
from tpugan.tfgan.model import Packing, _ScriptModel
from tpugan.tfgan.optimizers import adapt_optimizer, tensor_settings
from tpugan.tfgan.script import Script
from tpugan.tfgan.summaries import SummaryType

__all__ = ["SummaryType", "TPUGANEstimator"]

_, tpu_estimator = tf_private.estimator_modules()
TPUEstimator: Any = tpu_estimator.TPUEstimator
_ONE_EACH = tensorflow_gan.GANTrainSteps(1, 1)


class TPUGANEstimator(TPUEstimator):
    """A replacement for `tfgan.estimator.TPUGANEstimator`, with the same arguments and checkpoints.

    `input_fn` yields (the generator's inputs, real data). `train_batch_size` is the batch of one update, whereas
    `params["batch_size"]` covers all the updates of a step.
    """

    def __init__(
        self,
        generator_fn: Any = None,
        discriminator_fn: Any = None,
        generator_loss_fn: Any = None,
        discriminator_loss_fn: Any = None,
        generator_optimizer: Any = None,
        discriminator_optimizer: Any = None,
        prepare_arguments_for_eval_metric_fn: Callable[..., Mapping[str, Any]] | None = None,
        get_eval_metric_ops_fn: Callable[..., Mapping[str, Any]] | None = None,
        add_summaries: Any = None,
        joint_train: bool = False,
        gan_train_steps: Any = _ONE_EACH,
        model_dir: str | None = None,
        config: Any = None,
        params: dict[str, Any] | None = None,
        use_tpu: bool = True,
        train_batch_size: int | None = None,
        eval_batch_size: int | None = None,
        predict_batch_size: int | None = None,
        batch_axis: Any = None,
        eval_on_tpu: bool = True,
        export_to_tpu: bool = True,
        warm_start_from: Any = None,
    ) -> None:
        functions = {
            "generator_fn": generator_fn,
            "discriminator_fn": discriminator_fn,
            "generator_loss_fn": generator_loss_fn,
            "discriminator_loss_fn": discriminator_loss_fn,
        }
        for name, function in functions.items():
            if not callable(function):
                raise UserError(f"{name} must be callable, not {function!r}.")
        sub_steps = _sub_steps(gan_train_steps, joint_train)
        given_optimizers = {"generator": generator_optimizer, "discriminator": discriminator_optimizer}
        summary_types = add_summaries if isinstance(add_summaries, list | tuple) else [add_summaries]

        def model_fn(features: Any, labels: Any, mode: str, params: Mapping[str, Any], config: Any) -> Any:
            training = mode == "train"
            inputs, metric_arguments = Packing("input"), Packing("argument")
            batch = _batch(inputs, features, labels, mode, len(sub_steps) if training else 1)
            optimizers = {name: adapt_optimizer(x, name) for name, x in given_optimizers.items() if training}
            model = _ScriptModel(
                script=Script(**functions, mode=mode, params=params),
                sub_steps=sub_steps if training else sub_steps[:1],
                optimizers=optimizers,
                inputs=inputs,
                metric_arguments=metric_arguments,
                prepare_metric_arguments=get_eval_metric_ops_fn
                and (prepare_arguments_for_eval_metric_fn or dict),
                summary_types=tuple(kind for kind in summary_types if kind and training and not use_tpu),
            )
            # A learning rate must read the global step before it is incremented.
            with tf.control_dependencies([x for opt in optimizers.values() for x in tensor_settings(opt)]):
                setup = Setup(model, DataSpec(()), config.tf_random_seed or 0)
                factory = build_model_fn(setup, None, None, summary_ops)
                spec = factory(batch, None, mode, params, config)
            if training:
                loss = spec.host_call[1].get(f"{SCALAR}discriminator_loss")
                spec = spec if loss is None else spec._replace(loss=loss[0])
            elif mode == "eval":
                spec = _with_user_metrics(spec, metric_arguments, get_eval_metric_ops_fn)
            # Estimator's own saver names variables as TF-GAN's checkpoints do.
            return spec._replace(scaffold_fn=None)

        super().__init__(
            model_fn=model_fn,
            model_dir=model_dir,
            config=config,
            params=params,
            use_tpu=use_tpu,
            train_batch_size=train_batch_size and train_batch_size * len(sub_steps),
            eval_batch_size=eval_batch_size,
            predict_batch_size=predict_batch_size,
            batch_axis=batch_axis,
            eval_on_tpu=eval_on_tpu,
            export_to_tpu=export_to_tpu,
            warm_start_from=warm_start_from,
        )
        # With oneDNN on, the remapper fuses a convolution, batch norm and tanh into an op that has no kernel.
        self._session_config: Any = copy.deepcopy(self._session_config)
        rewrites = self._session_config.graph_options.rewrite_options
        if rewrites.remapping == rewrites.DEFAULT:
            rewrites.remapping = rewrites.OFF


def __getattr__(name: str) -> Any:
    advice = " Use TPUGANEstimator(use_tpu=False), or tpugan.GAN." if name == "GANEstimator" else ""
    raise AttributeError(f"tpugan.tfgan.estimator has TPUGANEstimator and SummaryType, not {name}.{advice}")


def _sub_steps(counts: Any, joint: bool) -> tuple[tuple[str, ...], ...]:
    if not isinstance(counts, tensorflow_gan.GANTrainSteps) or min(counts) < 0 or not any(counts):
        raise UserError(
            "gan_train_steps must be tfgan.GANTrainSteps(generator_train_steps, discriminator_train_steps), "
            f"with at least one update, not {counts!r}."
        )
    return tuple(update_schedule(counts.discriminator_train_steps, counts.generator_train_steps, joint))


def _batch(inputs: Packing, features: Any, labels: Any, mode: str, parts: int) -> dict[str, tf.Tensor]:
    if labels is None and mode != "infer":
        raise UserError("To train or evaluate, input_fn must yield pairs: (generator inputs, real data).")
    batch = inputs.pack([features] if mode == "infer" else [features, labels])
    if isinstance(features, Mapping) and tpu_random.OFFSET_FEATURE in features:
        batch[tpu_random.OFFSET_FEATURE] = features[tpu_random.OFFSET_FEATURE]
    return batch if parts == 1 else {name: _interleaved(rows, parts) for name, rows in batch.items()}


def _interleaved(rows: tf.Tensor, parts: int) -> tf.Tensor:
    """Reorders a batch: TF-GAN gives each update consecutive rows, but tpugan's step takes every nth row."""
    size = rows.shape.as_list()[0]
    if size and size % parts:
        raise UserError(
            f"A step splits its batch among {parts} updates, but input_fn gave {size} examples. "
            "Batch by params['batch_size']."
        )
    stacked = tf.stack(tf.split(rows, parts), axis=1)
    return tf.ensure_shape(tf.reshape(stacked, tf.shape(rows)), rows.shape)


def _with_user_metrics(spec: Any, arguments: Packing, get_metric_ops: Callable[..., Any] | None) -> Any:
    step_metric_fn, step_tensors = spec.eval_metrics

    def metric_fn(**tensors: tf.Tensor) -> dict[str, Any]:
        metrics = step_metric_fn(**{name: x for name, x in tensors.items() if name not in arguments.names})
        # TF-GAN reports no example count, but the means need its update op to run.
        _, count_update = metrics.pop(EXAMPLES)
        metrics = {name: (mean, tf.group(update, count_update)) for name, (mean, update) in metrics.items()}
        user_metrics = get_metric_ops(**arguments.unpack(tensors)) if get_metric_ops else {}
        if not isinstance(user_metrics, Mapping):
            raise MetricTypeError(
                f"get_eval_metric_ops_fn must return a dict of (value, update_op) pairs, not {user_metrics!r}."
            )
        return {**metrics, **user_metrics}

    # `_replace` would not do: on a CPU, the metrics that run are those last passed to the constructor.
    return tpu_estimator.TPUEstimatorSpec(
        spec.mode, loss=step_tensors["discriminator_loss"][0], eval_metrics=(metric_fn, step_tensors)
    )
