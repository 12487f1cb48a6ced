"""Pictures in folders, which may be named after splits, then after classes."""

import functools
import os
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from tpugan.data import decoding
from tpugan.data.settings import DataSettings
from tpugan.data.sources.base import Contents, Example, label_unused, left_out, some_of, split_called
from tpugan.data.trees import Tree, UnreadableError
from tpugan.errors import UserError


class Place(NamedTuple):
    split: str | None
    label: str | None


def read(tree: Tree, data: DataSettings) -> Contents:
    names = pictures_in(tree)
    if not names:
        if "xl/workbook.xml" in tree.names or "content.xml" in tree.names:
            raise UserError(f"{tree.path} is a spreadsheet's own file. Save the table as CSV, and use that.")
        found = f"only {some_of(tree.names)}" if tree.names else "no files at all"
        raise UserError(f"There are no pictures in {tree.path}. It holds {found}.")
    places, notes = arrange(names)
    labelled = any(place.label for place in places.values())
    notes += label_unused(data, "its subfolders are its classes" if labelled else "it has no labels")
    if not labelled and (tables := [name for name in tree.names if name.lower().endswith((".csv", ".tsv"))]):
        notes.append(f"If {tables[0]} holds the labels, name that file as the data.")
    examples = (
        Example(name, {"image": functools.partial(tree.read, name)}, label, split)
        for name, (split, label) in places.items()
    )
    return Contents(examples, len(places), notes=notes)


def pictures_in(tree: Tree) -> list[str]:
    """The files that are named like pictures or begin like them."""

    def is_picture(name: str) -> bool:
        try:
            return decoding.named_like_picture(name) or decoding.starts_like_picture(tree.read(name, 16))
        except UnreadableError:
            return False

    return list(filter(is_picture, tree.names))


def arrange(names: Sequence[str]) -> tuple[dict[str, Place], list[str]]:
    """Each usable file's split and label, from its folders, and notes for the user."""
    folders = {folder: folder.split("/") if folder else [] for folder in {_folder(name) for name in names}}
    notes = []
    _drop_shared(folders)
    splits = {folder: split_called(parts[0]) if parts else None for folder, parts in folders.items()}
    kinds = {splits[folder] for folder, parts in folders.items() if parts}
    if "train" in kinds and kinds != {"train", None}:  # Beside `bus` and `car`, `train` is a class.
        if stray := [name for name in names if not splits[_folder(name)]]:
            notes.append(f"Pictures outside the split folders count as training data: {some_of(stray)}.")
        folders = {folder: parts[1:] if splits[folder] else parts for folder, parts in folders.items()}
        _drop_shared(folders)
    else:
        splits = dict.fromkeys(folders)
    labels = {f: unicodedata.normalize("NFC", parts[0]) if parts else None for f, parts in folders.items()}
    classes = {label for folder, label in labels.items() if splits[folder] in ("train", None)}
    loose = [name for name in names if labels[_folder(name)] is None]
    if None not in classes and len(classes) > 1:
        notes += left_out("held-out pictures that are in no class folder", loose)
        names = [name for name in names if labels[_folder(name)]]
    else:
        if len(classes) > 2:
            notes.append(
                f"The subfolders are not used as classes, as some pictures are in none: {some_of(loose)}."
            )
        labels = dict.fromkeys(folders)
    places = {folder: Place(splits[folder], labels[folder]) for folder in folders}
    return {name: places[_folder(name)] for name in names}, notes


def _folder(name: str) -> str:
    return name.rpartition("/")[0]


def _drop_shared(folders: dict[str, list[str]]) -> None:
    """Removes the leading folders that all files share, which name neither a split nor a class."""
    shared = len(os.path.commonprefix(list(folders.values())))  # noqa: RUF071  Lists of parts.
    for parts in folders.values():
        del parts[:shared]
