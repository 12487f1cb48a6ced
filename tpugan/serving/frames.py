"""A table's rows as the DataFrames that `tpugan.load` takes and gives."""

from typing import Any

import numpy as np
import pandas as pd

from tpugan import console
from tpugan.data import DataSpec
from tpugan.data.tables import columns
from tpugan.data.tables.reading import Table
from tpugan.serving.arguments import class_numbers


def is_frame(data: DataSpec, given: Any) -> bool:
    """Where the model knows no headers, a DataFrame is just an array."""
    return isinstance(given, pd.DataFrame) and bool(data.field("image").columns)


def to_vectors(data: DataSpec, given: Any) -> Any:
    """Anything but a DataFrame stays as it is."""
    if not is_frame(data, given):
        return given
    return columns.encode(data.field("image").typed_columns, given, console.warn)


def to_rows(data: DataSpec, vectors: np.ndarray, labels: Any = None) -> Any:
    """A DataFrame if the run is of a table, with the `labels` of a conditional model in their column."""
    table = data.field("image").table
    if not table:
        return vectors
    frame = columns.decode(table, vectors)
    shown = [column for column in table if column.width or column.type == "label"]
    for place, column in enumerate(shown):
        if column.type == "label" and labels is not None:
            numbers = np.broadcast_to(class_numbers(labels, data), len(frame))
            names = columns.as_cells(data.class_names).to_numpy()[numbers]
            frame.insert(place, column.name, names, allow_duplicates=True)
    return frame


def reconstructed(data: DataSpec, given: pd.DataFrame, vectors: np.ndarray) -> pd.DataFrame:
    """A copy of `given` with new cells in the columns that are learnt."""
    learnt, frame = data.field("image").typed_columns, given.copy()
    header = Table.of(given, "frame").header
    in_index = len(header) - frame.shape[1]  # The index stays, even if it is learnt.
    places = columns.find(learnt, header)
    for place, (_, cells) in zip(places, columns.decode(learnt, vectors).items(), strict=True):
        if place is not None and place >= in_index:
            frame.isetitem(place - in_index, cells.array)
    return frame
