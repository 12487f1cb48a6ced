"""Each example's name and scores, as a CSV file."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import tensorflow as tf

from tpugan import files
from tpugan.errors import UserError

NAME = "name"
# A spreadsheet computes a cell that starts so, even inside quotes.
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


def require_replaceable(path: str) -> None:
    """The file may be the very table that lists the data."""
    if tf.io.gfile.isdir(path):
        raise UserError(f"--per_example names a file, and {path} is a folder.")
    if files.is_file(path):
        with tf.io.gfile.GFile(path, "rb") as file:
            head = file.read(len(NAME) + 3)
        if head and head != f'"{NAME}",'.encode():
            raise UserError(
                f"{path} is in the way, and tpugan-eval did not write it. Move it, or name another file."
            )


def write_table(path: str, names: Iterator[str], batches: Iterable[Mapping[str, np.ndarray]]) -> None:
    with files.writing(path) as partial, tf.io.gfile.GFile(partial, "wb") as file:
        for index, scores in enumerate(batches):
            values = list(zip(*(column.tolist() for column in scores.values()), strict=True))
            rows = [
                [_as_text(name), *row]
                for name, row in zip(itertools.islice(names, len(values)), values, strict=True)
            ]
            text = io.StringIO()
            heading = [] if index else [[NAME, *map(_as_text, scores)]]
            csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows([*heading, *rows])
            file.write(text.getvalue().encode(errors="backslashreplace"))


def _as_text(name: str) -> str:
    return f"'{name}" if _FORMULA.match(name) else name
