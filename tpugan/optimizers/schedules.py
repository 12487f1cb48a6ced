"""Learning rates as functions of the step. Each has its own length, which only a run that outlasts it changes."""

import dataclasses
import math

import tensorflow as tf

from tpugan.config import Config, NonNegative, Positive


class Schedule(Config):
    """The base class: a linear rise to `peak` over `warmup` steps, constant until step `start`, then `decayed(t)`.

    t is the number of steps since the decay began, divided by `steps`.
    """

    peak: Positive[float]
    steps: Positive[int]
    _: dataclasses.KW_ONLY
    start: NonNegative[int] = 0
    warmup: NonNegative[int] = 0

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        step = tf.cast(step, tf.float32)
        rate = self.decayed(tf.maximum(step - max(self.start, self.warmup), 0.0) / self.steps)
        return rate * tf.minimum((step + 1) / max(self.warmup, 1), 1.0)

    def decayed(self, progress: tf.Tensor) -> tf.Tensor:
        """The rate at t = `progress`, which goes on past 1."""
        raise NotImplementedError


class LinearDecay(Schedule):
    """peak + (end - peak) * min(t, 1), with t as in `Schedule`."""

    end: float = 0.0

    def decayed(self, progress: tf.Tensor) -> tf.Tensor:
        return self.peak + (self.end - self.peak) * tf.minimum(progress, 1.0)


class CosineDecay(Schedule):
    """end + (peak - end) * (1 + cos(pi * min(t, 1))) / 2, with t as in `Schedule`.

    Loshchilov and Hutter, 2016, arXiv:1608.03983, without the restarts.
    """

    end: float = 0.0

    def decayed(self, progress: tf.Tensor) -> tf.Tensor:
        return self.end + (self.peak - self.end) * (1 + tf.cos(math.pi * tf.minimum(progress, 1.0))) / 2


class ExponentialDecay(Schedule):
    """peak * factor^t, with t as in `Schedule`."""

    factor: float = 0.5

    def decayed(self, progress: tf.Tensor) -> tf.Tensor:
        return self.peak * tf.pow(self.factor, progress)
