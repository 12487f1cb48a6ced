"""Pairs for image-to-image models: an input folder and a target folder, whose files share names."""

import functools
import os
import unicodedata

from tpugan.data.settings import DataSettings
from tpugan.data.sources import folders
from tpugan.data.sources.base import Contents, Example, label_unused, left_out
from tpugan.data.trees import Tree
from tpugan.errors import UserError

_FIELD_OF_FOLDER = {
    **dict.fromkeys(("input", "inputs", "source", "sources"), "image"),
    **dict.fromkeys(("target", "targets", "output", "outputs"), "target"),
}


def read(tree: Tree, data: DataSettings) -> Contents | None:
    if not {"image", "target"} <= {_role(name)[0] for name in tree.names}:
        return None
    sides: dict[str | None, dict[str, str]] = {"image": {}, "target": {}, None: {}}
    for name in folders.pictures_in(tree):
        field, key = _role(name)
        if sides[field].setdefault(key, name) != name:
            raise UserError(
                f"{name} and {sides[field][key]} differ only in ending or case. Remove one of them."
            )
    inputs, targets, others = sides["image"], sides["target"], sides[None]
    keys = [key for key in inputs if key in targets]
    if len(others) > len(inputs) + len(targets) or not inputs or not targets:
        return None  # Just two folders among many that happen to have these names.
    if not keys:
        raise UserError(
            f"No input in {tree.path} has a target. A pair shares its file name, and "
            f"{next(iter(inputs.values()))} and {next(iter(targets.values()))} do not."
        )
    places, notes = folders.arrange(keys)
    single = [
        side[key] for side in (inputs, targets) for key in side if key not in inputs or key not in targets
    ]
    notes += left_out("pictures that have no partner", [*single, *others.values()])
    notes += label_unused(data, "it holds pairs")

    def example(key: str, place: folders.Place) -> Example:
        values = {field: functools.partial(tree.read, sides[field][key]) for field in ("image", "target")}
        return Example(inputs[key], values, place.label, place.split)

    return Contents(map(example, places, places.values()), len(places), notes=notes)


def _role(name: str) -> tuple[str | None, str]:
    """The field that a file's folder gives it, and what it has in common with its partner."""
    *parents, file = unicodedata.normalize("NFC", name).split("/")
    for index, parent in enumerate(parents):
        if field := _FIELD_OF_FOLDER.get(parent.lower()):
            return field, "/".join(
                [*parents[:index], *parents[index + 1 :], os.path.splitext(file)[0].lower()]
            )
    return None, name
