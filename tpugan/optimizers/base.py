"""An optimizer is settings. Its `Updater` holds the state for one objective's variables."""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from typing import Any

import tensorflow as tf

from tpugan import step_context
from tpugan.config import Config
from tpugan.errors import UserError
from tpugan.optimizers.schedules import Schedule

Slots = Mapping[str, tf.Variable]
# Passes the batch through the networks again, changing no state, and returns the objective's loss for each
# example: against targets drawn from the model if its argument is true, and else against the data's.
ExtraPass = Callable[[bool], tf.Tensor]


class Optimizer(Config):
    """`clip_norm` bounds the norm of an objective's whole gradient, `clip_value` each of its elements."""

    learning_rate: float | Schedule = 1e-3
    _: dataclasses.KW_ONLY
    clip_norm: float | None = None
    clip_value: float | None = None

    def validate(self) -> None:
        rate = self.learning_rate
        self.require("learning_rate", isinstance(rate, Schedule) or rate >= 0, "0 or more")
        self.require_positive("clip_norm", "clip_value")

    @classmethod
    def adapt(cls, value: Any) -> Any:
        if callable(value) and not isinstance(value, Config):
            value = value()
        if hasattr(value, "apply_gradients"):
            raise UserError(
                f"{type(value).__name__} is a Keras or TensorFlow optimizer; those differ by version and do "
                "not all run in an Estimator. Use tpugan.optimizers.Adam, SGD or RMSProp."
            )
        return value

    def slot_names(self) -> tuple[str, ...]:
        """The state kept for each variable: arrays of its shape that start at zero."""
        return ()

    def update(
        self, variable: tf.Variable, gradient: tf.Tensor, slots: Slots, rate: tf.Tensor, count: tf.Tensor
    ) -> None:
        """Applies the `count`th update, from 1, to one variable."""
        raise UserError(
            f"{type(self).__name__} has no update rule. Use Adam, SGD or RMSProp, or define `update` in a subclass."
        )

    def make_updater(self, variables: Mapping[str, tf.Variable]) -> "Updater":
        return Updater(self, variables)

    def make_layer_updater(
        self, layers: Mapping[str, Any], variables: Mapping[str, tf.Variable]
    ) -> "Updater":
        """For an optimizer that must know which Keras layers, by path, hold the variables."""
        return self.make_updater(variables)

    def periods(self) -> Collection[int]:
        """Every n for which the updater asks `tpugan.is_due(n)`."""
        return ()

    def rate(self) -> tf.Tensor:
        if isinstance(self.learning_rate, Schedule):
            return self.learning_rate(step_context.current_step())
        return tf.constant(self.learning_rate)


class Updater:
    """Applies gradients that are already summed across shards."""

    def __init__(self, optimizer: Optimizer, variables: Mapping[str, tf.Variable]) -> None:
        self.optimizer = optimizer
        self.variables = dict(variables)
        self.count = zeros_variable((), tf.int64)
        self.slots = {
            path: {name: zeros_variable(variable.shape) for name in optimizer.slot_names()}
            for path, variable in variables.items()
        }

    def state(self) -> dict[str, tf.Variable]:
        """What belongs in a checkpoint, by name."""
        slots = {f"{path}/{name}": slot for path, own in self.slots.items() for name, slot in own.items()}
        return {"updates": self.count, **slots}

    def measure(self, extra_pass: ExtraPass) -> dict[Any, tf.Tensor]:
        """Any statistics that the update needs beside the gradient, as means over this shard's rows."""
        return {}

    def absorb(self, statistics: Mapping[Any, tf.Tensor]) -> None:
        """Takes what `measure` returned, if anything, as means over the global batch. Comes before `apply`."""

    def apply(self, gradients: Mapping[str, tf.Tensor]) -> None:
        optimizer, gradients = self.optimizer, self.clipped(gradients)
        self.count.assign_add(1)
        rate, count = optimizer.rate(), tf.cast(self.count, tf.float32)
        for path, gradient in gradients.items():
            optimizer.update(self.variables[path], gradient, self.slots[path], rate, count)

    def clipped(self, gradients: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        optimizer, values = self.optimizer, list(gradients.values())
        if optimizer.clip_value is not None:
            values = [
                tf.clip_by_value(value, -optimizer.clip_value, optimizer.clip_value) for value in values
            ]
        if optimizer.clip_norm is not None:
            values, _ = tf.clip_by_global_norm(values, optimizer.clip_norm)
        return dict(zip(gradients, values, strict=True))


def zeros_variable(shape: Any, dtype: tf.DType = tf.float32) -> tf.Variable:
    return tf.Variable(lambda: tf.zeros(shape, dtype), trainable=False, dtype=dtype)
