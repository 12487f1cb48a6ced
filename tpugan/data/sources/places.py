"""What the folders of a picture's path say of its split and its class."""

import collections
import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from tpugan.data.decoding import named_like_picture
from tpugan.data.settings import DataSettings
from tpugan.data.sources.base import folder_split, left_out, some_of, split_called, split_in, splits_of
from tpugan.data.splits import SPLITS
from tpugan.data.trees import Tree
from tpugan.errors import UserError

UNLABELLED = "unlabelled"
_NO_CLASS = re.compile(r"im(age|g)s?|pic(ture)?s|photos|data|all|files|unknown|unlabell?ed", re.IGNORECASE)


class Place(NamedTuple):
    split: str | None
    label: Any  # A class's name or number, or None.


def folder_of(name: str) -> str:
    """Several times as fast as `os.path.dirname`."""
    return name.rpartition("/")[0]


def named_pictures(tree: Tree) -> list[str]:
    return list(filter(named_like_picture, tree.names))


def arrange(names: Sequence[str], data: DataSettings) -> tuple[dict[str, Place], list[str]]:
    """Each file's place, and notes. Its class is the first folder that names no split, and that not all share."""
    folders = list(map(folder_of, names))
    counts = collections.Counter(folders)
    splits, rests = take_splits(counts, data)
    shared = len(os.path.commonprefix(list(rests.values())))  # noqa: RUF071  Lists of parts.
    labels = {f: unicodedata.normalize("NFC", x[shared]) if x[shared:] else None for f, x in rests.items()}
    training = [folder for folder in counts if splits[folder] in ("train", None)]
    notes = []
    kinds = {
        f: x[shared + 1]
        for f, x in rests.items()
        if x[shared + 1 :] and not _NO_CLASS.fullmatch(x[shared + 1])
    }
    trained_kinds = {kinds.get(folder) for folder in training if labels[folder]}
    # As in `nut/train/good`, `nut/test/cut`.
    if len(trained_kinds) == 1 and trained_kinds < set(kinds.values()):
        labels |= {f: unicodedata.normalize("NFC", f"{labels[f]}/{kind}") for f, kind in kinds.items()}
        notes.append(
            "Two levels of folders give the classes. For the second alone, name one folder as the data."
        )
    trained = {labels[folder] for folder in training}
    for folder, label in labels.items():
        if label and label not in trained and _NO_CLASS.fullmatch(label):  # As in `test/images`.
            labels[folder] = None
    if any(splits.values()) and (stray := [x for x in names if not splits[folder_of(x)]]):
        notes.append(f"Pictures outside the split folders count as training data: {some_of(stray)}.")
    are_loose = sum(counts[x] * (-1 if labels[x] else 1) for x in training) > 0 and trained != {None}
    if are_loose and len(trained) > 2:
        notes.append("The subfolders are not used as classes, as most pictures are in none.")
    if are_loose or len({*labels.values()} - {None}) < 2:
        labels = dict.fromkeys(labels)
    places = {folder: Place(splits[folder], labels[folder]) for folder in counts}
    return dict(zip(names, map(places.__getitem__, folders), strict=True)), notes


def all_labelled(
    places: dict[str, Place], data: DataSettings, may_add_class: bool = True
) -> tuple[dict[str, Place], list[str]]:
    """If any picture has a label, all need one. Those without are left out, unless training would miss them."""
    loose = [name for name, place in places.items() if place.label is None]
    if len(loose) in (0, len(places)) or not data.uses_labels:
        return {name: Place(x.split, None) if loose else x for name, x in places.items()}, []
    training = {name for name, place in places.items() if place.split in ("train", None)}
    kept, notes = sorted(training.intersection(loose)), []
    if may_add_class and kept and (len(kept) == len(training) or len(kept) > max(2, len(places) / 100)):
        places = places | {name: Place(places[name].split, UNLABELLED) for name in kept}
        notes.append(f"Training pictures with no label are in the class {UNLABELLED}: {some_of(kept)}.")
    notes += left_out("pictures that have no label", [x for x in loose if places[x].label is None])
    return {name: place for name, place in places.items() if place.label is not None}, notes


