"""Tables and other files that lie beside a folder's pictures and label them. Each is used or named in a note."""

import contextlib
import json
import os
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from tpugan.data import text, trees
from tpugan.data.decoding import named_like_picture
from tpugan.data.settings import DataSettings
from tpugan.data.sources import datasets, tables
from tpugan.data.sources.base import LABEL_NAMES, normalized, some_of, split_called, split_in
from tpugan.data.sources.listed_files import TreeFinder
from tpugan.data.sources.places import Place
from tpugan.data.trees import Tree, UnreadableError
from tpugan.errors import UserError

_TABLES = (".csv", ".tsv", ".jsonl")
_TEXTS = (".txt", ".json", ".xml")
_MEANT_AS_LABELS = re.compile(r"metadata\.|dataset\.json|.*(annotation|label)", re.IGNORECASE)
_LOOKED_INTO = 100


class Found(NamedTuple):
    places: dict[str, Place]
    notes: list[str]
    is_used: bool


def read(tree: Tree, places: dict[str, Place], data: DataSettings) -> Found:
    """`places` with the side files' labels, if those cover all of training or fit the folders' classes."""
    others = [name for name in tree.names if name not in places and not named_like_picture(name)]
    by_stem = {os.path.splitext(name)[0]: name for name in places} if others else {}
    by_key = (
        {re.sub(r"\.[^/]*$", "", name): name for name in places} if others else {}
    )  # As WebDataset has it.
    classes = {place.label for place in places.values() if place.label}

    def is_about_pictures(index: int, name: str) -> bool:
        stem, ending = os.path.splitext(name)
        return ending.lower() in _TEXTS and (
            stem in by_stem or (index < _LOOKED_INTO and _names_pictures(tree, name))
        )

    given: dict[str, Place] = {}
    used, named, faults = [], [], []
    for index, name in enumerate(others):
        stem, ending = os.path.splitext(name)
        ending = ending.lower()
        is_meant = _MEANT_AS_LABELS.match(os.path.basename(name)) or (data.label and ending in _TABLES)
        found = {}
        try:
            if ending == ".cls" and (picture := by_stem.get(stem) or by_key.get(stem)):
                found = {picture: Place(None, text.whole_number(_text(tree, name).strip()) or None)}
            elif stem not in by_stem and is_meant and ending in (*_TABLES, ".txt", ".json"):
                split = split_in(os.path.basename(name))
                own = [x for x, place in places.items() if split and place.split == split] or places
                found = _labels_in(tree, name, TreeFinder(os.path.dirname(name), own), classes, data)
            if clash := next((x for x in found if given.get(x, found[x]).label != found[x].label), None):
                raise UserError(f"{name} and another file give {clash} different labels. Remove one of them.")
        except UserError as error:
            if data.label or data.strict:
                raise
            faults.append(f"{name} is not used. {error}")
            continue
        if found:
            given |= found
            used.append(name)
        elif (
            is_meant
            or ending in (*_TABLES, ".cls", ".xlsx", ".mat", ".parquet")
            or is_about_pictures(index, name)
        ):
            named.append(name)

    joined = {x: Place(p.split or given.get(x, p).split, given.get(x, p).label) for x, p in places.items()}
    training = [name for name, place in joined.items() if place.split in ("train", None)]
    if used and all(name in given and given[name].label for name in training):
        joined = {x: place if x in given else place._replace(label=None) for x, place in joined.items()}
    elif not all(p.label in classes and places[x].label in (None, p.label) for x, p in given.items()):
        joined, used, named = places, [], [*used, *named]
    notes = [f"Labels are taken from {some_of(used)}."] if used else []
    if named:
        notes.append(
            f"Not used for labels, as they do not plainly give one to every training picture: {some_of(named)}. "
            "To use a list or a table, name that file as the data."
        )
    return Found(joined, [*notes, *faults[:5]], bool(used))


def _text(tree: Tree, name: str) -> str:
    with trees.required(name):
        return tables.text_of(tree.read(name, tables.MAX_BYTES + 1), name)


def _names_pictures(tree: Tree, name: str) -> bool:
    with contextlib.suppress(UnreadableError):
        head = tree.read(name, 4096).replace(b"\0", b"").decode("ascii", "replace")
        return any(map(named_like_picture, re.findall(r"\w\.\w+", head)))
    return False


def _labels_in(
    tree: Tree, name: str, finder: TreeFinder, classes: Collection[str], data: DataSettings
) -> dict[str, Place]:
    content = _text(tree, name)
    if name.lower().endswith((".json", ".jsonl")):
        found = ((finder.find(file), place) for file, place in _json_labels(content, name, data))
        return {path: place for path, place in found if path}
    entries, heading = tables.labels_in(content, data.replace(source=name), finder, classes)
    labels = [entry.label for entry in entries.values()]
    is_plain = data.label or normalized(heading) in LABEL_NAMES or set(labels) <= set(classes)
    # Any other column may be a photographer or a score, which must not replace the folders' names.
    may_be_labels = "label" in name.lower() or not heading
    if not (
        is_plain or (may_be_labels and len(set(labels)) < len(labels) and all(map(str.isdecimal, classes)))
    ):
        return {}
    return {
        x: Place(entry.split, entry.label) for x, entry in entries.items() if entry.label and finder.find(x)
    }


def _json_labels(content: str, name: str, data: DataSettings) -> Iterator[tuple[str, Place]]:
    """From objects, one for each picture, or from pairs of a file and its label."""
    try:
        lines = filter(str.strip, content.split("\n"))
        rows: Any = list(map(json.loads, lines)) if name.lower().endswith("l") else json.loads(content)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{name} is not valid JSON ({error}).") from error
    rows = rows.get("labels", rows) if isinstance(rows, dict) else rows
    for row in rows.items() if isinstance(rows, dict) else rows if isinstance(rows, list) else ():
        split = None
        if isinstance(row, dict):
            file = next((x for x in row.values() if isinstance(x, str) and named_like_picture(x)), None)
            split, row = (
                split_called(str(row.get("split"))),
                (file, row.get(datasets.label_feature(row, data))),
            )
        is_pair = isinstance(row, list | tuple) and len(row) == 2 and isinstance(row[0], str)
        if is_pair and isinstance(row[1], str | int | float):
            label = text.whole_number(str(row[1]))
            if isinstance(row[1], str) or "." not in label:
                yield str(row[0]), Place(split, label)
