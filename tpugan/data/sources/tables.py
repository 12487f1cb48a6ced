"""A text file of picture paths, or a table of them with labels and splits."""

import collections
import functools
import itertools
import os
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from tpugan.data import text, trees
from tpugan.data.settings import DataSettings
from tpugan.data.sources import base, listed_files, numbers
from tpugan.data.sources.base import (
    INDEX_NAMES,
    LABEL_NAMES,
    SPLIT_NAMES,
    Contents,
    Example,
    Source,
    left_out,
    normalized,
    some_of,
)
from tpugan.data.sources.cells import label_in, split_in
from tpugan.data.sources.table_layouts import SAMPLE_ROWS, Layout, find_layout, is_picture_name
from tpugan.data.text import Row
from tpugan.errors import UserError

MAX_BYTES = 256 << 20
_CAPTION_NAMES = ("text", "caption", "prompt", "description", "title")


class _Columns(NamedTuple):
    header: list[str]
    label: int | None
    split: int | None
    notes: list[str]


class Entry(NamedTuple):
    line: int
    label: str | None
    split: str | None


def find(data: DataSettings) -> Source:
    table = text_of(trees.read_file(data.source, MAX_BYTES + 1), data.source)
    layout = None
    if data.kind != "numbers":
        is_measured = numbers.holds_measurements(table, data)
        layout = find_layout(table, data, listed_files.finders(data.source), is_measured)
    if layout is None:
        return Source(trees.signature([data.source]), lambda: numbers.read(table, data))
    entries, (*_, notes) = _table(table, layout, data)
    folder = os.path.dirname(data.source)
    if layout.finder.folder != folder:
        notes.append(f"The listed files are taken from {layout.finder.folder}.")
    names = _names(list(entries), folder)

    def example(path: str, name: str) -> Example:
        entry = entries[path]
        return Example(name, {"image": functools.partial(_read, path, entry.line)}, entry.label, entry.split)

    # Reordering the rows changes nothing that is prepared.
    ordered = sorted(zip(entries, names, strict=True))
    signature = trees.signature([data.source, *entries])
    return Source(signature, lambda: Contents(itertools.starmap(example, ordered), len(ordered), notes=notes))


def text_of(content: bytes, name: str) -> str:
    if len(content) > MAX_BYTES:
        raise UserError(f"{name} is of no known kind, and over the {MAX_BYTES >> 20} MiB limit of a table.")
    return text.decode_text(content, name)


def labels_in(
    table: str, data: DataSettings, finder: listed_files.Finder, classes: Collection[str]
) -> tuple[dict[str, Entry], str]:
    """The rows of a table among the pictures, and the labels' heading. A column of known `classes` needs none."""
    if (layout := find_layout(table, data, [finder])) is None:
        return {}, ""
    entries, columns = _table(table, layout, data, classes)
    return entries, "" if columns.label is None else Row(0, columns.header).cell(columns.label)


def _table(
    table: str, layout: Layout, data: DataSettings, classes: Collection[str] = ()
) -> tuple[dict[str, Entry], _Columns]:
    rows = text.rows(table, layout.delimiter, data.source)
    above = []
    for first in rows:
        if layout.path_in(first):
            break
        above.append(first)
    sample = [first, *itertools.islice(rows, SAMPLE_ROWS)]
    columns = _columns(above, sample, layout, data, classes)
    entries, notes = _entries(itertools.chain(sample, rows), layout, columns, data)
    for row in sample:
        cell, path = row.cell(layout.column), layout.path_in(row) or ""
        if text.whole_number(cell).isdecimal() and path and not os.path.basename(path).startswith(f"{cell}."):
            notes.append(f"Each id is taken as the number of a file: {cell} means {os.path.basename(path)}.")
            break
    return entries, columns._replace(notes=[*columns.notes, *notes])


def _read(path: str, line: int) -> bytes:
    try:
        return trees.read_file(path)
    except trees.UnreadableError as error:
        raise trees.UnreadableError(f"{error}; see line {line}") from error


def _columns(
    above: Sequence[Row], sample: Sequence[Row], layout: Layout, data: DataSettings, classes: Collection[str]
) -> _Columns:
    first = sample[0]
    filled = {c for row in sample if layout.path_in(row) for c, cell in enumerate(row.cells) if cell}
    known = {*LABEL_NAMES, *SPLIT_NAMES, normalized(data.label or "label")}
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
        split = next((headings[name] for name in SPLIT_NAMES if name in headings), None)
        if data.label:
            return _Columns(
                header, header.index(base.choose("column", data.label, filter(None, header))), split, []
            )
        usual = [headings[name] for name in LABEL_NAMES if name in headings][:1]
        no_labels = (*INDEX_NAMES, *_CAPTION_NAMES)
        choices = usual or sorted(
            c for name, c in headings.items() if name not in no_labels and c in filled - {split}
        )
        notes = []
    else:
        split = next((column for column in others if base.split_called(first.cell(column))), None)
        choices = [column for column in others if column != split and first.cell(column)]
        notes = base.label_unused(data, "its table has no header")
    choices = [c for c in choices if all(row.cell(c) in classes for row in sample)] or choices
    if len(choices) > 1 or any(is_picture_name(first.cell(column)) for column in choices):
        how = f"one of {some_of([header[c] for c in choices])}" if header else "a column, under a header row,"
        return _Columns(
            header, None, split, [*notes, f"No label is used. Name {how} with the setting `label`."]
        )
    return _Columns(header, choices[0] if choices else None, split, notes)


def _entries(
    rows: Iterator[Row], layout: Layout, columns: _Columns, data: DataSettings
) -> tuple[dict[str, Entry], list[str]]:
    entries: dict[str, Entry] = {}
    others, repeats = [], []
    width = len(columns.header)
    for row in rows:
        path, where = layout.path_in(row), f"{data.source}, line {row.line}"
        quoted_lines = [line for cell in row.cells for line in cell.split("\n")[1:]]
        if any(is_picture_name(cell) for line in quoted_lines for cell in line.split(layout.delimiter)):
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
        entry = Entry(row.line, label_in(row, columns.label, where), split_in(row, columns.split, where))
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


def _names(paths: Sequence[str], folder: str) -> list[str]:
    """Names that stay the same when the files move: from the table's folder, or else their common one."""
    inside = folder.rstrip("/") + "/"
    outside = [path.split("/")[:-1] for path in paths if not path.startswith(inside)]
    shared = len(os.path.commonprefix(outside))  # noqa: RUF071  Lists of parts.
    return [
        p.removeprefix(inside) if p.startswith(inside) else "/".join(p.split("/")[shared:]) for p in paths
    ]
