"""What a source hands to preparation, and what sources share."""

import functools
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import tensorflow as tf
from PIL import Image

from tpugan.console import one_line
from tpugan.data import archives, trees
from tpugan.data.levels import Deep
from tpugan.data.settings import DataSettings
from tpugan.data.tables.columns import Column
from tpugan.data.text import whole_number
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
# Words that leave a folder the split that it is, as in `test_public` and `train2017`.
_ASIDE = r"(\d|[ab]|sets?|data|im(age|g)s?|pic(ture)?s|photos|files|samples|split|dir|my|new|final|extra|dev|easy|hard"
_ASIDE += r"|public|private|hidden|mixed|unseen|unlabell?ed)*"
_SPLIT_FOLDERS = {
    "test": re.compile(f"{_ASIDE}(test(s|ing)?|h[eo]ldout){_ASIDE}"),
    "train": re.compile(f"{_ASIDE}train(ing)?{_ASIDE}"),
    "validation": re.compile(f"{_ASIDE}e?val(id|idation|uation)?{_ASIDE}|dev(set)?"),
}
MASKS = "masks"

# A picture file's bytes, a function that reads them, a decoded picture, or an array. A uint8 array [H, W, C]
# is a picture and is resized; any other array is stored as it is.
Value = bytes | Callable[[], bytes] | Image.Image | Deep | np.ndarray
Item = TypeVar("Item")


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
    table: tuple[Column, ...] = ()
    label_column: str | None = None
    has_masks: bool = False  # Whether any example has values from `with_masks`.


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


def pick(kind: str, wanted: str | None, usual: Iterable[str], known: Collection[str]) -> str | None:
    """The one of `known` that a setting names, or else the first that has a `usual` name."""
    if wanted:
        return choose(kind, wanted, known)
    return next((option for name in usual for option in known if normalized(option) == name), None)


def split_called(word: str) -> str | None:
    return SPLIT_WORDS.get(normalized(word).removesuffix("set"))


@functools.lru_cache(4096)
def folder_split(name: str) -> str | None:
    """The split that a folder of this name is, whatever stands beside it."""
    word = normalized(name)
    return next((split for split, pattern in _SPLIT_FOLDERS.items() if pattern.fullmatch(word)), None)


def cell_split(cell: str) -> str | None:
    """The split that a table's cell names or numbers."""
    return folder_split(cell) or NUMBERED_SPLITS.get(whole_number(cell))


def is_in_test(path: str) -> bool:
    return "test" in map(folder_split, path.split("/")[:-1])


def split_in(path: str) -> str | None:
    """The split that a word of a path stands for, as in `faces-train.tfrecord-00001`."""
    words = reversed(re.findall(r"[A-Za-z]+", path))
    return "test" if is_in_test(path) else next(filter(None, map(split_called, words)), None)


def splits_of(
    names: Sequence[str], data: DataSettings, split_of: Callable[[str], str | None] = split_in
) -> dict[str, str | None]:
    """For files of many examples each. Who names only those of one split wants them trained on."""
    splits = {name: split_of(name) for name in names}
    is_one = len(set(splits.values())) == 1 and not any(map(is_in_test, names))
    return dict.fromkeys(names) if is_one or data.splits is False else splits


def with_masks(values: Mapping[str, Item], masks: Iterable[Item]) -> dict[str, Item]:
    return {**values, **{f"{MASKS} {number}": mask for number, mask in enumerate(masks)}}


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