def parts(names: list[str], data: DataSettings) -> tuple[dict[str, str | None], list[str]]:
    """The split of each file of one set, and notes. A repository may hold several sets, and other splits."""
    training = [re.split(r"(?:^|/)[^/]*(?i:train)", name)[0] for name in names if split_in(name) == "train"]
    if len(sets := sorted(set(training))) > 1:
        raise UserError(
            f"{data.source} holds several sets: {some_of(sets)}. Name one, as {data.source}/{sets[-1]}."
        )
    is_all_test = all(split_in(name) == "test" and not data.source.endswith(name) for name in names)
    splits = splits_of(names, data) | dict.fromkeys(
        names if is_all_test and data.splits is not False else (), "test"
    )
    others = [name for name in names if not splits[name]] if "train" in splits.values() else []
    notes = left_out("files of other splits", others, "To use one, name it as the data.")
    if held_out := [f"{name} ({split})" for name, split in splits.items() if split not in (None, "train")]:
        notes.append(f"Held out by their names: {some_of(held_out)}.")
    return {name: split for name, split in splits.items() if name not in others}, notes


def children_of(folders: Iterable[str]) -> dict[tuple[str, ...], set[str]]:
    children = collections.defaultdict(set)
    for path in (folder.split("/") for folder in folders if folder):
        for depth, name in enumerate(path):
            children[tuple(path[:depth])].add(name)
    return children


def take_splits(
    folders: Collection[str], data: DataSettings
) -> tuple[dict[str, str | None], dict[str, list[str]]]:
    """Each folder's split, and the other parts of its path. Of two splits on a path, the later of SPLITS wins."""
    children = children_of(folders)
    splits: dict[str, str | None] = {}
    rests: dict[str, list[str]] = {}

    def visit(path: tuple[str, ...], split: str | None, rest: list[str]) -> None:
        if (folder := "/".join(path)) in folders:
            splits[folder], rests[folder] = split, rest
        names = children.get(path, set())
        is_wrapper = len(names) == 1 and folder not in folders and not split and len(folders) > 1
        named = _splits_among({x: children.get((*path, x), set()) for x in names}, split, data)
        # As in `train_good` and `train_bad`, or in `good` and `good_test`.
        classes = {_without_split(x) for x in names if named.get(x, "train") == "train"} - {""}
        for name in names:
            below = children.get((*path, name), set())
            if name not in named:
                visit((*path, name), split, [*rest, name])
            elif is_wrapper and any(split_in(x) == "train" for x in below) and all(map(split_in, below)):
                visit((*path, name), None, rest)
            else:
                has_class = len(classes) > 1 and not below and not folder_split(name)
                label = [_without_split(name)] if has_class else []
                visit((*path, name), max(split or "train", named[name], key=SPLITS.index), rest + label)

    visit((), None, [])
    return dict.fromkeys(splits) if {*splits.values()} == {"validation"} else splits, rests


def _splits_among(below: dict[str, set[str]], outer: str | None, data: DataSettings) -> dict[str, str]:
    """Which of one folder's subfolders are splits, given what lies `below` each.

    Among classes, `train` is one too. Within a split, so is `test_tube`.
    """
    plain = set(filter(None, map(folder_split, below)))
    worded = {name: split for name in below if (split := folder_split(name) or _split_among_words(name))}
    kinds = set(worded.values())
    if data.splits is not None or "test" in plain or len(plain) > 1:
        return {} if data.splits is False else worded
    are_alike = len(set(map(_without_split, worded))) < len(worded)  # As `seg_train` and `seg_test` are.
    if len(kinds) > 1 and (are_alike or (plain and len(worded) == len(below))):
        return worded
    held_out = {name: split for name, split in worded.items() if split != "train"}
    if any(below.keys() & {_without_split(x), *below[x]} for x in held_out):  # They repeat the classes.
        return held_out
    if "test" in kinds and not outer and not data.is_for_run:
        raise UserError(
            f"The folders {some_of(sorted(worded))} of {data.source} may be splits or classes. "
            "Set data.splits=True for splits, or data.splits=False for classes."
        )
    return worded if plain and len(below) == 1 and outer in (None, *plain) else {}


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


def _split_among_words(name: str) -> str | None:
    return "test" if "test" in map(folder_split, _words(name)) else split_in(" ".join(_words(name)))


def _without_split(name: str) -> str:
    return "_".join(word for word in _words(name) if not split_called(word))
