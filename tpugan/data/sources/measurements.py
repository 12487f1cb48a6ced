"""A table whose rows are the examples."""

import collections
import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from tpugan.data import text
from tpugan.data.settings import DataSettings
from tpugan.data.sources import array_shapes, base
from tpugan.data.sources.base import LABEL_NAMES, SPLIT_NAMES, Contents, Example, normalized, some_of
from tpugan.data.tables import column_types, columns
from tpugan.data.tables.cells import Cells, decimal_marks
from tpugan.data.tables.columns import Column
from tpugan.data.tables.reading import Table
from tpugan.errors import UserError

_LABEL_NAMES = tuple(name for name in LABEL_NAMES if name != "y")  # Beside x, that is a coordinate.
_PICTURE_HEADING = re.compile(r"(image|img|file|photo|picture)[\W_]?(id|name|path)?", re.IGNORECASE)
_TOTAL = r"(?i:((grand|overall) )?(totals?|totale|sum|summe|gesamt)\W*)"
_REASONS = {"name": "only names the rows", "text": "holds free text or identifiers"}
_CHUNK_ROWS = 4096
_SUMMED_COLUMNS = 8


def contents_of(parts: Sequence[tuple[Table, str | None]], data: DataSettings) -> Contents:
    """The rows of one table, or of its parts, each with its split."""
    notes: list[str] = []
    cells, splits, names = _joined([(_tidied(table, notes), split) for table, split in parts], data, notes)
    types = _types(cells, data)
    label = _label_column(cells, types, data, notes)
    if label is not None and not data.learn_label:
        types[label] = "label"
    if "split" in types:
        splits = _splits_in(cells[types.index("split")])
    table = data.columns or _columns(cells, types, np.isin(splits, ["", "train"]))
    learnt = [column for column in table if column.width]
    values = columns.values_of(table, cells, notes.append)
    _refuse_pictures(cells, learnt, values, data)
    named = [
        Column(x.name, "name" if kind == "name" else "text") for x, kind in zip(cells, types, strict=True)
    ]
    if naming := columns.naming(named):
        names = cells[named.index(naming)].words.tolist()
    for kind, why in _REASONS.items():
        notes += [
            f"The column {x.name!r} {why}, and is not learnt."
            for x in table
            if x.type == kind and not data.columns
        ]
    has_labels = label is not None and (data.uses_labels or not _no_classes(cells[label]).any())
    labels = _labels_in(cells[label]) if has_labels and label is not None else None

    def rows() -> Iterator[np.ndarray]:
        for start in range(0, len(names), _CHUNK_ROWS):
            yield from columns.vectors(learnt, [x[start : start + _CHUNK_ROWS] for x in values])

    examples = (
        Example(name, {"image": row}, own_label, split or None)
        for name, row, own_label, split in zip(
            names, rows(), labels or itertools.repeat(None), splits, strict=False
        )
    )
    return Contents(
        examples,
        len(names),
        notes=notes,
        is_numbers=True,
        columns=tuple(column.name for column in learnt),
        table=tuple(table),
        label_column=cells[label].name if labels and label is not None else None,
    )


def _tidied(table: Table, notes: list[str]) -> Table:
    """With a header, and without the footnotes and the totals at its end."""
    notes += table.notes
    if table.cells.empty:
        raise UserError(f"{table.name} names no picture files, and holds no rows.")
    table.require_width()
    if not table.header:
        first = table.cells.index[0]
        above = table.lines()[: first - 1].tolist()
        if table.delimiter == "," and table.cells.shape[1] == 2 and above and " " not in above[-1]:
            raise UserError(
                f"{table.where(first)} may hold two numbers, or one with a decimal comma. "
                "Give each column a header, or use decimal points."
            )
        notes.append(f"The table has no header of words, so line {first} is taken as its first example.")
        table = table._replace(header=[f"column_{number + 1}" for number in table.cells])
    while len(table.cells) > 2 and _ends_with_footnote(table):
        notes.append(f"{table.where(table.cells.index[-1])} is taken as a footnote, and is not used.")
        table = table._replace(cells=table.cells[:-1])
    if len(table.cells) > 2 and _ends_with_totals(table):
        notes.append(f"{table.where(table.cells.index[-1])} holds totals, and is not used.")
        table = table._replace(cells=table.cells[:-1])
    return table


