"""CSV text in which names stay text when a spreadsheet opens it."""

import csv
import io
import re
from collections.abc import Iterable

# A spreadsheet computes a cell that starts so, even inside quotes.
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


def csv_bytes(rows: Iterable[Iterable[str | float]]) -> bytes:
    text = io.StringIO()
    cells = ([f"'{x}" if isinstance(x, str) and _FORMULA.match(x) else x for x in row] for row in rows)
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(cells)
    return text.getvalue().encode(errors="backslashreplace")
