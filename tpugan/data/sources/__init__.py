"""Tells from `Data.source` alone what kind of source it is. A new kind is a file here and a line below."""

import difflib
import functools
import os
from collections.abc import Callable

import tensorflow as tf

from tpugan import files
from tpugan.data import archives, decoding, trees
from tpugan.data.settings import DataSettings
from tpugan.data.sources import (
    arrays,
    celeba,
    cifar,
    datasets,
    folders,
    frames,
    listed_files,
    mnist,
    paddle_ball,
    pairs,
    shards,
    tables,
    tfrecords,
    toy_faces,
    toy_points,
    toy_sketches,
    unpaired,
    unread,
)
from tpugan.data.sources.base import Contents, Named, Source, tree_source
from tpugan.errors import UserError

# Sources with a name, which may be followed by a colon and an argument.
NAMED: dict[str, Named] = {
    "toy_faces": toy_faces.TOY_FACES,
    "toy_sketches": toy_sketches.TOY_SKETCHES,
    "toy_points": toy_points.TOY_POINTS,
    "paddle_ball": paddle_ball.PADDLE_BALL,
    "mnist": mnist.MNIST,
    "fashion_mnist": mnist.FASHION_MNIST,
    "cifar10": cifar.CIFAR10,
    "celeba": celeba.CELEBA,
    "tfds": datasets.TFDS,
}
# Readers of a folder or an archive. Each returns None for a tree that is not its kind; then it is pictures.
LAYOUTS: list[Callable[[trees.Tree, DataSettings], Contents | None]] = [
    celeba.read,
    mnist.read,
    cifar.read,
    frames.read,  # Before arrays, which would take its mean.npy.
    arrays.read,
    tfrecords.read,
    pairs.read,
    unpaired.read,
]


def is_named(source: str) -> bool:
    return files.is_local(source) and source.partition(":")[0] in NAMED


def known(data: DataSettings) -> Named:
    """What to expect of the source without reading it."""
    if is_named(data.source):
        return NAMED[data.source.partition(":")[0]]
    return Named(find, has_frames=bool(data.next_frame))


def find(data: DataSettings) -> Source:
    path, read = data.source, functools.partial(_read_tree, data=data)
    if is_named(path):
        return known(data).find(data)
    if tf.io.gfile.isdir(path):
        return tree_source(path, read)
    folder, name = os.path.split(path)
    if not tf.io.gfile.exists(path):
        raise UserError(f"There is no {path}. {_advice(folder, name)}")
    if files.is_local(path) and not os.path.isfile(path):
        raise UserError(f"{path} is a pipe or a device. Save what it gives to a file, and use that.")
    unread.refuse(path, [name])
    if siblings := mnist.files_beside(path):
        return tree_source(folder, read, siblings)
    with trees.required(path):
        head = trees.read_file(path, 1024)
    is_records = tfrecords.is_record_file(trees.Folder(folder, [name]), name)
    if is_records or name.lower().endswith(".npy") or decoding.starts_like_picture(head):
        return tree_source(folder, read, [name])
    if archives.is_archive(head) or name.lower().endswith((".zip", ".npz", ".tar", ".tgz", ".gz")):
        return tree_source(path, read)
    if trees.is_web_page(head):
        raise UserError(f"{path} is a web page, not data. Fetch the file again in a browser.")
    return tables.find(data)


def _read_tree(tree: trees.Tree, data: DataSettings) -> Contents:
    contents = next(filter(None, (read(tree, data) for read in LAYOUTS)), None)
    if contents is None and (joined := shards.joined(tree)):
        return _read_tree(joined, data)
    contents = contents or folders.read(tree, data)
    return contents._replace(notes=[*contents.notes, *tree.notes])


def _advice(folder: str, name: str) -> str:
    beside = listed_files.listing(folder).values()
    by_lower_case = {option.lower(): option for option in [*beside, *NAMED]}
    if nearest := difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.7):
        return f"Did you mean {by_lower_case[nearest[0]]!r}?"
    return f"Give the path of a folder or a file, or one of: {', '.join(NAMED)}:NAME."
