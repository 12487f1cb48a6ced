"""A column's real and generated cells in a few named bins, for the report to draw."""

from typing import Any

import numpy as np

from tpugan.data.tables.columns import Column

_BINS = 10


def column_shares(column: Column, real: np.ndarray, generated: np.ndarray) -> dict[str, list[Any]]:
    """The `bins`' names, and each one's share of the `real` and of the `generated` cells."""
    both = np.concatenate([real, generated])
    is_known = ~np.isnan(both)
    names, places = _categories(column, both[is_known]) if column.labels else _numbers(column, both[is_known])
    bins = np.full(len(both), len(names))
    bins[is_known] = places
    names += [] if is_known.all() else ["(empty)"]
    shares = [np.bincount(x, minlength=len(names)) / len(x) for x in np.split(bins, [len(real)])]
    return {"bins": names, "real": shares[0].round(4).tolist(), "generated": shares[1].round(4).tolist()}


def _categories(column: Column, ranks: np.ndarray) -> tuple[list[str], np.ndarray]:
    names = [label or "(empty)" for label in column.labels[:_BINS]]
    return names + ["(others)"] * bool((ranks >= len(names)).any()), np.minimum(ranks, len(names))


def _numbers(column: Column, values: np.ndarray) -> tuple[list[str], np.ndarray]:
    levels = np.unique(values)
    if len(levels) <= _BINS:
        return _texts(column, levels), np.searchsorted(levels, values)
    # Even steps, with the tails in the outer bins, so that one outlier does not flatten the rest.
    low, high = np.quantile(values, [0.01, 0.99])
    edges = np.linspace(low, high, _BINS + 1)[1:-1]
    if column.type == "integer":  # Or the bins would hold unlike numbers of whole values.
        edges = np.arange(np.floor(low), high, max(1, np.ceil((high - low) / _BINS)))[1:]
    edges = np.unique(edges) if len(edges) else levels[1:2]
    texts = _texts(column, edges)
    return [f"under {texts[0]}", *(f"from {text}" for text in texts)], np.searchsorted(edges, values, "right")


def _texts(column: Column, values: np.ndarray) -> list[str]:
    """With the fewest digits that tell them apart."""
    if column.type == "time":
        return [f"{x // 3600:02}:{x // 60 % 60:02}:{x % 60:02}" for x in map(int, values)]
    if column.type == "date":
        moments = values.astype("datetime64[s]")
        forms = [np.datetime_as_string(moments, unit).tolist() for unit in ("D", "m", "s")]
    else:
        forms = [[f"{float(f'{x:.{digits}g}'):,.15g}" for x in values] for digits in (3, 6, 15)]
    return next((texts for texts in forms if len(set(texts)) == len(texts)), forms[-1])
