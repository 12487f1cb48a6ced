"""Tells whether a table lists pictures: in which column, and from which folder."""

import itertools
import os
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tpugan.data.decoding import named_like_picture
from tpugan.data.settings import DataSettings
from tpugan.data.sources import masks
from tpugan.data.sources.base import INDEX_NAMES, LABEL_NAMES, SPLIT_NAMES, normalized
from tpugan.data.sources.listed_files import Finder, Ranked
from tpugan.data.tables.reading import Table, text_of
from tpugan.data.text import whole_number
from tpugan.errors import UserError

_SAMPLE_ROWS = 60
_MAX_COLUMNS = 100
_WEB = re.compile("https?://")
_PICTURE_HEADING = re.compile(r"(image|img|file|photo|picture)(id|name|path|no|number)?")


class FileColumn(NamedTuple):
    table: Table
    column: int
    finder: Finder

    def path(self, cell: str) -> str | None:
        """The picture that a cell names, whether or not it exists."""
        return self.finder.find(cell) or (self.finder.literal(cell) if named_like_picture(cell) else None)


def sample_of(table: Table) -> dict[int, list[str]]:
    """By column, the cells of rows from all over the table."""
    rows = table.cells.iloc[:: len(table.cells) // _SAMPLE_ROWS + 1, :_MAX_COLUMNS]
    return {column: text_of(rows[column]).tolist() for column in range(rows.shape[1])}


def find(table: Table, data: DataSettings, finders: Callable[[bool], Ranked]) -> FileColumn | None:
    """The column that names the most files. `finders` is told whether the names have folders in them."""
    options = [(form, c, cells) for form in _forms(table) for c, cells in _candidates(form, data).items()]
    named = [option for option in options if any(map(named_like_picture, option[2]))]
    scored = []
    have_folders = any(re.search(r"[/\\]", cell) for *_, cells in named for cell in cells)
    for rank, finder in finders(have_folders) if options else ():
        for form, column, cells in named or options:
            # Labels such as 0 and 1 name files too, but the same few.
            paths = tuple(dict.fromkeys(filter(None, map(finder.find, cells))))
            if paths and (named or 2 * len(paths) >= len(cells) or _is_stated(form, column, data)):
                scored.append(
                    ((-len(paths), rank, form is not table), paths, FileColumn(form, column, finder))
                )
    if named and not scored:
        cell = next(filter(named_like_picture, named[0][2]))
        line = named[0][0].text(named[0][1]).eq(cell).idxmax()
        raise UserError(
            f"{table.where(line)}: {cell} does not exist, nor do the pictures after it. A path must be absolute or "
            f"start from {os.path.dirname(table.name) or 'there'}, and web addresses are not fetched. "
            "If the rows themselves are the examples, set data.kind=numbers."
        )
    if not scored:
        return None
    score, paths, best = min(scored, key=lambda x: x[0])
    _refuse_doubt(best, [x for rank, own, x in scored if rank == score and own != paths])
    has_header = not any(map(best.path, best.table.header[best.column : best.column + 1]))
    return best if has_header else best._replace(table=best.table.headless())


def _forms(table: Table) -> Iterator[Table]:
    """The table, and its lines as a path and perhaps a last word, since a path may hold spaces or commas."""
    yield table
    words = [word for word in table.content[:9999].split() if not _WEB.search(word)]
    if table.delimiter in (None, " ") or any(map(named_like_picture, words)):
        lines = table.lines()
        for cells in (lines.to_frame(0), lines.str.rsplit(n=1, expand=True)) if len(lines) else ():
            yield table._replace(cells=cells.apply(lambda x: text_of(x).str.strip('"')), header=[])


def _candidates(table: Table, data: DataSettings) -> dict[int, list[str]]:
    """The columns that may name files, going by the table alone."""
    sample = sample_of(table)
    if not len(table.cells):
        return sample_of(table.headless()) if table.header else {}
    headings = dict(enumerate(map(normalized, table.header)))
    if stated := [c for c in sample if data.image and headings.get(c) == normalized(data.image)]:
        return {stated[0]: sample[stated[0]]}
    named = [c for c, x in sample.items() if 0 < 2 * sum(map(named_like_picture, x)) >= len(x)]
    named = [c for c in named if len(_other_columns(table, c)) < 2 or not any(map(_WEB.match, sample[c]))]
    if named:
        return {
            c: sample[c] for c in [c for c in named if not masks.NAME.fullmatch(headings.get(c, ""))] or named
        }

    def may_be_ids(column: int, heading: str) -> bool:
        """Unless it is stated, only a table that has little but labels beside them is a list."""
        others, are_numbers = [sample[c] for c in _other_columns(table, column)], _are_numbers(sample[column])
        if heading in LABEL_NAMES or (are_numbers and table.header and not heading.endswith(("id", "name"))):
            return False
        if {*headings.values()} & {*LABEL_NAMES} - {"y"}:
            return len(others) < 2 or (not are_numbers and heading.endswith("id"))
        return len(others) < 2 and not any(map(_are_measurements, others))

    ids = [c for c in sample if _is_stated(table, c, data) or may_be_ids(c, headings.get(c, ""))]
    return {c: sample[c] for c in ids}


def _refuse_doubt(best: FileColumn, rivals: list[FileColumn]) -> None:
    for rival in rivals:
        if rival.finder is not best.finder:
            raise UserError(
                f"The names in {best.table.name} fit both {best.finder.folder} and {rival.finder.folder}. "
                "Put the right folder before each name, or move the list into it."
            )
        if _are_numbers(sample_of(best.table)[best.column]):
            raise UserError(
                f"Columns {best.column + 1} and {rival.column + 1} of {best.table.name} could both number the "
                "pictures. Name the right one, under a header row, with the setting `image`."
            )


def _are_numbers(cells: list[str]) -> bool:
    return 2 * sum(bool(re.fullmatch(r"-?[\d.,]+", whole_number(x))) for x in cells) > len(cells)


def _are_measurements(cells: list[str]) -> bool:
    """Rather than the numbers of classes, which are whole and few."""
    are_whole = all(whole_number(x).lstrip("-").isdecimal() for x in cells if x)
    return _are_numbers(cells) and not (are_whole and (len(cells) < 10 or len(set(cells)) < len(cells)))


def _is_stated(table: Table, column: int, data: DataSettings) -> bool:
    """Whether its heading or the settings say that it holds pictures."""
    heading = normalized("".join(table.header[column : column + 1]))
    is_named = heading == normalized(data.image or "image") or _PICTURE_HEADING.fullmatch(heading)
    return bool(is_named) or (heading.endswith("id") and bool(data.size or data.kind == "pictures"))


def _other_columns(table: Table, column: int) -> list[int]:
    """Those that are no label, split or index."""
    headings = itertools.zip_longest(
        range(min(table.cells.shape[1], _MAX_COLUMNS)), map(normalized, table.header)
    )
    return [
        c
        for c, x in headings
        if c not in (None, column) and x not in (*INDEX_NAMES, *LABEL_NAMES, *SPLIT_NAMES)
    ]
