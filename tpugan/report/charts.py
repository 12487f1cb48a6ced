"""Line charts as inline SVG."""

import html
import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

Points = Sequence[tuple[int, float]]

MAX_POINTS = 200
_MAX_SERIES = 5
_MAX_DOTS = 40
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 346, 8, 158


def chart(title: str, note: str, series: Mapping[str, Points], marked_step: int | None = None) -> str:
    """A figure of each labelled series against the step. Empty if there is nothing finite to draw."""
    finite = {
        label: [point for point in points if math.isfinite(point[1])] for label, points in series.items()
    }
    finite = dict([(label, points) for label, points in finite.items() if points][:_MAX_SERIES])
    if not finite:
        return ""
    lines = [_thinned(points) for points in finite.values()]
    steps, values = np.concatenate(lines).T
    low, high, last = float(values.min()), float(values.max()), max(float(steps.max()), 1.0)
    is_logarithmic = low > 0 and high > 30 * low
    ticks = _logarithmic_ticks(low, high) if is_logarithmic else _ticks(low, high)
    scale: Callable[[float], float] = math.log if is_logarithmic else float

    def x(step: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * step / last, 1)

    def y(value: float) -> float:
        share = (scale(value) - scale(ticks[0])) / (scale(ticks[-1]) - scale(ticks[0]))
        return round(_BOTTOM - (_BOTTOM - _TOP) * share, 1)

    parts = [
        f'<path class="grid" d="M{_LEFT} {y(tick)}H{_RIGHT}"/>'
        f'<text x="{_LEFT - 6}" y="{y(tick) + 3.5}" text-anchor="end">{_tick_text(tick)}</text>'
        for tick in ticks
    ]
    parts += [
        f'<text x="{x(tick)}" y="{_BOTTOM + 16}" text-anchor="middle">{_tick_text(tick)}</text>'
        for tick in _ticks(0, last)
        if tick <= last and tick == round(tick)
    ]
    if marked_step is not None and marked_step <= last:
        parts.append(f'<path class="mark" d="M{x(marked_step)} {_TOP}V{_BOTTOM}"/>')
    for index, line in enumerate(lines):
        parts += _series(index, line, x, y)
    legend = "".join(
        f'<li><i class="s{index}"></i><span>{html.escape(label)}</span><b>{number(points[-1][1])}</b></li>'
        for index, (label, points) in enumerate(finite.items())
    )
    note = ", ".join(filter(None, [note, "log scale" * is_logarithmic]))
    return (
        f'<figure class="card"><figcaption><b>{html.escape(title)}</b> <small>{html.escape(note)}</small>'
        f'</figcaption><svg viewBox="0 0 360 180" role="img" aria-label="{html.escape(title)} by step">'
        f'{"".join(parts)}</svg><ul class="legend">{legend}</ul></figure>'
    )


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"


def _series(
    index: int, line: np.ndarray, x: Callable[[float], float], y: Callable[[float], float]
) -> Iterator[str]:
    yield f'<polyline class="s{index}" points="{" ".join(f"{x(s)},{y(v)}" for s, v in line.tolist())}"/>'
    for step, value in line.tolist() if len(line) <= _MAX_DOTS else ():
        tip = f"<title>Step {step:,.0f}: {number(value)}</title>"
        yield f'<circle class="s{index}" cx="{x(step)}" cy="{y(value)}" r="2.6">{tip}</circle>'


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
