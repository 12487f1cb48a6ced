"""A text file of picture paths, or a table of them with labels and splits."""

import collections
import functools
import itertools
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tpugan.data import text, trees
from tpugan.data.decoding import named_like_picture
from tpugan.data.settings import DataSettings
from tpugan.data.sources import base, listed_files
from tpugan.data.sources.base import LABEL_NAMES, Contents, Example, Source, left_out, normalized, some_of
from tpugan.data.sources.listed_files import Finder
from tpugan.data.text import Row
from tpugan.errors import UserError

_MAX_BYTES = 256 << 20
_SAMPLE_ROWS = 60
_SPLIT_NAMES = ("split", "partition", "set", "subset")
_INDEX_NAMES = ("", "id", "index", "no", "row", "unnamed0")
_NO_VALUE = re.compile(r"|NaN|nan|NULL|#?[Nn]/[Aa]|#[A-Z/0]+[!?]")  # What spreadsheets and pandas write.


class _Layout(NamedTuple):
    delimiter: str | None
    column: int  # Of the file names.
    finder: Finder


class _Columns(NamedTuple):
    header: list[str]
    label: int | None
    split: int | None
    notes: list[str]


class _Entry(NamedTuple):
    line: int
    label: str | None
    split: str | None


def find(data: DataSettings) -> Source:
    content = trees.read_file(data.source, _MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise UserError(
            f"{data.source} is of no known kind, and over the {_MAX_BYTES >> 20} MiB limit of a table."
        )
    table = text.decode_text(content, data.source)
    layout = _layout(table, data)
    rows = text.rows(table, layout.delimiter, data.source)
    above = []
    for first in rows:
        if _path_in(first, layout):
            break
        above.append(first)
    sample = [first, *itertools.islice(rows, _SAMPLE_ROWS)]
    columns = _columns(above, sample, layout, data)
    entries, notes = _entries(itertools.chain(sample, rows), layout, columns, data)
    folder = os.path.dirname(data.source)
    if layout.finder.folder != folder:
        notes.append(f"The listed files are taken from {layout.finder.folder}.")
    names = _names(list(entries), folder)

    def example(path: str, name: str) -> Example:
        entry = entries[path]
        return Example(name, {"image": functools.partial(_read, path, entry.line)}, entry.label, entry.split)

    # Reordering the rows changes nothing that is prepared.
    ordered = sorted(zip(entries, names, strict=True))
    contents = Contents(itertools.starmap(example, ordered), len(ordered), notes=[*columns.notes, *notes])
    return Source(trees.signature([data.source, *entries]), lambda: contents)


def _read(path: str, line: int) -> bytes:
    try:
        return trees.read_file(path)
    except trees.UnreadableError as error:
        raise trees.UnreadableError(f"{error}; see line {line}") from error


def _is_picture_name(cell: str) -> bool:
    return named_like_picture(cell) and "\n" not in cell


def _path_in(row: Row, layout: _Layout) -> str | None:
    """The picture that a row names, whether or not it exists. None for a title, a header or a comment."""
    cell = row.cell(layout.column)
    if found := layout.finder.find(cell):
        return found
    return layout.finder.literal(cell) if _is_picture_name(cell) and row.cells[0][:1] != "#" else None


def _layout(table: str, data: DataSettings) -> _Layout:
    """The delimiter, column and folder with which the first rows name the most files that exist.

    A CSV sniffer sees only the text, so it splits `a.png;1,0` or `a.png;tench, Tinca tinca` at the comma.
    """
    samples = {}
    for delimiter in (None, *text.DELIMITERS):
        if delimiter is None or delimiter in table[:20_000]:
            rows = list(itertools.islice(text.rows(table[:100_000], delimiter, data.source), _SAMPLE_ROWS))
            for column in range(min(100, max((len(row.cells) for row in rows), default=0))):
                samples[delimiter, column] = [row.cell(column) for row in rows]
    headed = {
        key: cells
        for key, cells in samples.items()
        if normalized(data.image or "") in map(normalized, filter(None, cells))
    }
    samples = headed if data.image and headed else samples
    # Each look-up may be a request to a bucket, so prefer the columns that look like file names.
    likely = {key: cells for key, cells in samples.items() if any(map(_is_picture_name, cells))}
    # On a tie, prefer a delimiter that gives two columns, even if only the header has both.
    keys = sorted(likely or samples, key=lambda key: key[0] == " " or (key[0], 1) not in samples)
    scores: dict[_Layout, int] = {}
    for finder in listed_files.finders(data.source):
        scores |= {_Layout(*key, finder): sum(map(bool, map(finder.find, samples[key]))) for key in keys}
        if likely and max(scores.values()) >= max(sum(map(_is_picture_name, c)) for c in likely.values()):
            break
    if any(scores.values()):
        return max(scores, key=scores.__getitem__)
    folder = os.path.dirname(data.source)
    for delimiter in (*text.DELIMITERS[:-1], None, " "):
        for row in text.rows(table[:100_000], delimiter, data.source) if (delimiter, 0) in samples else ():
            if cell := next(filter(_is_picture_name, row.cells), None):
                raise UserError(
                    f"{data.source}, line {row.line}: {cell} does not exist, nor do the pictures after it. "
                    f"A path must be absolute or start from {folder}. Web addresses are not fetched."
                )
    raise UserError(f"{data.source} names no picture files. A list or a table has one path on each line.")


def _columns(above: Sequence[Row], sample: Sequence[Row], layout: _Layout, data: DataSettings) -> _Columns:
    first = sample[0]
    filled = {c for row in sample if _path_in(row, layout) for c, cell in enumerate(row.cells) if cell}
    known = {*LABEL_NAMES, *_SPLIT_NAMES, normalized(data.label or "label")}
    headers = [row.cells for row in above if len(row.cells) > max(1, layout.column)]
    headers = [
        cells for cells in headers if len(cells) >= len(first.cells) or known & set(map(normalized, cells))
    ]
    header = max(reversed(headers), key=lambda cells: bool(known & set(map(normalized, cells))), default=[])
    others = [column for column in range(max(len(header), len(first.cells))) if column != layout.column]
    if layout.delimiter is None or not others:
        return _Columns([], None, None, base.label_unused(data, "it lists only paths"))
    if header:
        headings = {normalized(header[column]): column for column in reversed(others) if column < len(header)}
        split = next((headings[name] for name in _SPLIT_NAMES if name in headings), None)
        if data.label:
            return _Columns(
                header, header.index(base.choose("column", data.label, filter(None, header))), split, []
            )
        usual = [headings[name] for name in LABEL_NAMES if name in headings][:1]
        choices = usual or sorted(
            c for name, c in headings.items() if name not in _INDEX_NAMES and c in filled - {split}
        )
        notes = []
    else:
        split = next((column for column in others if base.split_called(first.cell(column))), None)
        choices = [column for column in others if column != split and first.cell(column)]
        notes = base.label_unused(data, "its table has no header")
    if len(choices) > 1 or any(_is_picture_name(first.cell(column)) for column in choices):
        how = f"one of {some_of([header[c] for c in choices])}" if header else "a column, under a header row,"
        return _Columns(
            header, None, split, [*notes, f"No label is used. Name {how} with the setting `label`."]
        )
    return _Columns(header, choices[0] if choices else None, split, notes)


def _entries(
    rows: Iterator[Row], layout: _Layout, columns: _Columns, data: DataSettings
) -> tuple[dict[str, _Entry], list[str]]:
    entries: dict[str, _Entry] = {}
    others, repeats = [], []
    width = len(columns.header)
    for row in rows:
        path, where = _path_in(row, layout), f"{data.source}, line {row.line}"
        quoted_lines = [line for cell in row.cells for line in cell.split("\n")[1:]]
        if any(_is_picture_name(cell) for line in quoted_lines for cell in line.split(layout.delimiter)):
            raise UserError(
                f"{where}: a quotation mark is left open, so it takes in the lines below. Close it."
            )
        if path is None:
            if row.cells != columns.header and not row.cells[0].startswith("#"):
                others.append(f"line {row.line} ({' '.join(row.cells).strip()[:40]})")
            continue
        if trees.is_hidden(os.path.basename(path)):
            continue
        width = width or len(row.cells)
        if columns.label is not None and len(row.cells) > width:
            raise UserError(
                f"{where} has {len(row.cells)} cells, not {width}. Quote a cell that holds the separator."
            )
        entry = _Entry(row.line, _label(row, columns.label, where), _split(row, columns.split, where))
        earlier = entries.setdefault(path, entry)
        if earlier[1:] != entry[1:]:
            raise UserError(
                f"{where}: line {earlier.line} gives the same file another label or split. Delete one."
            )
        if earlier is not entry:
            repeats.append(f"line {row.line}")
    labels = sorted({entry.label for entry in entries.values() if entry.label})
    spellings = collections.Counter(label.casefold() for label in labels)
    notes = left_out("rows that name no picture", others) + left_out("rows that repeat a file", repeats)
    if alike := [label for label in labels if spellings[label.casefold()] > 1]:
        notes.append(f"These labels differ only in case, and count as different classes: {some_of(alike)}.")
    return entries, notes


def _label(row: Row, column: int | None, where: str) -> str | None:
    if column is None:
        return None
    if _NO_VALUE.fullmatch(row.cell(column)):
        raise UserError(f"{where} has no label, only {row.cell(column)!r}. Fill it in, or delete the row.")
    return unicodedata.normalize("NFC", text.whole_number(" ".join(row.cell(column).split())))


def _split(row: Row, column: int | None, where: str) -> str | None:
    if column is None:
        return None
    cell = row.cell(column)
    if split := base.split_called(cell) or base.NUMBERED_SPLITS.get(text.whole_number(cell)):
        return split
    raise UserError(f"{where}: the split is {cell!r}, but must be train, validation or test.")


def _names(paths: Sequence[str], folder: str) -> list[str]:
    """Names that stay the same when the files move: from the table's folder, or else their common one."""
    inside = folder.rstrip("/") + "/"
    outside = [path.split("/")[:-1] for path in paths if not path.startswith(inside)]
    shared = len(os.path.commonprefix(outside))  # noqa: RUF071  Lists of parts.
    return [
        p.removeprefix(inside) if p.startswith(inside) else "/".join(p.split("/")[shared:]) for p in paths
    ]
