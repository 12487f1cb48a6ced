"""Finds the tables of a folder or an archive whose rows are the examples."""

import re
import urllib.parse

from tpugan.data import trees
from tpugan.data.decoding import named_like_picture
from tpugan.data.settings import DataSettings
from tpugan.data.sources import file_columns, measurements, places, side_files
from tpugan.data.sources.base import Contents
from tpugan.data.sources.places import named_pictures
from tpugan.data.tables import reading
from tpugan.errors import UserError


def read(tree: trees.Tree, data: DataSettings) -> Contents | None:
    names, pictures = list(filter(reading.is_table_name, tree.names)), named_pictures(tree)
    as_parquet = [name for name in names if name.lower().endswith(".parquet")]
    if pictures:
        may_be_asides = data.kind == "numbers" or (len(pictures) <= trees.FEW and not data.kind)
        names = [name for name in names if may_be_asides and not side_files.MEANT_AS_LABELS.search(name)]
    is_in_doubt = pictures and not (as_parquet or tree.has_readme or data.kind)
    if is_in_doubt and data.size:
        return None
    splits, notes = places.parts([name for name in names if name in (as_parquet or names)], data)
    parts = [
        (_with_partitions(side_files.table_in(tree, name, data), name), split)
        for name, split in splits.items()
    ]
    rows = sum(len(table.cells) for table, _ in parts)
    cells = (cell for table, _ in parts for x in file_columns.sample_of(table).values() for cell in x)
    lists_files = data.kind != "numbers" and any(named_like_picture(x) and "://" not in x for x in cells)
    if rows <= len(pictures) or lists_files:
        return None
    if is_in_doubt:
        raise UserError(
            f"{tree.path} holds both a table, {names[0]}, and pictures, such as {pictures[0]}. "
            "Set data.kind=numbers for the table's rows, or data.kind=pictures."
        )
    contents = measurements.contents_of(parts, data)
    return contents._replace(notes=[*contents.notes, *notes])


def _with_partitions(table: reading.Table, name: str) -> reading.Table:
    """Spark and Arrow move a column into the names of folders, as in year=2021/."""
    for key, value in re.findall(r"([^/=]+)=([^/]*)/", name):
        if table.header and key not in table.header:
            cells = table.cells.copy()
            cells[cells.shape[1]] = urllib.parse.unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "")
            table = table._replace(cells=cells, header=[*table.header, key])
    return table
