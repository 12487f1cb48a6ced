"""Arrays, one example a row: from Python, an .npy or .npz file, or a folder of .npy files."""

import io
import itertools
import math
import os
import re
import tokenize
from typing import IO, Any

import numpy as np

from tpugan import files
from tpugan.data.settings import DataSettings
from tpugan.data.sources import array_shapes, base
from tpugan.data.sources.base import LABEL_NAMES, Contents, Example, normalized, some_of
from tpugan.data.sources.places import named_pictures
from tpugan.data.spec import is_picture_shape
from tpugan.data.trees import FEW, Tree
from tpugan.errors import UserError

_IMAGE_NAMES = ("images", "image", "x", "data", "imgs", "inputs", "input", "pictures", "samples", "arr0")


def read(tree: Tree, data: DataSettings) -> Contents | None:
    names = [name for name in tree.names if name.lower().endswith(".npy")]
    if not names or len(named_pictures(tree)) > FEW:
        return None
    by_split: dict[str | None, dict[str, str]] = {}
    for name in names:
        words = re.split(r"[\W_]+", name[:-4])
        role = "_".join(word for word in words if not base.split_called(word)) or "images"
        has_split = data.splits is not False and (len(names) > 1 or base.is_in_test(name))
        by_split.setdefault(base.split_in(name) if has_split else None, {})[role] = name
    usual = {split for split, roles in by_split.items() if any(normalized(x) in _IMAGE_NAMES for x in roles)}
    if named_pictures(tree) and not usual:  # Such as their mean.
        return None
    if len(by_split) > 1 and None not in usual:
        by_split.pop(None, None)  # Such as a list of class names beside the splits.
    if data.kind is None and (len(names) == 1 or not usual):
        _refuse_single_pictures(tree, data, names)
    parts = [_read_split(tree, data, split, roles) for split, roles in by_split.items()]
    examples = itertools.chain.from_iterable(part.examples for part in parts)
    notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    return parts[0]._replace(examples=examples, total=sum(part.total or 0 for part in parts), notes=notes)


def _refuse_single_pictures(tree: Tree, data: DataSettings, names: list[str]) -> None:
    """An array [H, W] may as well be H vectors, and one [H, W, 3] may be H signals."""
    if len(names) == 1:
        first = load(tree, names[0])
        is_single = is_picture_shape(first.shape) and array_shapes.has_picture_levels(first)
        is_single &= first.shape[-1:] != (1,) or first.dtype == np.uint8
        if not is_single and array_shapes.could_be_colour_planes(data, first):
            raise UserError(
                f"{names[0]} in {tree.path} has shape {first.shape}: one colour picture [C, H, W], or {len(first)} "
                "grey ones [N, H, W]. For one, save it as [1, C, H, W]. For grey ones, save them as [N, H, W, 1]"
                + ("." if data.is_for_run else ", or set data.kind=pictures.")
            )
    else:
        first, *others = (load(tree, name) for name in names[:8])
        shapes = [array.shape for array in (first, *others)]
        are_numbered = len({re.sub(r"[0-9]+", "", os.path.basename(name)) for name in names}) == 1
        is_single = all(map(array_shapes.could_be_one_picture, shapes)) and (are_numbered or not data.image)
    if is_single:
        raise UserError(
            f"{names[0]} in {tree.path} has shape {first.shape}, so each file looks like one picture, and not "
            "like a set. Stack the pictures in one array [N, H, W] or [N, H, W, C], or save them as PNG files. "
            "For vectors or signals, set data.kind=numbers."
        )


