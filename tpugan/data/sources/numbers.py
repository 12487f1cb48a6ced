"""A table of numbers, whose rows are the examples."""

import itertools
import re
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tpugan.data import text
from tpugan.data.settings import DataSettings
from tpugan.data.sources import array_shapes, base, cells
from tpugan.data.sources.base import INDEX_NAMES, LABEL_NAMES, SPLIT_NAMES, Contents, Example, normalized
from tpugan.data.text import Row
from tpugan.errors import UserError, brief

_NUMBER = re.compile(r"[-+\u2212]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][-+]?[0-9]+)?")
_THOUSANDS = re.compile(r"[-+\u2212]?[1-9][0-9]{0,2},[0-9]{3}")
_LABEL_NAMES = tuple(name for name in LABEL_NAMES if name != "y")  # Beside x, that is a coordinate.
_FORMATTED = re.compile(r"\W*[0-9][0-9.,\s]*\W*")  # As in 5% and $3.50.
_PICTURE_HEADING = re.compile(r"^(image|img|file|photo|picture)[\W_]?(id|name|path)?$", re.IGNORECASE)
_ROW_NAMES = (*INDEX_NAMES, "name")
_SAMPLE_ROWS = 200
_LARGEST = 1e18  # Its square still fits float32.


class _Table(NamedTuple):
    content: str
    name: str
    delimiter: str | None
    header: list[str]
    sample: list[Row]  # The first rows below the header.
    notes: Sequence[str] = ()

    def rows(self) -> Iterator[Row]:
        rows = text.rows(self.content, self.delimiter, self.name)
        return (
            x for x in rows if x.line >= self.sample[0].line and x.cells != self.header and not _is_comment(x)
        )

    def column(self, column: int) -> list[str]:
        return [row.cell(column) for row in self.sample]


def holds_measurements(content: str, data: DataSettings) -> bool:
    """Whether a table has more to it than ids and labels."""
    table = _open(content, data)
    numbers = [cell for row in table.sample for cell in row.cells if _is_number(cell)] if table else []
    are_whole = all(text.whole_number(cell).lstrip("-").isdecimal() for cell in numbers)
    return table is not None and (not are_whole or len(numbers) > 2 * len(table.sample))


def read(content: str, data: DataSettings) -> Contents:
    no_pictures = f"{data.source} names no picture files. A list or a table has one path on each line."
    if (table := _open(content, data)) is None:
        raise UserError(f"{data.source} holds no rows of numbers." if data.kind == "numbers" else no_pictures)
    header = table.header
    values, label, split, notes = _roles(table, data)
    if data.kind != "numbers" and (not values or any(map(_PICTURE_HEADING.search, header))):
        values = values if _are_pixels(table, values) else []
    notes += table.notes
    if data.kind != "numbers" and _are_pixels(table, values):
        raise UserError(
            f"The {len(values)} columns of {data.source} look like pixels, whose order is not stated. Save an .npz "
            "with pictures [N, H, W] and `labels`. If they are measurements, set data.kind=numbers."
        )
    if data.kind == "pictures" or (data.size and not data.kind) or not values:
        advice = " To train on its rows of numbers, use table_ae or table_gan, or leave out data.size."
        raise UserError(no_pictures + (advice if values else ""))
    if len(header) == 1 and (empty := re.search(r'^""$', content, re.MULTILINE)):  # pandas writes NaN so.
        line = content.count("\n", 0, empty.start()) + 1
        raise _bad_cell(f"{data.source}, line {line}, column {header[0]!r}", "")
    other_mark = "." if _has_decimal_commas(table, values) else ","

    def example(index: int, row: Row) -> Example:
        where = f"{data.source}, line {row.line}"
        if len(row.cells) > len(header):
            raise UserError(
                f"{where} has {len(row.cells)} cells, not {len(header)}. Is a separator out of place?"
            )
        numbers = np.empty(len(values))
        for place, column in enumerate(values):
            cell = row.cell(column)
            if not _is_number(cell) or other_mark in cell or not abs(number := _value(cell)) < _LARGEST:
                raise _bad_cell(f"{where} (row {index + 1}), column {header[column]!r}", cell)
            numbers[place] = number
        return Example(
            str(index),
            {"image": numbers},
            cells.label_in(row, label, where),
            cells.split_in(row, split, where),
        )

    return Contents(
        itertools.starmap(example, enumerate(table.rows())),
        notes=notes,
        is_numbers=True,
        columns=tuple(header[column] for column in values),
        label_column=None if label is None else header[label],
    )


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _value(cell: str) -> float:
    return float(cell.replace(",", ".").replace("\u2212", "-"))