def _ends_with_footnote(table: Table) -> bool:
    first, *others = table.cells.iloc[-1]
    is_alone = bool(table.content) and len(others) > 1 and not any(others)
    return is_alone and not re.fullmatch(r"\W*\d[\W\d]*", first) and table.cells[0].eq(first).sum() == 1


def _ends_with_totals(table: Table) -> bool:
    """Whether a word that no other row has says so, or else its numbers are their columns' sums."""
    marks, sums = decimal_marks(table), []
    last = Cells("", table.cells.iloc[-1].astype(object), str)
    for place in np.flatnonzero(last.matches(_TOTAL))[:1]:
        return Cells("", table.cells[place], str).matches(_TOTAL).sum() == 1
    for place in table.cells.columns[:_SUMMED_COLUMNS]:
        cells = Cells(
            table.header[place], table.cells[place], lambda x: table.where(table.cells.index[x]), marks or "."
        )
        *above, total = cells.numbers(are_whole=True).tolist()
        if not np.isnan(total):
            sums.append(np.isclose(np.nansum(above), total, rtol=1e-4, atol=0) and total not in above)
            # Beside it may stand means, but no chance makes a number the sum of so many.
            if sums[-1] and sum(x > 0 for x in above) >= 10 and np.nanmin(above) >= 0:
                return True
    return len(table.cells) > 5 and len(sums) > 0 and all(sums)


def _joined(
    parts: Sequence[tuple[Table, str | None]], data: DataSettings, notes: list[str]
) -> tuple[list[Cells], np.ndarray, list[str]]:
    """Each column of all the parts, and each row's split and number."""
    first = min(parts, key=lambda part: part[1] not in (None, "train"))[0]
    wanted, kept = [Column(name) for name in first.header], []
    for table, split in parts:
        places = columns.find(wanted, table.header)
        lacking = [name for name, place in zip(first.header, places, strict=True) if place is None]
        if lacking and split == "test":  # As in a contest, which keeps the answers.
            notes += base.left_out(f"a test table without {some_of(lacking)}", [table.name])
        elif lacking or len(places) < len(table.header):
            raise UserError(
                f"{table.name} and {first.name} have different columns. Name one of them as the data."
            )
        else:
            kept.append((table, split or "", table.cells[places].set_axis(range(len(places)), axis=1)))
    frame = pd.concat([cells for *_, cells in kept], keys=range(len(kept)))
    splits = np.array([split for _, split, _ in kept], object)[frame.index.get_level_values(0)]
    counters: dict[str, Iterator[int]] = collections.defaultdict(itertools.count)
    names = [f"{split}/{next(counters[split])}".lstrip("/") for split in splits]

    def where(row: int) -> str:
        part, line = frame.index[row]
        return kept[part][0].where(line)

    marks = decimal_marks(first)
    return [Cells(name, frame[x], where, marks) for x, name in enumerate(first.header)], splits, names


def _types(cells: Sequence[Cells], data: DataSettings) -> list[str]:
    """The columns that a run learnt have their types already."""
    header = [x.name for x in cells]
    given = {**dict(x.rsplit("=", 1) for x in data.types), **dict.fromkeys(data.ignore, "ignored")}
    if not data.columns:
        given = {base.choose("column", name, header): kind for name, kind in given.items()}
    given = {normalized(name) or name: kind for name, kind in given.items()}
    known = dict(zip(columns.find(data.columns, header), data.columns, strict=True))
    types = []
    for place, column in enumerate(cells):
        name = normalized(column.name) or column.name
        kind = given.get(name)
        if (own := known.get(place)) and own.type not in ("name", "split"):
            kind = "number" if own.width and not own.labels and own.type not in ("date", "time") else own.type
        is_split = name == "split" or (name in SPLIT_NAMES and all(map(base.folder_split, column.spellings)))
        types.append(kind or ("split" if is_split else column_types.type_of(column)))
    return types


