"""Batch normalisation over the global batch."""

from typing import Any

import tensorflow as tf

from tpugan import replicas, step_context
from tpugan.errors import UserError
from tpugan.layers.base import SameShape, float32_weight

# The fused op raises a smaller epsilon to this.
_FUSED_EPSILON = 1.001e-5


class BatchNorm(SameShape):
    """gamma * (x - mean) / sqrt(variance + epsilon) + beta (Ioffe and Szegedy, 2015, arXiv:1502.03167).

    The moments are those of each channel over the global batch, and outside training their running averages.
    With `trainable=False` it always uses those.
    momentum: the decay of those averages.
    affine: whether to learn gamma and beta.
    """

    def __init__(
        self, momentum: float = 0.9, epsilon: float = 1e-4, affine: bool = True, **options: Any
    ) -> None:
        super().__init__(autocast=False, **options)  # Moments stay float32 under bfloat16.
        if not 0 <= momentum < 1 or epsilon <= 0:
            raise UserError(f"BatchNorm needs 0 <= momentum < 1 and epsilon > 0, not {momentum}, {epsilon}.")
        self.momentum = momentum
        self.epsilon = epsilon
        self.affine = affine

    def build(self, input_shape: Any) -> None:
        def vector(name: str, initializer: str, trainable: bool) -> tf.Variable:
            return float32_weight(self, name, (input_shape[-1],), initializer, trainable)

        if self.affine:
            self.gamma = vector("gamma", "ones", True)
            self.beta = vector("beta", "zeros", True)
        self.moving_mean = vector("moving_mean", "zeros", False)
        self.moving_variance = vector("moving_variance", "ones", False)

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        values = tf.cast(inputs, tf.float32)
        if self.affine:
            gamma, beta = tf.convert_to_tensor(self.gamma), tf.convert_to_tensor(self.beta)
        else:
            gamma, beta = tf.ones(values.shape[-1:]), tf.zeros(values.shape[-1:])
        averages = [tf.convert_to_tensor(average) for average in (self.moving_mean, self.moving_variance)]
        # Under Estimator, `training` is a placeholder while Keras builds a functional model, so compare with True.
        if training is not True or not self.trainable:
            return tf.cast(self._normalise(values, gamma, beta, *averages), inputs.dtype)
        if replicas.count() == 1 and values.shape.rank == 4 and self.epsilon > _FUSED_EPSILON:
            # The same arithmetic in one op, three times as fast. It reports the unbiased variance.
            outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
                values, gamma, beta, epsilon=self.epsilon
            )
            count = tf.cast(tf.size(values) // values.shape[-1], tf.float32)
            variance *= (count - 1) / count
        else:
            mean, variance = replicas.moments(values, list(range(values.shape.rank - 1)))
            outputs = self._normalise(values, gamma, beta, mean, variance)
        if step_context.current().updates_state:
            self.moving_mean.assign(averages[0] + (1 - self.momentum) * (mean - averages[0]))
            self.moving_variance.assign(averages[1] + (1 - self.momentum) * (variance - averages[1]))
        return tf.cast(outputs, inputs.dtype)

    def _normalise(
        self, values: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor, mean: tf.Tensor, variance: tf.Tensor
    ) -> tf.Tensor:
        scale = gamma * tf.math.rsqrt(variance + self.epsilon)
        return values * scale + (beta - mean * scale)
