"""The geometry of a line chart, which chart.html draws."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

Points = Sequence[tuple[int, float]]

MAX_POINTS = 200
_MAX_SERIES = 5
_COLOURS = 10
_HUGE = 1e100
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 346, 8, 158


class Line(NamedTuple):
    label: str
    colour: int
    last: float
    # Each is x, y, the step and the value.
    points: list[tuple[float, float, float, float]]


class Chart(NamedTuple):
    title: str
    note: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    mark: float | None
    # Where a setting changed.
    changes: list[tuple[float, str]]
    lines: list[Line]
    box: tuple[int, ...] = (_LEFT, _RIGHT, _TOP, _BOTTOM)


def chart(
    title: str,
    note: str,
    series: Mapping[str, Points],
    marked_step: int | None = None,
    changes: Mapping[int, str] | None = None,
    most: int = _MAX_SERIES,
) -> Chart | None:
    """Each labelled series against the step. None if there is nothing finite to draw."""
    finite = {label: [point for point in points if abs(point[1]) < _HUGE] for label, points in series.items()}
    finite = dict([(label, points) for label, points in finite.items() if points][:most])
    if not finite:
        return None
    lines = [_thinned(points) for points in finite.values()]
    steps, values = np.concatenate(lines).T
    low, high, last = float(values.min()), float(values.max()), max(float(steps.max()), 1.0)
    is_logarithmic = low > 1 / _HUGE and high > 30 * low
    ticks = _logarithmic_ticks(low, high) if is_logarithmic else _ticks(low, high)
    scale: Callable[[float], float] = math.log if is_logarithmic else float

    def x(step: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * step / last, 1)

    def y(value: float) -> float:
        share = (scale(value) - scale(ticks[0])) / (scale(ticks[-1]) - scale(ticks[0]))
        return round(_BOTTOM - (_BOTTOM - _TOP) * share, 1)

    return Chart(
        title,
        ", ".join(filter(None, [note, "log scale" if is_logarithmic else ""])),
        [(x(tick), _tick_text(tick)) for tick in _ticks(0, last) if tick <= last and tick == round(tick)],
        [(y(tick), _tick_text(tick)) for tick in ticks],
        x(marked_step) if marked_step is not None and marked_step <= last else None,
        [(x(step), text) for step, text in (changes or {}).items() if 0 <= step <= last],
        [
            Line(
                label,
                [*series].index(label) % _COLOURS,
                points[-1][1],
                [(x(step), y(value), step, value) for step, value in line.tolist()],
            )
            for (label, points), line in zip(finite.items(), lines, strict=True)
        ],
    )


def _thinned(points: Points) -> np.ndarray:
    """The means of runs of neighbouring points, if there are too many."""
    rows = np.array(points, np.float64)
    if len(rows) <= MAX_POINTS:
        return rows
    return np.array([run.mean(axis=0) for run in np.array_split(rows, MAX_POINTS)])


def _ticks(low: float, high: float) -> list[float]:
    """Round numbers that enclose the range."""
    if high - low <= 1e-4 * max(abs(low), abs(high), 1e-30):
        margin = abs(high) / 10 if abs(high) > 1e-30 else 1.0
        low, high = low - margin, high + margin
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    gap = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor * 5 >= high - low)
    return [gap * index for index in range(math.floor(low / gap), math.ceil(high / gap) + 1)]


def _logarithmic_ticks(low: float, high: float) -> list[float]:
    first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
    stride = math.ceil((last - first) / 5)
    return [10.0**power for power in range(first, last + stride, stride)]


def _tick_text(value: float) -> str:
    for size, letter in ((1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1000 * size:
            return f"{value / size:g}{letter}"
    return f"{value:g}"