def _label_column(
    cells: Sequence[Cells], types: Sequence[str], data: DataSettings, notes: list[str]
) -> int | None:
    header = [x.name for x in cells]
    if data.label:
        return header.index(base.choose("column", data.label, header))
    if "label" in types:
        return types.index("label")
    typed = {normalized(x.rpartition("=")[0]) for x in data.types}
    free = [c for c, kind in enumerate(types) if kind != "ignored" and normalized(header[c]) not in typed]
    named = [c for name in _LABEL_NAMES for c in free if normalized(header[c]) == name]
    words = [c for c, kind in enumerate(types) if kind in ("category", "boolean", "date", "time", "text")]
    if len(words) == 1 and words[0] in free and types[words[0]] in ("category", "boolean"):
        named += [c for c in words if np.isnan(cells[c].numbers()).all() and len(cells[c].spellings) > 1]
    for column in dict.fromkeys(named):
        is_alone = all(kind in columns.UNLEARNT for c, kind in enumerate(types) if c != column)
        if not is_alone and not _no_classes(cells[column]).any():
            notes += [f"The column {header[column]!r} is taken as the label."] * (not data.columns)
            return column
        if not is_alone and not data.columns:
            notes.append(f"The column {header[column]!r} has missing cells or fractions, so it is no label.")
    return None


def _no_classes(cells: Cells) -> np.ndarray:
    return (cells.words == "") | cells.matches(r"-?\d*[.,]\d*[1-9]\d*")


def _labels_in(cells: Cells) -> list[str]:
    if (faults := _no_classes(cells)).any():
        raise cells.refusal(faults, "and a label must be a class. Correct it, or delete the row.")
    labels = {word: text.whole_number(" ".join(word.split())) for word in set(cells.words)}
    return [labels[word] for word in cells.words]


def _splits_in(cells: Cells) -> np.ndarray:
    known = {word: base.cell_split(word) for word in set(cells.words)}
    splits = np.array([known[word] or "" for word in cells.words], object)
    if not all(known.values()):
        raise cells.refusal(splits == "", "but a split must be train, validation or test.")
    return splits


def _columns(cells: Sequence[Cells], types: Sequence[str], is_trained: np.ndarray) -> list[Column]:
    """A table of plain numbers stays its own vector, as an array of them would."""
    is_trained = is_trained if is_trained.any() else ~is_trained
    found = [
        (Column(x.name, kind), np.empty(0))
        if kind in columns.UNLEARNT
        else column_types.measured(x, kind, is_trained)
        for x, kind in zip(cells, types, strict=True)
    ]
    is_plain = all(column.is_plain for column, _ in found if column.width)
    return [column if is_plain else column_types.reshaped(column, values) for column, values in found]


def _refuse_pictures(
    cells: Sequence[Cells], learnt: Sequence[Column], values: Sequence[np.ndarray], data: DataSettings
) -> None:
    """Such a table may be meant as a list of pictures, or hold their pixels."""
    is_square = any(map(array_shapes.is_pixel_count, (len(learnt), len(learnt) - 1)))
    if data.kind != "numbers" and is_square and all(np.isin(x, np.arange(256)).all() for x in values):
        raise UserError(
            f"The {len(learnt)} columns of {data.source} look like pixels, whose order is not stated. Save an .npz "
            "with pictures [N, H, W] and `labels`. If they are measurements, set data.kind=numbers."
        )
    wants_pictures = data.size or any(_PICTURE_HEADING.fullmatch(x.name) for x in cells)
    if not learnt or data.kind == "pictures" or (wants_pictures and not data.kind):
        rows = (
            "To train on its rows, use table_ae, table_gan or data.kind=numbers."
            if learnt
            else "It has no column to learn either."
        )
        raise UserError(f"{data.source} names no picture files. A list has one path on each line. {rows}")
