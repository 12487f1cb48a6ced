"""CSV text in which names stay text when a spreadsheet opens it, and how a command knows its own tables."""

import csv
import hashlib
import io
import os
import re
from collections.abc import Iterable

from tpugan import files

# A spreadsheet computes a cell that starts so, even inside quotes. A sign alone is text.
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20](?<![+-](?!.))", re.DOTALL)


def csv_bytes(rows: Iterable[Iterable[str | float]]) -> bytes:
    text = io.StringIO()
    cells = ([f"'{x}" if isinstance(x, str) and _FORMULA.match(x) else x for x in row] for row in rows)
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(cells)
    return text.getvalue().encode(errors="backslashreplace")


def mark(path: str, text: bytes) -> None:
    """A table has no room for a mark, so a hidden file beside it holds that, after the table's hash."""
    files.write_bytes(_mark_path(path), _hash(path) + text, "The table was written.")


def mark_of(path: str) -> bytes | None:
    """None if the table has none, or has been edited since."""
    stored = files.read_bytes(_mark_path(path)) if files.is_file(_mark_path(path)) else b""
    return stored[32:] if stored and stored[:32] == _hash(path) else None


def _mark_path(path: str) -> str:
    return os.path.join(os.path.dirname(path), f".{os.path.basename(path)}.sha256")


def _hash(path: str) -> bytes:
    return hashlib.sha256(files.read_bytes(path)).digest()
