"""The label and the split in a row of a table."""

import re
import unicodedata

from tpugan.data import text
from tpugan.data.sources import base
from tpugan.data.text import Row
from tpugan.errors import UserError

NO_VALUE = re.compile(r"|NaN|nan|NULL|#?[Nn]/[Aa]|#[A-Z/0]+[!?]")  # What spreadsheets and pandas write.


def label_in(row: Row, column: int | None, where: str) -> str | None:
    if column is None:
        return None
    if NO_VALUE.fullmatch(row.cell(column)):
        raise UserError(f"{where} has no label, only {row.cell(column)!r}. Fill it in, or delete the row.")
    return unicodedata.normalize("NFC", text.whole_number(" ".join(row.cell(column).split())))


def split_in(row: Row, column: int | None, where: str) -> str | None:
    if column is None:
        return None
    cell = row.cell(column)
    if split := base.split_called(cell) or base.NUMBERED_SPLITS.get(text.whole_number(cell)):
        return split
    raise UserError(f"{where}: the split is {cell!r}, but must be train, validation or test.")
