"""Pictures in folders, which may be named after splits, then after classes."""

import functools
import os
import re
import unicodedata
from collections.abc import Sequence

from tpugan.data import decoding
from tpugan.data.settings import DataSettings
from tpugan.data.sources import masks, side_files, unread
from tpugan.data.sources.base import (
    Contents,
    Example,
    label_unused,
    left_out,
    some_of,
    split_called,
    split_in,
)
from tpugan.data.sources.side_files import Place
from tpugan.data.trees import Tree, UnreadableError
from tpugan.errors import UserError

# The folders of each folder's path that may still name a split or a class.
_Parts = dict[str, list[str]]
_NO_CLASS = re.compile(r"im(age|g)s?|pic(ture)?s|photos|data|all|files|unknown|unlabell?ed", re.IGNORECASE)
HOW_TO_PAIR = "To train on pairs, give each the same name in the folders input and target."


def read(tree: Tree, data: DataSettings) -> Contents:
    names = pictures_in(tree)
    if not names:
        if "xl/workbook.xml" in tree.names or "content.xml" in tree.names:
            raise UserError(f"{tree.path} is a spreadsheet's own file. Save the table as CSV, and use that.")
        unread.refuse(tree.path, tree.names)
        found = f"only {some_of(tree.names)}" if tree.names else "no files at all"
        has_table = any(name.lower().endswith((".csv", ".tsv", ".zip")) for name in tree.names)
        advice = " For a table or an archive, name the file itself." if has_table else ""
        raise UserError(f"There are no pictures in {tree.path}. It holds {found}.{advice}")
    found_masks = masks.masks_among(tree, names)
    places, notes = arrange([name for name in names if name not in found_masks])
    notes += left_out("masks", sorted(found_masks), HOW_TO_PAIR)
    side = side_files.read(tree, places, data)
    places, unlabelled = labelled_only(side.places)
    if unlabelled and not data.uses_labels:
        places, unlabelled = {name: place._replace(label=None) for name, place in side.places.items()}, []
    notes = [*notes, *side.notes, *unlabelled, *_may_be_pairs(places)]
    if not side.is_used:
        labelled = any(place.label for place in places.values())
        notes += label_unused(data, "its subfolders are its classes" if labelled else "it has no labels")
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
    """Each file's split and label, from its folders, and notes for the user."""
    folders = {folder: folder.split("/") if folder else [] for folder in {_folder(name) for name in names}}
    notes = []
    _drop_shared(folders)
    splits = _take_splits(folders)
    if any(splits.values()) and (stray := [name for name in names if not splits[_folder(name)]]):
        notes.append(f"Pictures outside the split folders count as training data: {some_of(stray)}.")
    _drop_shared(folders)
    labels = {f: unicodedata.normalize("NFC", parts[0]) if parts else None for f, parts in folders.items()}
    classes = {label for folder, label in labels.items() if splits[folder] in ("train", None)}
    loose = [name for name in names if labels[_folder(name)] is None]
    if len(classes) > 2 and len(loose) <= len(names) / 100:  # Such as a README's picture.
        classes.discard(None)
    for split in ("validation", "test") if None not in classes else ():
        own = {label for folder, label in labels.items() if splits[folder] == split}
        if not own & classes and all(_NO_CLASS.fullmatch(x) or split_in(x) for x in filter(None, own)):
            labels |= {folder: None for folder in folders if splits[folder] == split}
        elif own & classes:  # As when only good parts are trained on, and faulty ones tested.
            classes |= own - {None}
    if None in classes or len(classes) < 2:
        if len(classes) > 2:
            notes.append(
                f"The subfolders are not used as classes, as some pictures are in none: {some_of(loose)}."
            )
        labels = dict.fromkeys(folders)
    places = {folder: Place(splits[folder], labels[folder]) for folder in folders}
    return {name: places[_folder(name)] for name in names}, notes


def labelled_only(places: dict[str, Place]) -> tuple[dict[str, Place], list[str]]:
    """If any picture has a label, those that have."""
    kept = {name: place for name, place in places.items() if place.label is not None} or places
    loose = [name for name in places if name not in kept]
    return kept, left_out("pictures that are in no class folder and have no label", loose)


def _take_splits(folders: _Parts) -> dict[str, str | None]:
    """Removes the first level of folders that is named after splits, and returns each folder's split."""
    for level in range(3):
        words = {folder: parts[level] for folder, parts in folders.items() if len(parts) > level}
        splits = {folder: split_called(word) for folder, word in words.items()}
        # As in `train2017` and `val2017`, but not `freight_train` and `test_tube`.
        among_words = {folder: split_in(word) for folder, word in words.items()}
        rests = {_without_split(words[folder]) for folder, split in among_words.items() if split}
        if len(rests) == 1 and len(set(filter(None, among_words.values()))) > 1:
            splits = among_words
        kinds = set(splits.values())
        # Beside `bus` and `car`, `train` is a class.
        if "train" in kinds and kinds != {"train", None} and (level == 0 or len(kinds) > 1):
            for folder in filter(splits.get, splits):
                parts = folders[folder]
                is_doubled = parts[level + 1 : level + 2] == [parts[level]]  # By unzipping.
                del parts[level : level + (2 if is_doubled else 1)]
            return dict.fromkeys(folders) | splits
    return dict.fromkeys(folders)


def _without_split(word: str) -> str:
    return "".join(part for part in re.findall(r"[A-Za-z]+", word) if not split_called(part))


def _may_be_pairs(places: dict[str, Place]) -> list[str]:
    """Two classes may be numbered alike by chance, so they stay classes."""
    labels = sorted({place.label for place in places.values() if place.label})
    if len(labels) != 2 or len(places) < 4:
        return []
    first, second = (
        {(x.split, os.path.basename(name)) for name, x in places.items() if x.label == label}
        for label in labels
    )
    return (
        [f"The classes {' and '.join(labels)} have the same file names. {HOW_TO_PAIR}"]
        if first == second
        else []
    )


def _folder(name: str) -> str:
    return name.rpartition("/")[0]


def _drop_shared(folders: _Parts) -> None:
    """Removes the leading folders that all files share, which name neither a split nor a class."""
    shared = len(os.path.commonprefix(list(folders.values())))  # noqa: RUF071  Lists of parts.
    for parts in folders.values():
        del parts[:shared]
