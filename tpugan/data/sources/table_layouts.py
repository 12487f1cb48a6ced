"""Finds the delimiter of a table of pictures, its column of file names, and the folder that they start from."""

import itertools
import os
from collections.abc import Sequence
from typing import NamedTuple

from tpugan.data import text
from tpugan.data.decoding import named_like_picture
from tpugan.data.settings import DataSettings
from tpugan.data.sources.base import INDEX_NAMES, LABEL_NAMES, normalized
from tpugan.data.sources.listed_files import Finder
from tpugan.data.text import LAST_SPACE, Row
from tpugan.errors import UserError

SAMPLE_ROWS = 60

# The first cells of each column, by delimiter and column.
_Samples = dict[tuple[str | None, int], list[str]]


class Layout(NamedTuple):
    delimiter: str | None
    column: int  # Of the file names.
    finder: Finder

    def path_in(self, row: Row) -> str | None:
        """The picture that a row names, whether or not it exists. None for a title, a header or a comment."""
        cell = row.cell(self.column)
        if found := self.finder.find(cell):
            return found
        return self.finder.literal(cell) if is_picture_name(cell) and row.cells[0][:1] != "#" else None


def is_picture_name(cell: str) -> bool:
    return named_like_picture(cell) and "\n" not in cell


def find_layout(
    table: str, data: DataSettings, finders: Sequence[Finder], is_measured: bool = False
) -> Layout | None:
    """That with which the first rows name the most files that exist. None if nothing is named like a picture.

    A CSV sniffer sees only the text, so it splits `a.png;1,0` or `a.png;tench, Tinca tinca` at the comma.
    is_measured: whether the table could be data itself. Then a plot that lies nearby must not claim it.
    """
    samples = _samples(table, data)
    headed = {
        key: cells
        for key, cells in samples.items()
        if normalized(data.image or "") in map(normalized, filter(None, cells))
    }
    samples = headed if data.image and headed else samples
    likely = {key: cells for key, cells in samples.items() if any(map(is_picture_name, cells))}
    # On a tie, prefer a delimiter that gives two columns, even if only the header has both.
    keys = sorted(
        likely or samples, key=lambda key: key[0] in (" ", LAST_SPACE) or (key[0], 1) not in samples
    )
    scores: dict[Layout, int] = {}
    for finder in finders:
        for key in keys:
            found = list(filter(None, map(finder.find, samples[key])))
            # Labels such as 0 and 1 name files too, but the same few.
            scores[Layout(*key, finder)] = len(set(found))
        if likely and max(scores.values()) >= max(sum(map(is_picture_name, c)) for c in likely.values()):
            break
    if any(scores.values()):
        best = max(scores, key=scores.__getitem__)
        best = _not_row_numbers(best, scores, samples, data)
        cells = samples[best[:2]]
        is_chance = 2 * scores[best] < len(cells) - 1 or normalized(cells[0]) in ("", "unnamed0")
        return None if is_measured and is_chance and not likely else best
    for delimiter in (*text.DELIMITERS[:-1], None, LAST_SPACE, " "):
        for row in text.rows(table[:100_000], delimiter, data.source) if (delimiter, 0) in samples else ():
            if cell := next(filter(is_picture_name, row.cells), None):
                raise UserError(
                    f"{data.source}, line {row.line}: {cell} does not exist, nor do the pictures after it. "
                    f"A path must be absolute or start from {os.path.dirname(data.source) or 'there'}. "
                    "Web addresses are not fetched."
                )
    return None


def _samples(table: str, data: DataSettings) -> _Samples:
    samples = {}
    for delimiter in (None, *text.DELIMITERS[:-1], LAST_SPACE, " "):
        if delimiter is None or (" " if delimiter == LAST_SPACE else delimiter) in table[:20_000]:
            rows = list(itertools.islice(text.rows(table[:100_000], delimiter, data.source), SAMPLE_ROWS))
            for column in range(min(100, max((len(row.cells) for row in rows), default=0))):
                samples[delimiter, column] = [row.cell(column) for row in rows]
    return samples


def _not_row_numbers(
    best: Layout, scores: dict[Layout, int], samples: _Samples, data: DataSettings
) -> Layout:
    """Where files are numbered, pandas' index names them as well as their own column does."""
    cells = samples[best.delimiter, best.column]
    rows = [row for row, cell in enumerate(cells) if text.whole_number(cell).isdecimal()]
    if not rows:
        return best
    numbers = {
        layout: [samples[layout[:2]][row] for row in rows] for layout in scores if layout[::2] == best[::2]
    }
    # Titles may stand above the header, and units below it.
    above = [{x: normalized(samples[x[:2]][row]) for x in numbers} for row in reversed(range(rows[0]))]
    known = [row for row in above if {*row.values()} & {"id", *LABEL_NAMES}]
    headers = next(iter(known + above), {})
    rivals = [
        layout
        for layout, own in numbers.items()
        if 2 * scores[layout] > scores[best]
        and len(set(own)) == len(own)
        and headers.get(layout) not in LABEL_NAMES
    ]
    named = [x for x in rivals if headers.get(x) == "id" or headers.get(x) not in INDEX_NAMES] or [best]
    if len({tuple(map(x.finder.find, numbers[x])) for x in named}) > 1 and len(rows) > 3:
        raise UserError(
            f"Columns {named[0].column + 1} and {named[1].column + 1} of {data.source} could both number the "
            "pictures. Name the right one, under a header row, with the setting `image`."
        )
    return best if best in named else named[0]