def _is_comment(row: Row) -> bool:
    return row.cells[0].startswith("#") and not cells.NO_VALUE.fullmatch(row.cells[0])


def _bad_cell(where: str, cell: str) -> UserError:
    if _is_missing(cell):
        return UserError(f"{where} is missing{f' ({cell})' if cell else ''}. Fill it in, or delete the row.")
    if _is_number(cell) and abs(_value(cell)) >= _LARGEST:
        return UserError(f"{where} holds {brief(cell)}, and the limit is {_LARGEST:g}. Use larger units.")
    if _is_number(cell):
        return UserError(
            f"{where} holds {brief(cell)}, and others have the other decimal mark. Use one, and none for thousands."
        )
    return UserError(
        f"{where} holds {brief(cell)}, which is not a number. "
        "Correct it, delete the column, or name that as the `label`."
    )


def _open(content: str, data: DataSettings) -> _Table | None:
    """None if it has no numbers. Commas come late among the delimiters, as they may be decimal marks."""
    for delimiter in ("\t", ";", "|", ",", " ", None):
        if delimiter and delimiter not in content[:1_000_000]:
            continue
        rows = list(itertools.islice(text.rows(content, delimiter, data.source), _SAMPLE_ROWS))
        numeric = [row for row in rows if _holds_values(row) and not _is_comment(row)]
        if 2 * len(numeric) < len([row for row in rows if not _is_comment(row)]) - 3 or not numeric:
            continue
        width = statistics.median_high(len(row.cells) for row in numeric)
        if width > 1 or delimiter is None:
            return _with_header(_Table(content, data.source, delimiter, [], rows), numeric[0], width, data)
    return None


def _holds_values(row: Row) -> bool:
    return any(map(_is_number, row.cells)) or all(map(_is_missing, row.cells))


def _is_missing(cell: str) -> bool:
    return cell == "NA" or bool(cells.NO_VALUE.fullmatch(cell))


def _with_header(table: _Table, first: Row, width: int, data: DataSettings) -> _Table | None:
    # NumPy writes the header as a comment.
    above = [[x.lstrip("# ") for x in row.cells if x != "#"] for row in table.sample if row.line < first.line]
    below = [row for row in table.sample if row.line >= first.line and not _is_comment(row)]
    are_digits = all(re.fullmatch(r"-?[0-9]+,[0-9]+|-?[0-9]+", ",".join(row.cells)) for row in below)
    if above and len(above[-1]) == 1 and (table.delimiter, width) == (",", 2) and are_digits:
        raise UserError(
            f"{table.name}, line {first.line} may hold two numbers, or one with a decimal comma. "
            "Give each column a header, or use decimal points."
        )
    # The first that fits, since a row of units may follow. R gives its column of row names no header.
    fitting = [row for row in above if len(row) >= width] + [
        ["", *row] for row in above[-1:] if 1 < len(row) == width - 1
    ]
    if fitting:
        return table._replace(header=fitting[0], sample=below)
    if len(below) > 1 and _is_header(first, below[1:], data):
        return table._replace(
            header=first.cells, sample=below[1:], notes=[f"Line {first.line} is taken as the header."]
        )
    note = f"The table has no header of words, so line {first.line} is taken as its first example."
    return table._replace(
        header=[f"column_{number + 1}" for number in range(width)], sample=below, notes=[note]
    )


