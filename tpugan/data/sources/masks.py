"""Finds the masks among a set's pictures. They describe other pictures, and are no examples themselves."""

import collections
import contextlib
import os
import re
from collections.abc import Callable, Sequence

import numpy as np

from tpugan.data.decoding import read_picture
from tpugan.data.sources.base import split_in
from tpugan.data.trees import Tree, UnreadableError
from tpugan.errors import UserError

_WORD = (
    r"(masks?|ground[\W_]?truths?|gt(fine|coarse)?|seg$|segmentations?(class|object)?"
    r"|annotations?|labels?|trimaps?)"
)
_BESIDE = r"(train(ing)?|val(id|idation)?|test(ing)?|seg|binary|image|gt|png)"
_FOLDER = re.compile(rf"({_BESIDE}[\W_]?)?{_WORD}([\W_]?{_BESIDE})?", re.IGNORECASE)
_NAME_ENDING = re.compile(rf"[\W_]{_WORD}([\W_][0-9]+)?$", re.IGNORECASE)
# Beside such a folder, `mask` is a class of faces.
_OPPOSITE = re.compile(r"(no|non|without|un)[\W_]?mask(s|ed)?", re.IGNORECASE)
_LOOKED_AT = 8


def masks_among(tree: Tree, names: Sequence[str]) -> set[str]:
    """Those that are named after another picture as its mask, or lie where masks do and look like them."""
    folders = _mask_folders({os.path.dirname(name) for name in names})
    in_folders = [name for name in names if name.startswith(folders)]
    found = (
        set(in_folders) if len(in_folders) < len(names) and _look_so(tree, in_folders, _is_flat) else set()
    )
    called = [name for name in names if _NAME_ENDING.search(_stem(name))]
    stems = set(map(_stem, names)) if called else set()
    found.update(name for name in called if _NAME_ENDING.sub("", _stem(name)) in stems)
    others = {os.path.splitext(name)[0] for name in names if not name.lower().endswith(".png")}
    twins = [name for name in names if name.lower().endswith(".png") and name[:-4] in others]
    return found.union(twins) if _look_so(tree, twins, _is_black_and_white) else found


def _mask_folders(folders: set[str]) -> tuple[str, ...]:
    """Those that are named so, unless they stand among classes."""
    children = collections.defaultdict(set)
    for parts in (folder.split("/") for folder in folders):
        for depth, part in enumerate(parts):
            children["".join(f"{x}/" for x in parts[:depth])].add(part)
    found = []
    for parent, names in children.items():
        called = set(filter(_FOLDER.fullmatch, names))
        classes = [name for name in names - called if name and not split_in(name)]
        if len(classes) < 2 and not any(map(_OPPOSITE.fullmatch, classes)):
            found += [f"{parent}{name}/" for name in called]
    return tuple(found)


def _stem(name: str) -> str:
    return os.path.splitext(name.rpartition("/")[2])[0]


def _look_so(tree: Tree, names: Sequence[str], looks: Callable[[np.ndarray], bool]) -> bool:
    with contextlib.suppress(UserError, UnreadableError):
        return all(looks(read_picture(tree.read(name))) for name in names[:: len(names) // _LOOKED_AT + 1])
    return False


def _is_black_and_white(pixels: np.ndarray) -> bool:
    """Apart from soft edges."""
    return bool(np.mean((pixels < 8) | (pixels > 247)) > 0.9 and (pixels == pixels[..., :1]).all())


def _is_flat(pixels: np.ndarray) -> bool:
    """Whether most pixels equal their neighbours, as in no photograph."""
    return bool(np.mean(pixels[1:] != pixels[:-1]) < 0.25) if len(pixels) > 1 else False
