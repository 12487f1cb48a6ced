"""Where a flow runs: how examples become its points and come back, and what its network's outputs mean there.

A space is a layer so that a checkpoint holds what was fitted to the training examples. It is never called.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tpugan.data.spec import DataSpec, Field
from tpugan.data.tables.columns import Column
from tpugan.layers.base import Composite
from tpugan.layers.stored import Stored
from tpugan.losses import mean_per_example
from tpugan.models.model import Tensors

_QUANTILES = 1000
# Values this close count as one, so that rounding cannot move a value that many rows share to either end of them.
_TIE = 1e-5
_MOST_LEVELS = 20
# Most of a number's error is noise that no network could foresee, which would drown the choices' gradients.
_NUMBER_WEIGHT = 0.15
# Below the normal value of any rank.
_FLAGGED = -4.0
# A longer one-hot vector stands out from the noise sooner. Columns that are settled one after another agree better.
_SHORTEST, _LONGEST = 0.35, 3.0
_FREQUENCIES = np.geomspace(1.5, 24, 8).astype(np.float32)


class Space(Composite):
    """Examples as they are, less the mean and the deviation of each channel. The outputs are velocities."""

    def __init__(self, field: Field, classes: int) -> None:
        super().__init__()
        self.shape, self.classes = tf.TensorShape(field.shape), classes
        self.mean, self.deviation = Stored(field.shape[-1:]), Stored(field.shape[-1:], start=1.0)

    @staticmethod
    def fit(examples: np.ndarray) -> dict[str, np.ndarray]:
        rows = examples.reshape(-1, examples.shape[-1]).astype(np.float64)
        deviation = rows.std(0)
        # A channel that is all but unused must not be blown up to the others' size.
        return {"mean/value": rows.mean(0), "deviation/value": deviation.clip(0.1 * deviation.mean() or 1)}

    def points(self, examples: tf.Tensor) -> tf.Tensor:
        return (examples - self.mean.read()) / self.deviation.read()

    def examples(self, points: tf.Tensor) -> tf.Tensor:
        return points * self.deviation.read() + self.mean.read()

    def inputs(self, points: tf.Tensor, time: tf.Tensor) -> Tensors:
        return {"values": points}

    def velocity(self, outputs: tf.Tensor, points: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
        return outputs

    def error(self, outputs: tf.Tensor, start: tf.Tensor, end: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
        return mean_per_example(tf.square(outputs - (end - start)))


class _Choice(NamedTuple):
    """Slots of a row, from `place` on, that hold one of a few `options` [options, slots]."""

    place: int
    options: np.ndarray


class RowSpace(Composite):
    """A table's rows. Each number becomes the normal value of its rank, so no network has to learn a column's skew.

    A category, a flag or one of a few levels becomes a one-hot vector. There the outputs are logits of where the path
    ends, learnt by cross-entropy (Eijkelboom et al., 2024, arXiv:2406.04843). Squared error would lose the rare ones.
    """

    def __init__(self, data: DataSpec, classes: int) -> None:
        super().__init__()
        numbers, choices = _layout(data)
        self._choices = choices
        self._places = np.array(list(numbers), np.int32)
        # The first and the last flag of each number. One that has none gets a slot past the end, which is off.
        flags = [(x + 1, x + count) if count else (data.image_shape[0],) * 2 for x, count in numbers.items()]
        self._flags = np.array(flags, np.int32)
        self._sizes = np.array([len(numbers), *(len(x.options) for x in choices)])
        slots = [*numbers, *(x.place + slot for x in choices for slot in range(x.options.shape[1]))]
        self._order = np.argsort(slots).astype(np.int32)
        self.shape, self.classes = tf.TensorShape([self._sizes.sum()]), classes
        self._is_number = np.arange(self._sizes.sum()) < len(numbers)
        # Steps of the golden ratio keep neighbouring columns far apart.
        lengths = _SHORTEST * (_LONGEST / _SHORTEST) ** (np.arange(1, len(choices) + 1) * 0.618 % 1)
        self._lengths = np.repeat([1, *lengths], self._sizes).astype(np.float32)
        self.quantiles = Stored((len(numbers), _QUANTILES)) if numbers else None

    @staticmethod
    def suits(field: Field) -> bool:
        return field.standardized and len(field.shape) == 1

    @staticmethod
    def fit(data: DataSpec, rows: np.ndarray) -> dict[str, np.ndarray]:
        quantiles = []
        for place, flags in _layout(data)[0].items():
            is_own = (rows[:, place + 1 : place + 1 + flags] <= 0).all(
                1
            )  # A flag that is on is above its mean.
            own = rows[is_own, place] if is_own.any() else rows[:, place]
            quantiles.append(np.quantile(own, np.linspace(0, 1, _QUANTILES)))
        return {"quantiles/value": np.array(quantiles)} if quantiles else {}

    def points(self, rows: tf.Tensor) -> tf.Tensor:
        parts = [self._normal(rows)] if len(self._places) else []
        for place, options in self._choices:
            gaps = rows[:, None, place : place + options.shape[1]] - options
            parts.append(tf.one_hot(tf.argmin(tf.reduce_sum(gaps**2, 2), 1, tf.int32), len(options)))
        return tf.concat(parts, 1) * self._lengths

    def examples(self, points: tf.Tensor) -> tf.Tensor:
        normal, *chosen = self._parts(points)
        parts = [self._numbers(normal)] if len(self._places) else []
        parts += [
            tf.gather(x.options, tf.argmax(y, 1, tf.int32))
            for x, y in zip(self._choices, chosen, strict=True)
        ]
        return tf.gather(tf.concat(parts, 1), self._order, axis=1)

    def inputs(self, points: tf.Tensor, time: tf.Tensor) -> Tensors:
        """The network sees how likely each option is, and waves of each number, which fade while noise blurs them."""
        numbers, time = points[:, : len(self._places)], time[:, None]
        logs = tf.concat([numbers, *map(tf.nn.log_softmax, self._parts(self._evidence(points, time))[1:])], 1)
        logs = logs[:, len(self._places) :]
        spread = time**2 + (1 - time) ** 2
        angles = (numbers * time / spread)[..., None] * _FREQUENCIES
        fading = tf.exp(-((1 - time) ** 2 / spread)[..., None] * _FREQUENCIES**2 / 2)
        waves = [
            tf.reshape(fading * f(angles), [-1, len(self._places) * len(_FREQUENCIES)])
            for f in (tf.sin, tf.cos)
            if len(self._places)
        ]
        return {
            "values": tf.concat([numbers, 2 * tf.exp(logs)], 1),
            "features": tf.concat([tf.exp(logs / 6) - 0.5, *waves], 1),
        }

    def velocity(self, outputs: tf.Tensor, points: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
        numbers, *logits = self._parts(outputs + self._evidence(points, time[:, None]))
        ends = tf.concat([numbers, *map(tf.nn.softmax, logits)], 1) * self._lengths
        return tf.where(self._is_number, outputs, (ends - points) / (1 - time[:, None]))

    def error(self, outputs: tf.Tensor, start: tf.Tensor, end: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
        points = start + time[:, None] * (end - start)
        numbers, *logits = self._parts(outputs + self._evidence(points, time[:, None]))
        surprise = -tf.concat([numbers, *map(tf.nn.log_softmax, logits)], 1) * end / self._lengths
        errors = tf.where(self._is_number, _NUMBER_WEIGHT * tf.square(outputs - (end - start)), surprise)
        return tf.reduce_sum(errors, 1) / (len(self._places) + len(self._choices))

    def _evidence(self, points: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
        """The log likelihood of a point for each one-hot end, up to a constant. The network learns only the rest."""
        return self._lengths * points * time / tf.maximum(1 - time, 0.01) ** 2

    def _parts(self, points: tf.Tensor) -> list[tf.Tensor]:
        """The numbers, and then each choice."""
        return tf.split(points, self._sizes.tolist(), 1)

    def _normal(self, rows: tf.Tensor) -> tf.Tensor:
        values = tf.transpose(tf.gather(rows, self._places, axis=1))
        rank = (self._rank(values - _TIE) + self._rank(values + _TIE)) / 2
        normal = math.sqrt(2) * tf.math.erfinv(tf.transpose(2 * rank + 1) / _QUANTILES - 1)
        # The slot of a missing cell or a spike holds only a stand-in, which must not pass for a real value.
        is_flagged = tf.reduce_max(tf.gather(tf.pad(rows, [[0, 0], [0, 1]]), self._flags, axis=1), 2) > 0
        return tf.where(is_flagged, _FLAGGED, normal)

    def _numbers(self, normal: tf.Tensor) -> tf.Tensor:
        rank = ((tf.math.erf(tf.transpose(normal) / math.sqrt(2)) + 1) * _QUANTILES - 1) / 2
        lower = tf.clip_by_value(tf.floor(rank), 0, _QUANTILES - 2)
        below, above = self._around(tf.cast(lower, tf.int32))
        return tf.transpose(below + tf.clip_by_value(rank - lower, 0, 1) * (above - below))

    def _rank(self, values: tf.Tensor) -> tf.Tensor:
        assert self.quantiles
        lower = tf.clip_by_value(tf.searchsorted(self.quantiles.read(), values) - 1, 0, _QUANTILES - 2)
        below, above = self._around(lower)
        share = (values - below) / tf.maximum(above - below, 1e-12)
        return tf.cast(lower, tf.float32) + tf.clip_by_value(share, 0, 1)

    def _around(self, lower: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        assert self.quantiles
        flat = tf.reshape(self.quantiles.read(), [-1])
        index = lower + _QUANTILES * np.arange(len(self._places), dtype=np.int32)[:, None]
        return tf.gather(flat, index), tf.gather(flat, index + 1)


def _layout(data: DataSpec) -> tuple[dict[int, int], list[_Choice]]:
    """How many flags follow each number, by its place, and the choices, in the units that the model sees."""
    field, numbers, choices, place = data.field("image"), {}, [], 0
    mean, deviation = (np.resize(x or [y], field.shape) for x, y in ((data.mean, 0), (data.deviation, 1)))
    for column in field.typed_columns or (Column(""),) * field.shape[0]:
        for options in _options(column):
            slots = slice(place, place + (1 if options is None else options.shape[1]))
            if options is None:
                numbers[place] = 0 if column.has_categories else column.width - 1
            else:
                choices.append(
                    _Choice(place, ((options - mean[slots]) / deviation[slots]).astype(np.float32))
                )
            place = slots.stop
    return numbers, choices


def _options(column: Column) -> Iterator[np.ndarray | None]:
    """What each part of a column's slots can hold. None is any number."""
    flags, levels = sum(column.is_flag), (0, 1) if column.type == "boolean" else column.levels
    if column.has_categories:
        yield from [np.eye(flags), *[None] * (column.width - flags)]
    else:
        yield np.array(levels, float)[:, None] if 0 < len(levels) <= _MOST_LEVELS else None
        yield from [np.array([[0.0], [1.0]])] * flags
