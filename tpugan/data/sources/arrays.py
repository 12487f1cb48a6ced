"""Arrays, one example a row: from Python, an .npy or .npz file, or a folder of .npy files."""

import io
import itertools
import math
import os
import re
import tokenize
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from tpugan import files
from tpugan.data.decoding import named_like_picture
from tpugan.data.settings import DataSettings
from tpugan.data.sources import base
from tpugan.data.sources.base import LABEL_NAMES, Contents, Example, normalized, some_of
from tpugan.data.spec import is_picture_shape
from tpugan.data.trees import Tree
from tpugan.errors import UserError

_IMAGE_NAMES = ("images", "image", "x", "data", "imgs", "inputs", "input", "pictures", "samples", "arr0")
_TOLERANCE = 0.01  # Resampling overshoots a range a little.


def read(tree: Tree, data: DataSettings) -> Contents | None:
    names = [name for name in tree.names if name.lower().endswith(".npy")]
    if not names or any(map(named_like_picture, tree.names)):
        return None
    by_split: dict[str | None, dict[str, str]] = {}
    for name in names:
        words = re.split(r"[\W_]+", name[:-4])
        role = "_".join(word for word in words if not base.split_called(word)) or "images"
        by_split.setdefault(base.split_in(name) if len(names) > 1 else None, {})[role] = name
    if (
        len(by_split) > 1
        and None in by_split
        and not any(normalized(role) in _IMAGE_NAMES for role in by_split[None])
    ):
        del by_split[None]  # Such as a list of class names beside the splits.
    parts = [_read_split(tree, data, split, roles) for split, roles in by_split.items()]
    examples = itertools.chain.from_iterable(part.examples for part in parts)
    notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    return Contents(examples, sum(part.total or 0 for part in parts), notes=notes)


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
    contents = contents_of(images, None if is_target else second, second if is_target else None, split)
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


def contents_of(images: Any, labels: Any = None, targets: Any = None, split: str | None = None) -> Contents:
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
    converters = {field: converter([column], column.shape[1:], notes) for field, column in columns.items()}
    prefix = f"{split}/" if split else ""

    def example(index: int, label: int | str | None) -> Example:
        values = {field: convert(columns[field][index]) for field, convert in converters.items()}
        return Example(f"{prefix}{index}", values, label, split)

    return Contents(map(example, range(count), classes), count, notes=notes)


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


def converter(
    samples: list[np.ndarray], shape: tuple[int, ...], notes: list[str]
) -> Callable[[Any], np.ndarray]:
    """How to store examples of this shape: pictures as uint8 [H, W, C], anything else as float32.

    The range of the `samples` tells what number stands for white.
    """
    dtype = samples[0].dtype
    if dtype.kind not in "biuf" or not math.prod(shape):
        raise UserError(f"Examples must be arrays of numbers, not {dtype} of shape {shape}.")
    to_channels_last = _to_channels_last(shape, dtype)
    if to_channels_last is None:
        return _finite
    if dtype == np.uint8:
        return to_channels_last
    low, high = min(float(np.min(s)) for s in samples), max(float(np.max(s)) for s in samples)
    ranges = {"f": [(0, 1), (-1, 1), (0, 255)], "b": [(0, 1)]}.get(dtype.kind, [(0, 255), (0, 65535)])
    ranges = [(0, 65535)] if dtype == np.uint16 and high > 255 else ranges
    fitting = [(a, b) for a, b in ranges if a - _TOLERANCE <= low and high <= b + _TOLERANCE]
    if not fitting:
        raise UserError(f"The pictures range from {low:g} to {high:g}. Scale them to 0..255, 0..1 or -1..1.")
    black, white = fitting[0]
    notes.append(f"The {dtype} pictures are taken to range from {black} (black) to {white} (white).")

    def convert(example: Any) -> np.ndarray:
        levels = (_finite(example) - black) * (255 / (white - black))
        if levels.min() < -3 or levels.max() > 258:
            raise UserError(
                f"The first pictures range from {black} to {white}, and a later one does not. Use uint8."
            )
        return to_channels_last(np.rint(levels).clip(0, 255).astype(np.uint8))

    return convert


def _to_channels_last(shape: tuple[int, ...], dtype: np.dtype) -> Callable[[Any], np.ndarray] | None:
    """What turns an example into [H, W, C], if it is a picture."""
    if len(shape) == 2:
        return lambda picture: picture[..., None]
    if is_picture_shape(shape):
        return lambda picture: picture
    if is_picture_shape(shape[::-1]):
        return lambda picture: np.moveaxis(picture, 0, 2)
    if len(shape) == 1 and dtype == np.uint8 and shape[0] >= 64 and math.isqrt(shape[0]) ** 2 == shape[0]:
        return lambda picture: picture.reshape(math.isqrt(shape[0]), -1, 1)  # As MNIST is often kept.
    return None


def _finite(example: Any) -> np.ndarray:
    values = np.atleast_1d(np.asarray(example, np.float32))
    if not np.isfinite(values).all():
        raise UserError("An example holds NaN or infinity. Remove such rows.")
    return values
