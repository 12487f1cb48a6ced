"""Tells a text table's header from its titles, its units and its first rows."""

import itertools
import re
import statistics
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from more_itertools import rstrip

_DASHES = "\u2013\u2014"
# What spreadsheets, pandas, R and databases write for no value.
MISSING = r"(?:|\?|NaN|nan|NaT|NULL|null|<NA>|\\N|#?[Nn]/[Aa]|#(?:DIV/0|VALUE|REF|NUM|NULL|NAME)[!?]|#NV)"
NO_NUMBER = rf"(?i:{MISSING}|NA|N\.A\.|none|missing|unknown|[-.{_DASHES}]+)"
_KINDS = {
    "missing": re.compile(NO_NUMBER),
    "number": re.compile(r"\W*\d[\W\dTZ]*([eE][-+]?\d+)?"),
    "file": re.compile(r".*\w\.(jpe?g|png|gif|bmp|webp|tiff?|avif|heic|p[pg]m|jp2)", re.IGNORECASE),
    "word": re.compile(r".*", re.DOTALL),
}
_USUAL = ("label", "labels", "class", "category", "split", "partition", "id", "index", "name", "unnamed: 0")
_TOP_ROWS = 40

Rows = Mapping[int, list[str]]  # By line.


class Header(NamedTuple):
    names: list[str]
    line: int
    first_line: int  # Of the rows below.
    notes: tuple[str, ...] = ()


def find(rows: Rows, comments: Rows, headings: Iterable[str | None], is_spaced: bool) -> Header:
    """A header has words above columns that otherwise hold numbers, or the names of picture files."""
    kinds = {
        line: [next(k for k, x in _KINDS.items() if x.fullmatch(c)) for c in row]
        for line, row in rows.items()
    }
    usual = [
        statistics.mode([k for k in x[::-1] if k != "missing"] or ["word"])
        for x in zip(*kinds.values(), strict=True)
    ]
    rows = {line: list(rstrip(row, "".__eq__)) for line, row in rows.items()}
    width, top = statistics.median_high([*map(len, rows.values())] or [0]), list(rows)[:_TOP_ROWS]
    known = {*_USUAL, *(x.casefold() for x in headings if x)}
    fits = {
        x: [a == b for a, b in zip(kinds[x], usual, strict=True) if a != "missing" and b != "word"]
        for x in top
    }
    wordy = [x for x in top if fits[x].count(False) > fits[x].count(True)]
    full = [x for x in top if len(rows[x]) >= max(width - 1, min(width, 2))]

    def is_known(line: int) -> bool:
        return any(x.casefold() in known for x in rows[line])

    def is_set_off(line: int) -> bool:
        return line - 1 not in (0, *rows) and line + 1 in rows

    def is_units(line: int) -> bool:
        """Rather than a row with one mistyped number. A dash is no unit."""
        text = "".join(rows[line])
        has_words = line in wordy and not any(fits[line])
        return not text.strip("-") or (has_words and (len(fits[line]) > 1 or not re.search(r"\d", text)))

    def header(names: list[str], line: int, *notes: str) -> Header:
        below = [x for x in rows if x > line]
        units = list(itertools.takewhile(is_units, below))
        notes += tuple(f"Line {x} is taken as units, and is not used." for x in units)
        return Header([""] * (len(names) == width - 1) + names, line, max([line, *units]) + 1, notes)

    first = next(
        (x for x in top if x not in wordy and (any(fits[x]) or x in full)), top[-1] + 1 if top else 0
    )
    fitting = [x for x in full if x not in wordy and any(fits[x])]
    above = [x for x in full if x in wordy and (x < min(fitting[2:], default=x + 1) or is_set_off(x))]
    if options := [x for x in above if x < first or fits[x].count(False) > 1 or is_set_off(x)]:
        line = max(
            options,
            key=lambda x: (is_known(x), len({*rows[x]} - {""}), "number" not in kinds[x], is_set_off(x)),
        )
        names, levels = rows[line], [rows[x] for x in top if x <= line and len(rows[x]) == len(rows[line])]
        if len({*names} - {""}) < len([*filter(None, names)]):  # As pandas writes columns of several levels.
            names = [" ".join(filter(None, parts)) for parts in zip(*levels, strict=True)]
        return header(names, line, *[f"Line {line} is taken as the header."] * (line > first))
    for line in sorted((x for x in comments if x < first), reverse=True)[:1]:  # As NumPy writes it.
        names = list(rstrip([comments[line][0].lstrip("# "), *comments[line][1:]], "".__eq__))
        if len(names := names[is_spaced and not names[:1] > [""] :]) >= width:
            return header(names, line) if len(names) == width or not is_spaced else Header([], 0, first)
    others = [row for line, row in rows.items() if line > first and row != rows[first]]
    if first not in rows or not (others or {*usual} == {"word"}):
        return Header([], 0, first)
    recurring = sum(any(row[c : c + 1] == [cell] for row in others) for c, cell in enumerate(rows[first]))
    if not fits[first] and {*usual} == {"word"} and 2 * recurring <= width:
        return header(rows[first], first)
    if (
        (is_known(first) and recurring < width)
        or not all(fits[first])
        or _counts_columns(rows[first], others)
    ):
        return header(rows[first], first, f"Line {first} is taken as the header.")
    return Header([], 0, first)


def _counts_columns(row: list[str], others: list[list[str]]) -> bool:
    """Whether it rises, in equal steps or by years, and no other row does."""

    def rises(cells: list[str], least: int) -> bool:
        numbers = [int(x) for x in cells if x.isdecimal() and len(x) < 5]
        steps = {b - a for a, b in itertools.pairwise(numbers)}
        is_even = len(steps) == 1 or all(1900 <= x <= 2100 for x in numbers)
        return len(numbers) >= max(least, len(cells) - 2) and is_even and min(steps) > 0

    def has_years(cells: list[str]) -> bool:
        return sum(bool(re.fullmatch(r"(19|20)\d\d", x)) for x in cells) > 1

    are_whole = all(x.isdecimal() for x in others[0][1:])
    stands_out = not are_whole or (has_years(row) and not any(map(has_years, others)))
    return rises(row, 2 if stands_out else 4) and not any(rises(x, 2) for x in others)