def _is_header(row: Row, below: Sequence[Row], data: DataSettings) -> bool:
    """For a row that holds numbers, as where the columns are years, or pandas has counted them."""
    names = list(map(normalized, row.cells))
    if set(names) & {*_LABEL_NAMES, *SPLIT_NAMES, normalized(data.label or "label")}:
        return True
    if names[0] in _ROW_NAMES and _is_index([x.cells[0] for x in below]):
        return True
    return (
        len(names) > 1
        and row.cells == list(map(str, range(len(names))))
        and any(map(_is_fraction, below[0].cells))
    )


def _roles(table: _Table, data: DataSettings) -> tuple[list[int], int | None, int | None, list[str]]:
    """The columns of the values, of the label and of the split, and notes on them."""
    header, notes = table.header, []
    names = dict(enumerate(map(normalized, header)))
    words = [c for c in names if not any(_is_number(x) or _FORMATTED.fullmatch(x) for x in table.column(c))]
    words = [c for c in words if not all(map(_is_missing, table.column(c)))]
    split = next((c for c, x in names.items() if x == "split" or (x in SPLIT_NAMES and c in words)), None)
    label = next((c for c, name in names.items() if name in _LABEL_NAMES), None)
    if data.label:
        label = header.index(base.choose("column", data.label, header))
    indices = [
        c
        for c, name in names.items()
        if c != label
        and ((name in _ROW_NAMES and _is_index(table.column(c))) or re.fullmatch(r"|unnamed[0-9]+", name))
    ]
    others = [c for c in words if c not in (split, label, *indices)]
    if label is None and len(others) == 1 and not _is_index(table.column(others[0])):
        label = others[0]
        notes.append(f"The column {header[label]!r} holds words, and is taken as the label.")
    if data.uses_labels and label is not None and any(map(_is_fraction, table.column(label))):
        raise UserError(
            f"The column {header[label]!r} of {table.name} holds fractions, and a label is a class. "
            "Rename or delete it."
        )
    values = [c for c in names if c not in (label, split, *indices)]
    if data.columns and data.columns != tuple(header[c] for c in values):
        if len(set(data.columns)) < len(data.columns):
            raise UserError(
                f"The run's columns share names, so {table.name} must have just those, in their order."
            )
        values = [header.index(base.choose("column", name, header)) for name in data.columns]
    notes += [f"The column {header[c] or c + 1!r} only names the rows, and is not used." for c in indices]
    return values, label if data.uses_labels else None, split, notes


def _is_fraction(cell: str) -> bool:
    return _is_number(cell) and not _value(cell).is_integer()


def _is_index(column: Sequence[str]) -> bool:
    return len(set(column)) == len(column) and not any(map(_is_fraction, column))


def _are_pixels(table: _Table, values: Sequence[int]) -> bool:
    levels = (text.whole_number(row.cell(column)) for row in table.sample for column in values)
    is_square = any(map(array_shapes.is_pixel_count, (len(values), len(values) - 1)))
    return is_square and all(x.isdecimal() and len(x) < 4 and int(x) < 256 for x in levels)


def _has_decimal_commas(table: _Table, values: Sequence[int]) -> bool:
    """Refuses a table whose commas could as well mark thousands."""
    doubtful = None
    for row in table.rows():
        for column in (c for c in values if _is_number(row.cell(c))):
            if "." in row.cell(column):
                return False
            if "," in row.cell(column) and (
                table.delimiter == ";" or not _THOUSANDS.fullmatch(row.cell(column))
            ):
                return True
            if "," in row.cell(column):
                doubtful = doubtful or f"line {row.line}, column {table.header[column]!r}: {row.cell(column)}"
    if doubtful:
        raise UserError(
            f"{table.name}, {doubtful} may have decimals or thousands. "
            "Save the numbers with decimal points, and no other marks."
        )
    return False
