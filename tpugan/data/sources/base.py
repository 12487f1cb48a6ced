"""What a source hands to preparation, and what sources share."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from PIL import Image

from tpugan.console import one_line
from tpugan.data import archives, trees
from tpugan.data.levels import Deep
from tpugan.data.settings import DataSettings
from tpugan.errors import UserError, unknown_name

DEFAULT_SIZE = (64, 64)
_MAX_COUNT = 1_000_000
LEFT_OUT = "Left out "
LABEL_NAMES = ("label", "labels", "class", "classname", "classid", "classlabel", "category", "y")
SPLIT_NAMES = ("split", "partition", "set", "subset")
INDEX_NAMES = ("", "id", "index", "no", "row", "unnamed0")
NUMBERED_SPLITS = {"0": "train", "1": "validation", "2": "test"}
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev", "eval"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}

# A picture file's bytes, a function that reads them, a decoded picture, or an array. A uint8 array [H, W, C]
# is a picture and is resized; any other array is stored as it is.
Value = bytes | Callable[[], bytes] | Image.Image | Deep | np.ndarray


class Example(NamedTuple):
    """`name` decides the example's place in the shuffle, and its split unless `split` is validation or test."""

    name: str
    values: Mapping[str, Value]
    label: int | str | None = None
    split: str | None = None


class Contents(NamedTuple):
    """A source's examples. Without `class_names`, the labels that occur are the classes."""

    examples: Iterable[Example]
    total: int | None = None
    class_names: tuple[str, ...] = ()
    notes: Sequence[str] = ()
    mean_picture: np.ndarray | None = None  # From 0 to 1, if the source brings one.
    is_numbers: bool = False  # Whether `image` is to be standardised.
    columns: tuple[str, ...] = ()  # A table's headers.
    label_column: str | None = None


class Source(NamedTuple):
    """`signature` changes when the examples would. `read` is called if no cache matches, perhaps twice."""

    signature: str
    read: Callable[[], Contents]


class Named(NamedTuple):
    """A built-in source, and what is known of it before it is read."""

    find: Callable[[DataSettings], Source]
    shape: tuple[int, ...] = (*DEFAULT_SIZE, 3)
    class_names: Callable[[DataSettings], tuple[str, ...]] = lambda _: ()
    has_frames: bool = False


def tree_source(path: str, read: Callable[[trees.Tree], Contents], names: list[str] | None = None) -> Source:
    """The source for a folder, some `names` in it, or an archive, which is not opened until it is read."""
    if names is None and not tf.io.gfile.isdir(path):
        return Source(trees.signature([path]), lambda: read(archives.open_archive(path)))
    folder = trees.Folder(path, names)
    paths = list(map(folder.location, folder.names))
    return Source(trees.signature(paths), lambda: read(folder))


def read_whole(tree: trees.Tree, name: str) -> bytes:
    """A required file's bytes. Unlike a picture, it is not skipped if unreadable."""
    with trees.required(f"{name} in {tree.path}"):
        return tree.read(name, -1)


def left_out(what: str, items: Sequence[str], advice: str = "") -> list[str]:
    """The note that lists skipped items. With `strict`, `prepare` raises it as an error."""
    return [f"{LEFT_OUT}{what} ({len(items):,}): {some_of(items)}. {advice}".strip()] if items else []


def normalized(name: str) -> str:
    """A name without case, accents, spaces or punctuation, for matching what people type."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKD", name).casefold())


def choose(kind: str, name: str, known: Iterable[str]) -> str:
    """The one of `known` that `name` matches, exactly or once normalized."""
    options = list(known)
    for option in [name] if name in options else options:
        if normalized(option) == normalized(name):
            return option
    raise unknown_name(kind, name, options)


def split_called(word: str) -> str | None:
    return SPLIT_WORDS.get(normalized(word).removesuffix("set"))


def split_in(file_name: str) -> str | None:
    """The split that a word of a path stands for, as in `faces-train.tfrecord-00001`."""
    return next(filter(None, map(split_called, reversed(re.findall(r"[A-Za-z]+", file_name)))), None)


def label_unused(data: DataSettings, instead: str) -> list[str]:
    """The note for a source that offers no choice of label."""
    return (
        [f"This source has no attribute {data.label!r} to use as the label: {instead}."] if data.label else []
    )


def count_in(source: str, default: int, least: int, example: int) -> int:
    """The number of examples to generate, which may follow a built-in's name after a colon."""
    name, _, count = source.partition(":")
    if count and not (count.isdecimal() and least <= int(count) <= _MAX_COUNT):
        raise UserError(
            f"{source} needs a count from {least} to {_MAX_COUNT:,} after the colon: {name}:{example}."
        )
    return int(count or default)


def some_of(items: Sequence[str], most: int = 5) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(one_line, items[:most])) + more
