"""Each example's name and scores, as a CSV file."""

import itertools
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import tensorflow as tf

from tpugan import files
from tpugan.errors import UserError
from tpugan.spreadsheets import csv_bytes

NAME = "name"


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
                [name, *row] for name, row in zip(itertools.islice(names, len(values)), values, strict=True)
            ]
            file.write(csv_bytes(rows if index else [[NAME, *scores], *rows]))
