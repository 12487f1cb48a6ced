"""State that no gradient trains."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tpugan import step_context
from tpugan.layers.base import float32_weight


class Stored(tf.keras.layers.Layer):
    """One float32 array. It is a layer so that a checkpoint holds it, and is never called."""

    def __init__(self, shape: Sequence[int] = (), start: float = 0.0, **options: Any) -> None:
        super().__init__(**options)
        self.value = float32_weight(self, "value", shape, tf.keras.initializers.Constant(start), False)

    def read(self) -> tf.Tensor:
        return tf.convert_to_tensor(self.value)

    def write(self, value: tf.Tensor) -> None:
        """Assigns `value`, which must be the same on every replica. Does nothing in a pass that updates no state."""
        if step_context.current().updates_state:
            self.value.assign(value)

    def update_average(self, value: tf.Tensor, momentum: float) -> None:
        self.write(momentum * self.read() + (1 - momentum) * value)