def _read_split(tree: Tree, data: DataSettings, split: str | None, roles: dict[str, str]) -> Contents:
    def pick(wanted: str | None, usual: tuple[str, ...]) -> str | None:
        if wanted:
            return base.choose("array", wanted, roles)
        return next((role for name in usual for role in roles if normalized(role) == name), None)

    image = next(iter(roles)) if len(roles) == 1 else pick(data.image, _IMAGE_NAMES)
    if image is None:
        raise UserError(
            f"{tree.path} holds the arrays {some_of(list(roles))}. Say which with the setting `image`."
        )
    label = pick(data.label, (*LABEL_NAMES, "arr1", "target", "targets")) if len(roles) > 1 else None
    images, second = load(tree, roles[image]), load(tree, roles[label]) if label else None
    is_target = second is not None and second.ndim > 2
    contents = contents_of(data, images, None if is_target else second, second if is_target else None, split)
    unused = base.label_unused(data, "it has no labels") if label is None else []
    return contents._replace(notes=[*contents.notes, *unused])


def load(tree: Tree, name: str) -> np.ndarray:
    location, where = tree.location(name), f"{name} in {tree.path}"
    try:
        if location and files.is_local(location):
            with open(location, "rb") as file:
                _require_as_long_as_claimed(file, os.path.getsize(location), where)
            return np.asarray(np.load(location, mmap_mode="r"))
        content = base.read_whole(tree, name)
        _require_as_long_as_claimed(io.BytesIO(content), len(content), where)
        return np.load(io.BytesIO(content))
    except UserError:
        raise
    except (ValueError, OSError, EOFError, TypeError, SyntaxError, tokenize.TokenError) as error:
        raise UserError(
            f"{name} in {tree.path} is damaged, or holds Python objects, which are not loaded. "
            "Save one array of numbers with np.save."
        ) from error


def _require_as_long_as_claimed(file: IO[bytes], length: int, where: str) -> None:
    """NumPy would set aside all the memory that the header asks for."""
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    claimed = math.prod(shape) * dtype.itemsize
    if not dtype.hasobject and (
        claimed > length - file.tell() or (not claimed and max(shape, default=0) > 2**20)
    ):
        raise UserError(
            f"{where} is damaged or cut short: its header claims {dtype} of shape {shape}, and it has {length:,} bytes."
        )


def contents_of(
    data: DataSettings, images: Any, labels: Any = None, targets: Any = None, split: str | None = None
) -> Contents:
    columns = {"image": images} if targets is None else {"image": images, "target": targets}
    try:
        columns = {field: np.asarray(column) for field, column in columns.items()}
    except ValueError as error:
        raise UserError(
            "The examples differ in shape. Give them one size, or save them as picture files."
        ) from error
    count = len(columns["image"]) if columns["image"].ndim else 0
    if labels is not None and np.ndim(labels) == 0:
        raise UserError("The labels must be an array with one for each example.")
    classes = [None] * count if labels is None else list(map(label_of, np.asarray(labels)))
    for kind, column in [("label", classes), *columns.items()]:
        if not count or len(column) != count:
            raise UserError(
                f"There are {count:,} examples" + (f", but {len(column):,} {kind}s." if count else ".")
            )
    notes: list[str] = []
    converters = {
        field: array_shapes.converter(data, x.shape[1:], x.dtype, notes, count)
        for field, x in columns.items()
    }
    prefix = f"{split}/" if split else ""

    def example(index: int, label: int | str | None) -> Example:
        values = {field: convert(columns[field][index]) for field, convert in converters.items()}
        return Example(f"{prefix}{index}", values, label, split)

    is_numbers = array_shapes.are_numbers(data, columns["image"].shape[1:], columns["image"].dtype)
    return Contents(map(example, range(count), classes), count, notes=notes, is_numbers=is_numbers)


def label_of(value: Any) -> int | str:
    """A class from a whole number, a text or a one-hot row."""
    value = np.asarray(value)
    if value.ndim == 1 and value.size > 1 and np.count_nonzero(value) == 1 and np.any(value == 1):
        return int(value.argmax())
    item = value.item() if value.size == 1 else None
    if isinstance(item, bytes | str):
        return item.decode(errors="replace") if isinstance(item, bytes) else item
    if isinstance(item, int | float) and float(item).is_integer():
        return int(item)
    raise UserError(f"A label must be a whole number, a text or a one-hot row, not {str(value)[:60]}.")
