"""TF-GAN's loss functions as the loss of a tpugan GAN."""

import dataclasses
import functools
import importlib.util
import inspect
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tpugan.errors import UserError, unknown_name
from tpugan.losses import Loss, RelativisticAverage, mean_per_example
from tpugan.tf_private import has_estimator

_REAL, _GENERATED = "discriminator_real_outputs", "discriminator_gen_outputs"
_ROLES = ("generator", "discriminator")
# These need more than the discriminator's scores.
_INSTEAD = {
    "wasserstein_gradient_penalty": "Use penalties=[tpugan.penalties.GradientPenalty()]",
    "acgan_generator_loss": "Use tpugan.ConditionalGAN with its auxiliary classifier",
    "acgan_discriminator_loss": "Use tpugan.ConditionalGAN with its auxiliary classifier",
    "cycle_consistency_loss": "Use tpugan.CycleGAN",
    "combine_adversarial_loss": "Use tpugan.Pix2Pix, or add your term in an override of tpugan.GAN.losses",
    "mutual_information_penalty": "Add the term in an override of tpugan.GAN.losses",
}


class _UnavailableError(UserError, ImportError):
    """A `UserError` for the commands to report, and an `ImportError` for optional imports to catch."""


def import_tfgan() -> Any:
    """TF-GAN is slow to import, and absent beyond TensorFlow 2.15."""
    if not has_estimator() or importlib.util.find_spec("tensorflow_gan") is None:
        raise _UnavailableError(
            "tpugan.tfgan needs TF-GAN and TPUEstimator, which run only with TensorFlow 2.15 on Python 3.10 or "
            f"3.11, and this is TensorFlow {tf.__version__}. Install tpugan on one of those, or move to "
            "tpugan.GAN as docs/migrating.md shows."
        )
    return importlib.import_module("tensorflow_gan")


class TFGANLoss(Loss):
    """A GAN's loss from two functions of `tfgan.losses.wargs`.

    generator_fn, discriminator_fn: such a function, its name, or your own with the same arguments.
    generator_options, discriminator_options: further arguments, such as `label_smoothing`. The keywords of a
        `functools.partial` are added to them.
    """

    generator_fn: str | Callable[..., tf.Tensor] = "modified_generator_loss"
    discriminator_fn: str | Callable[..., tf.Tensor] = "modified_discriminator_loss"
    generator_options: dict = dataclasses.field(default_factory=dict, hash=False)
    discriminator_options: dict = dataclasses.field(default_factory=dict, hash=False)

    def validate(self) -> None:
        for role in _ROLES:
            function, options = getattr(self, f"{role}_fn"), getattr(self, f"{role}_options")
            if isinstance(function, functools.partial) and not function.args:
                options, function = {**function.keywords, **options}, function.func
            # TF-GAN's functions are stored by name, so that opening the run needs no --trust_code.
            object.__setattr__(self, f"{role}_fn", _tfgan_name(function) or function)
            object.__setattr__(self, f"{role}_options", options)
            self._check(role)

    @property
    def generator_needs_real(self) -> bool:  # type: ignore[override]
        return _REAL in inspect.signature(self._function("generator")).parameters

    @property
    def threshold(self) -> float | None:  # type: ignore[override]
        name, options = str(self.discriminator_fn), self.discriminator_options
        if name.startswith("least_squares"):
            return (options.get("real_label", 1) + options.get("fake_label", 0)) / 2
        return None if name.startswith(("relativistic", "wasserstein_discriminator")) else 0.0

    def discriminator(self, real: tf.Tensor, generated: tf.Tensor) -> tf.Tensor:
        return self._per_example("discriminator", real, generated)

    def generator(self, real: tf.Tensor | None, generated: tf.Tensor) -> tf.Tensor:
        return self._per_example("generator", real, generated)

    def _function(self, role: str) -> Callable[..., tf.Tensor]:
        function = getattr(self, f"{role}_fn")
        return getattr(import_tfgan().losses.wargs, function) if isinstance(function, str) else function

    def _check(self, role: str) -> None:
        name, options = getattr(self, f"{role}_fn"), getattr(self, f"{role}_options")
        if isinstance(name, str):
            if name in _INSTEAD:
                raise UserError(f"{name} is not a loss over the discriminator's scores. {_INSTEAD[name]}.")
            names = import_tfgan().losses.wargs.__all__
            known = [known for known in names if role in known and known not in _INSTEAD]
            if name not in known:
                raise unknown_name(f"TF-GAN {role} loss", name, known)
        parameters = inspect.signature(self._function(role)).parameters
        if _GENERATED not in parameters:
            raise UserError(
                f"TFGANLoss.{role}_fn must have an argument named {_GENERATED}, as those of "
                "tfgan.losses.wargs do. A function of a GANModel belongs in tpugan.tfgan.TPUGANEstimator."
            )
        free = parameters.keys() - {_REAL, _GENERATED, "reduction", "loss_collection", "add_summaries"}
        if unknown := options.keys() - free:
            raise unknown_name(f"{role} loss option", min(unknown), free)

    def _per_example(self, role: str, real: tf.Tensor | None, generated: tf.Tensor) -> tf.Tensor:
        if getattr(self, f"{role}_fn") == f"relativistic_{role}_loss":
            # TF-GAN's version always reduces, and would use the mean of one shard only.
            return mean_per_example(getattr(RelativisticAverage(), role)(real, generated))
        function = self._function(role)
        offered = {
            _REAL: real,
            _GENERATED: generated,
            "reduction": tf.compat.v1.losses.Reduction.NONE,
            "loss_collection": None,
        }
        inputs = {name: offered[name] for name in inspect.signature(function).parameters if name in offered}
        values = function(**inputs, **getattr(self, f"{role}_options"))
        if values.shape.rank == 0:
            raise UserError(
                f"TFGANLoss.{role}_fn returned a scalar. It must return a value for each example: "
                "give it a `reduction` argument to pass on to TF-GAN's functions, or take no mean."
            )
        return mean_per_example(values)


def _tfgan_name(function: Any) -> str | None:
    """The name of one of TF-GAN's functions, whether it takes tensors or a `GANModel`."""
    losses = import_tfgan().losses
    homes = (losses.wargs, losses)
    names = (name for name in losses.wargs.__all__ if any(getattr(home, name) is function for home in homes))
    return min(names, default=None)
