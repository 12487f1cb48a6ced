"""Finds the masks among a set's pictures. They describe other pictures, and are no examples themselves."""

import contextlib
import os
import re
from collections.abc import Sequence

import numpy as np

from tpugan.data.decoding import read_picture
from tpugan.data.trees import Tree, UnreadableError
from tpugan.errors import UserError

_WORD = r"(masks?|ground[\W_]?truths?|gt(fine|coarse)?|seg|segmentations?(class|object)?|annotations?|labels?|trimaps?)"
_FOLDER = re.compile(rf"(.*[\W_])?{_WORD}", re.IGNORECASE)
_NAME_ENDING = re.compile(rf"[\W_]{_WORD}([\W_][0-9]+)?$", re.IGNORECASE)
# Beside such a folder, `mask` is a class of faces.
_OPPOSITE = re.compile(r"(no|non|without|un)[\W_]?mask(s|ed)?", re.IGNORECASE)
_LOOKED_AT = 8


def masks_among(tree: Tree, names: Sequence[str]) -> set[str]:
    """Those whose folder or name calls them masks, or that look like masks, if they are named after pictures."""
    folders = {os.path.dirname(name) for name in names}
    if any(_OPPOSITE.fullmatch(part) for folder in folders for part in folder.split("/")):
        return set()
    mask_folders = {folder for folder in folders if any(map(_FOLDER.fullmatch, folder.split("/")))}
    called = {x for x in names if os.path.dirname(x) in mask_folders or _NAME_ENDING.search(_stem(x))}
    stems = {_stem(name) for name in names if name not in called} if called else set()
    matched = {name for name in called if _NAME_ENDING.sub("", _stem(name)) in stems}
    if 2 * len(matched) > len(called):
        return called
    return matched | _black_and_white_twins(tree, names)


def _stem(name: str) -> str:
    return os.path.splitext(name.rpartition("/")[2])[0]


def _black_and_white_twins(tree: Tree, names: Sequence[str]) -> set[str]:
    """PNG files beside another picture of the same name."""
    others = {os.path.splitext(name)[0] for name in names if not name.lower().endswith(".png")}
    twins = [name for name in names if name.lower().endswith(".png") and name[:-4] in others]
    with contextlib.suppress(UserError, UnreadableError):
        if all(_is_black_and_white(tree.read(name)) for name in twins[:: len(twins) // _LOOKED_AT + 1]):
            return set(twins)
    return set()


def _is_black_and_white(content: bytes) -> bool:
    """Apart from soft edges."""
    pixels = read_picture(content)
    return bool(np.mean((pixels < 8) | (pixels > 247)) > 0.9 and (pixels == pixels[..., :1]).all())
