"""`Optimizer` holds settings. Its `Updater` holds the state for one objective's variables."""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from typing import Any

import tensorflow as tf

from tpugan import step_context
from tpugan.config import Config, NonNegative, Positive
from tpugan.errors import UserError
from tpugan.optimizers.schedules import Schedule

Variables = Mapping[str, tf.Variable]
# Passes the batch through the networks again, changing no state, and returns the objective's loss for each
# example. Its argument chooses the targets: true for samples from the model, false for the data's.
ExtraPass = Callable[[bool], tf.Tensor]


class Optimizer(Config):
    """The base class: define `update`, and `slot_names` if it keeps state. Gradients are clipped first.

    learning_rate: a number or a `Schedule`.
    clip_norm: the largest norm of an objective's whole gradient.
    clip_value: the largest magnitude of each element. It applies before `clip_norm`.
    """

    learning_rate: NonNegative[float | Schedule] = 1e-3
    _: dataclasses.KW_ONLY
    clip_norm: Positive[float | None] = None
    clip_value: Positive[float | None] = None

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
        self, variable: tf.Variable, gradient: tf.Tensor, slots: Variables, rate: tf.Tensor, count: tf.Tensor
    ) -> None:
        """Applies the `count`th update, from 1, to one variable."""
        raise UserError(
            f"{type(self).__name__} has no update rule. Use Adam, SGD or RMSProp, or define `update` in a subclass."
        )

    def make_updater(self, variables: Variables) -> "Updater":
        return Updater(self, variables)

    def make_layer_updater(self, layers: Mapping[str, Any], variables: Variables) -> "Updater":
        """For an optimizer that must know which Keras layers, by path, hold the variables."""
        return self.make_updater(variables)

    def periods(self) -> Collection[int]:
        """Every n for which the updater asks `tpugan.is_due(n)`."""
        return ()

    def rate(self) -> tf.Tensor:
        rate = self.learning_rate
        return rate(step_context.current_step()) if isinstance(rate, Schedule) else tf.constant(rate)


class Updater:
    """Applies gradients that are already summed across replicas."""

    def __init__(self, optimizer: Optimizer, variables: Variables) -> None:
        self.optimizer = optimizer
        self.variables = dict(variables)
        self.count = zeros_variable((), tf.int64)
        self.slots = {
            path: {name: zeros_variable(variable.shape) for name in optimizer.slot_names()}
            for path, variable in variables.items()
        }

    def state(self) -> dict[str, tf.Variable]:
        """What belongs in a checkpoint, by name."""
        slots = {f"{path}/{name}": slot for path in self.slots for name, slot in self.slots[path].items()}
        return {"updates": self.count, **slots}

    def measure(self, extra_pass: ExtraPass) -> dict[Any, tf.Tensor]:
        """Any statistics that the update needs beside the gradient, as means over this replica's shard."""
        return {}

    def update_statistics(self, statistics: Mapping[Any, tf.Tensor]) -> None:
        """Takes the results of `measure`, if any, averaged over the global batch. It is called before `apply`."""

    def apply(self, gradients: Mapping[str, tf.Tensor]) -> None:
        optimizer, gradients = self.optimizer, self.clipped(gradients)
        self.count.assign_add(1)
        rate, count = optimizer.rate(), tf.cast(self.count, tf.float32)
        for path, gradient in gradients.items():
            optimizer.update(self.variables[path], gradient, self.slots[path], rate, count)

    def clipped(self, gradients: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        values = list(gradients.values())
        if (limit := self.optimizer.clip_value) is not None:
            values = [tf.clip_by_value(value, -limit, limit) for value in values]
        if self.optimizer.clip_norm is not None:
            values, _ = tf.clip_by_global_norm(values, self.optimizer.clip_norm)
        return dict(zip(gradients, values, strict=True))


def zeros_variable(shape: Any, dtype: tf.DType = tf.float32) -> tf.Variable:
    return tf.Variable(lambda: tf.zeros(shape, dtype), trainable=False, dtype=dtype)
