"""The functions of a TF-GAN script, and the losses that TF-GAN would build from them."""

import dataclasses
import functools
import inspect
import itertools
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf
import tensorflow_gan

from tpugan import tpu_random
from tpugan.errors import UserError
from tpugan.tfgan.variables import PassState

v1 = tf.compat.v1
_losses = tensorflow_gan.losses

SCOPES = {"discriminator": "Discriminator", "generator": "Generator"}
_PENALTY_OPTIONS = ("epsilon", "target", "one_sided")
_OTHER_MODELS = (
    "mutual_information_penalty_weight",
    "aux_cond_generator_weight",
    "aux_cond_discriminator_weight",
)
# These accept any keyword, and then fail on it.
_TAKE_NO_OPTIONS = (_losses.relativistic_generator_loss, _losses.relativistic_discriminator_loss)


@dataclasses.dataclass(frozen=True)
class Script:
    """The functions given to the estimator, with the mode and `params` of the graph being built."""

    generator_fn: Callable[..., Any]
    discriminator_fn: Callable[..., Any]
    generator_loss_fn: Callable[..., tf.Tensor]
    discriminator_loss_fn: Callable[..., tf.Tensor]
    mode: str
    params: Mapping[str, Any]

    def __post_init__(self) -> None:
        if name := next(filter(self.params.get, _OTHER_MODELS), None):
            raise UserError(
                f"params[{name!r}] needs an InfoGAN or ACGAN model, which TPUGANEstimator does not build, "
                "here or in TF-GAN. Add the term in your loss function."
            )
        if (self.params.get("gradient_penalty_weight") or 0) < 0:
            raise UserError("params['gradient_penalty_weight'] must be 0 or more.")

    def generate(self, inputs: Any) -> Any:
        with v1.variable_scope(SCOPES["generator"]):
            return self._network("generator")(inputs)

    def gan_model(self, inputs: Any, real: Any, state: PassState) -> Any:
        networks = (state.from_the_same_state(self._network(name)) for name in ("generator", "discriminator"))
        return tensorflow_gan.gan_model(*networks, real, inputs, check_shapes=False)

    def loss(self, network: str, gan_model: Any, add_summaries: bool) -> tf.Tensor:
        """A network's loss on this replica's shard, with its penalty and regularizers: a scalar."""
        # As in TF-GAN, evaluation averages unreduced losses, and training follows the gradient of a sum.
        if self.mode == "train":
            reduce = tf.reduce_sum
            reduction = self.params.get("reduction", v1.losses.Reduction.SUM_BY_NONZERO_WEIGHTS)
        else:
            reduce, reduction = tf.reduce_mean, v1.losses.Reduction.NONE
        options = {"reduction": reduction, "add_summaries": add_summaries}

        if network == "discriminator" and self.params.get("tensor_pool_fn"):
            gan_model = self._with_pooled_data(gan_model)
        loss_fn = getattr(self, f"{network}_loss_fn")
        arguments = {} if loss_fn in _TAKE_NO_OPTIONS else _accepted(loss_fn, options, via_kwargs=True)
        loss = loss_fn(gan_model, **arguments)
        if not tf.is_tensor(loss):
            raise UserError(f"{network}_loss_fn must return a tensor, not {loss!r}.")
        terms = [reduce(loss), v1.losses.get_regularization_loss(SCOPES[network])]
        if network == "discriminator" and (weight := self.params.get("gradient_penalty_weight")):
            for name in _PENALTY_OPTIONS:
                options[name] = self.params.get(f"gradient_penalty_{name}")  # None gets the default.
            terms.append(weight * reduce(_losses.wasserstein_gradient_penalty(gan_model, **options)))
        return tf.add_n([tf.cast(term, tf.float32) for term in terms])

    def _network(self, name: str) -> Callable[..., Any]:
        function, calls = getattr(self, f"{name}_fn"), itertools.count()
        function = functools.partial(function, **_accepted(function, {"mode": self.mode}))

        def call(*args: Any, **kwargs: Any) -> Any:
            with tpu_random.scope(f"{name}/{next(calls)}"):
                return function(*args, **kwargs)

        return call

    def _with_pooled_data(self, gan_model: Any) -> Any:
        inputs, data = self.params["tensor_pool_fn"]((gan_model.generator_inputs, gan_model.generated_data))
        with v1.variable_scope(gan_model.discriminator_scope):
            scores = gan_model.discriminator_fn(data, inputs)
        return gan_model._replace(
            generator_inputs=inputs, generated_data=data, discriminator_gen_outputs=scores
        )


def _accepted(function: Callable[..., Any], offered: dict[str, Any], via_kwargs: bool = False) -> dict:
    """The offered arguments that `function` takes, other than those that a partial has already fixed."""
    parameters = inspect.signature(function).parameters
    takes_all = via_kwargs and any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    fixed = function.keywords if isinstance(function, functools.partial) else {}
    names = [name for name in offered if takes_all or name in parameters]
    return {name: offered[name] for name in names if name not in fixed}
