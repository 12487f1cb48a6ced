"""An exponential moving average of a network's weights."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tpugan import step_context
from tpugan.config import Config, Fraction, NonNegative, Positive
from tpugan.errors import UserError
from tpugan.models.network import Network


class EMA(Config):
    """average = decay * average + (1 - decay) * weights, after each step (Yazici et al., 2019, arXiv:1806.04498).

    start: until this step the average is a copy of the weights.
    ramp: limits the half-life to this fraction of the steps since `start`, so that early weights fade quickly.
    statistics_every: the steps between runs of the averaged network on a batch, which update its own batch-norm
        moments and spectral-norm vectors.
    """

    decay: Fraction = 0.999
    start: NonNegative[int] = 0
    ramp: Positive[float | None] = None
    statistics_every: Positive[int] = 1

    def update(self, averaged: Network, source: Network, inputs: Callable[[], Any]) -> None:
        """Call it in `after_step`, with `statistics_every` among the model's periods."""
        if len(averaged.weights) != len(source.weights):
            raise UserError(
                f"The model's predict never calls {averaged.name}, so an EMA would do nothing. "
                "In a GAN, call self.sampler(networks) in place of networks.generator."
            )
        # The first step always copies, which replaces the averaged network's own random initial weights.
        age = step_context.current_step() + 1 - max(self.start, 1)
        copying, decay = age <= 0, tf.constant(self.decay)
        if self.ramp is not None:
            decay = tf.minimum(decay, 0.5 ** (1 / (self.ramp * tf.cast(tf.maximum(age, 1), tf.float32))))
        decay = tf.where(copying, 0.0, decay)
        for path, (variable, trainable, _) in source.weights.items():
            average = averaged.weights[averaged.name + path.removeprefix(source.name)].variable
            old, new = tf.convert_to_tensor(average), tf.convert_to_tensor(variable)
            average.assign(new + decay * (old - new) if trainable else tf.where(copying, new, old))
        has_statistics = not all(weight.trainable for weight in averaged.weights.values())
        if has_statistics and step_context.is_due(self.statistics_every):
            with step_context.changed(learning=frozenset({averaged.name})):
                averaged(inputs())
