"""Two unrelated sets of pictures, in folders such as `trainA` and `trainB`, as CycleGAN's data sets are kept."""

import functools
import re

from more_itertools import map_reduce

from tpugan.data import splits
from tpugan.data.settings import DataSettings
from tpugan.data.sources import folders
from tpugan.data.sources.base import Contents, Example, label_unused, left_out, split_called
from tpugan.data.sources.places import folder_of
from tpugan.data.trees import Tree
from tpugan.errors import UserError

_SIDES = ("A", "B")
UNPAIRED = "The sets A and B are unrelated: an example holds one picture of each, by chance."


def read(tree: Tree, data: DataSettings) -> Contents | None:
    if not {("train", "A"), ("train", "B")} <= set(map(_place, set(map(folder_of, tree.names)))):
        return None
    sets = map_reduce(folders.pictures_in(tree), lambda name: _place(folder_of(name)))
    strays = sets.pop(None, [])
    if not sets:
        return None
    for side in _SIDES:
        if ("train", side) not in sets:
            raise UserError(f"The folder train{side} in {tree.path} has no pictures.")
    if not {("validation", "A"), ("validation", "B")} <= sets.keys():
        share = data.held_out_share if all(len(sets["train", side]) > 1 for side in _SIDES) else 0
        for side in _SIDES:
            strays += sets.get(("validation", side), [])
            # Split before any picture repeats, so that none is both trained on and held out.
            pictures = sets["train", side]
            members = splits.assign(pictures, [None] * len(pictures), share, [side] * len(pictures))
            for split in ("train", "validation"):
                sets[split, side] = [pictures[index] for index in members[split]]

    examples = []
    for split in splits.SPLITS:
        first, second = (sets.get((split, side), []) for side in _SIDES)
        if not first or not second:
            strays += first + second
            continue
        # A row needs one of each, so the smaller set repeats.
        for row in range(max(len(first), len(second))):
            names = {"image": first[row % len(first)], "target": second[row % len(second)]}
            values = {field: functools.partial(tree.read, name) for field, name in names.items()}
            examples.append(Example("+".join(names.values()), values, None, split))
    notes = left_out("pictures outside a pair of folders such as trainA and trainB", strays)
    notes.append(UNPAIRED)
    return Contents(
        examples, len(examples), notes=notes + label_unused(data, "it holds two sets of pictures")
    )


def _place(path: str) -> tuple[str, str] | None:
    """The split and the side that a part of a folder's path names."""
    for folder in path.split("/"):
        match = re.fullmatch(r"(.+)([AB])", folder, re.IGNORECASE)
        if match and (split := split_called(match[1])):
            return split, match[2].upper()
    return None
