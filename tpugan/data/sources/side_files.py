"""Tables and other files that lie beside a folder's pictures and label them. Each is used or named in a note."""

import json
import os
import re
from collections.abc import Collection
from typing import Any, NamedTuple

import pandas as pd

from tpugan.data import text, trees
from tpugan.data.decoding import named_like_picture
from tpugan.data.settings import DataSettings
from tpugan.data.sources import file_columns, lists
from tpugan.data.sources.base import LABEL_NAMES, normalized, some_of, split_called, split_in
from tpugan.data.sources.listed_files import TreeFinder
from tpugan.data.sources.places import Place
from tpugan.data.tables import reading
from tpugan.data.trees import Tree
from tpugan.errors import UserError

MEANT_AS_LABELS = re.compile(r"(^|/)(metadata\.|dataset\.json|[^/]*(annotation|label))[^/]*$", re.IGNORECASE)
_MAY_LABEL = (".txt", ".json", ".xml", ".cls", ".xlsx", ".mat")


class Found(NamedTuple):
    places: dict[str, Place]
    notes: list[str]
    is_used: bool


def read(tree: Tree, places: dict[str, Place], data: DataSettings) -> Found:
    """`places` with the side files' labels, unless they neither cover training nor fit the folders' classes."""
    others = [name for name in tree.names if name not in places and not named_like_picture(name)]
    # WebDataset's keys end at the first dot.
    by_stem = {re.sub(x, "", name): name for x in (r"\.[^/]*$", r"\.[^/.]*$") for name in places if others}
    classes = {place.label for place in places.values() if place.label}
    given: dict[str, Place] = {}
    splits: dict[str, str] = {}
    used, named, faults = [], [], []
    for name in others:
        stem, ending = os.path.splitext(name)
        is_table, is_split = reading.is_table_name(name), split_called(os.path.basename(stem))
        is_meant = MEANT_AS_LABELS.search(name) or (is_table and (data.label or is_split))
        found = {}
        try:
            if ending.lower() == ".cls" and stem in by_stem:
                label = text.decode_text(_content(tree, name), name).strip()
                found = {by_stem[stem]: Place(None, text.whole_number(label) or None)}
            elif is_meant and stem not in by_stem and (is_table or ending.lower() in (".txt", ".json")):
                listed = _places_in(tree, name, places, classes, data)
                splits |= {x: place.split for x, place in listed.items() if place.split}
                found = {x: place for x, place in listed.items() if place.label}
            if clash := next((x for x in found if given.get(x, found[x]).label != found[x].label), None):
                raise UserError(f"{name} and another file give {clash} different labels. Remove one of them.")
        except UserError as error:
            if data.label or data.strict:
                raise
            faults.append(f"{name} is not used. {error}")
            continue
        given |= found
        if found:
            used.append(name)
        elif is_meant or is_table or (ending.lower() in _MAY_LABEL and (is_split or stem in by_stem)):
            named.append(name)

    places = places | {x: Place(split, places[x].label) for x, split in splits.items() if not places[x].split}
    joined = {x: Place(place.split, given.get(x, place).label) for x, place in places.items()}
    is_covered = all(name in given for name, place in joined.items() if place.split in ("train", None))
    if used and (is_covered or not classes):
        joined = {x: place if x in given else place._replace(label=None) for x, place in joined.items()}
    elif not all(p.label in classes and places[x].label in (None, p.label) for x, p in given.items()):
        joined, used, named = places, [], [*used, *named]
    notes = [f"Labels are taken from {some_of(used)}."] if used else []
    if named:
        notes.append(
            f"Not used for labels, as they do not plainly give one to the training pictures: {some_of(named)}. "
            "To use a list or a table, name that file as the data."
        )
    return Found(joined, [*notes, *faults[:5]], bool(used))


def table_in(tree: Tree, name: str, data: DataSettings) -> reading.Table:
    content, is_json = _content(tree, name), name.lower().endswith(".json")
    return _json_table(content, name) if is_json else reading.read(content, name, (data.label, data.image))


def _content(tree: Tree, name: str) -> bytes:
    with trees.required(name):
        return tree.read(name, reading.MAX_BYTES + 1)


def _places_in(
    tree: Tree, name: str, places: dict[str, Place], classes: Collection[str], data: DataSettings
) -> dict[str, Place]:
    split = split_in(os.path.basename(name))
    finder = TreeFinder(
        os.path.dirname(name), [x for x in places if split and places[x].split == split] or places
    )
    table = table_in(tree, name, data)
    if not (files := file_columns.find(table, data.replace(kind="pictures"), lambda _: [(0, finder)])):
        return {}
    entries, heading, _ = lists.read(files, data, classes)
    labels = [entry.label for entry in entries.values() if entry.label]
    is_plain = data.label or normalized(heading) in LABEL_NAMES or set(labels) <= set(classes)
    # Any other column may be a photographer or a score, which must not replace the folders' names.
    may_be_labels = ("label" in name.lower() or not heading) and len(set(labels)) < len(labels)
    are_values = not table.content and any(re.fullmatch(r"(?s)[\[{].*|-?\d+\.\d+", x) for x in labels)
    are_labels = not are_values and (is_plain or (may_be_labels and all(map(str.isdecimal, classes))))
    own_split = split_called(os.path.basename(name).partition(".")[0])
    return {
        x: Place(entry.split or own_split, entry.label if are_labels else None)
        for x, entry in entries.items()
        if x in places
    }


def _json_table(content: bytes, name: str) -> reading.Table:
    """From objects, one for each picture, or from pairs of a file and its label."""
    try:
        rows: Any = json.loads(text.decode_text(content, name))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{name} is not valid JSON ({error}).") from error
    rows = rows.get("labels", rows) if isinstance(rows, dict) else rows
    rows = list(map(list, rows.items())) if isinstance(rows, dict) else rows if isinstance(rows, list) else []
    rows = [dict(zip(("file", "label"), x, strict=False)) if isinstance(x, list) else x for x in rows]
    return reading.Table.of(pd.DataFrame([x for x in rows if isinstance(x, dict)], dtype=object), name)
