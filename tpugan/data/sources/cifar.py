"""CIFAR-10 in its binary version: each record is a label byte, then red, green and blue planes."""

import re

import numpy as np
import tensorflow as tf

from tpugan import files
from tpugan.data import downloads
from tpugan.data.settings import DataSettings
from tpugan.data.sources.base import Contents, Example, Named, Source, label_unused, read_whole, tree_source
from tpugan.data.trees import Tree
from tpugan.errors import UserError

CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
URL = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz"
SHA256 = "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"
_RECORD = np.dtype([("label", np.uint8), ("planes", np.uint8, (3, 32, 32))])
_BATCH = re.compile(r"(?:^|/)(data_batch_\d|test_batch)(\.bin)?$")


def read(tree: Tree, data: DataSettings) -> Contents | None:
    return _read(tree, data) if any(map(_BATCH.search, tree.names)) else None


def _read(tree: Tree, data: DataSettings) -> Contents:
    batches = {}
    for name in tree.names:
        if (match := _BATCH.search(name)) and match[2]:
            content = read_whole(tree, name)
            if not content or len(content) % _RECORD.itemsize:
                raise UserError(f"{name} in {tree.path} is damaged or cut short. Fetch it again.")
            batches[match[1]] = np.frombuffer(content, _RECORD)
    if not batches:
        raise UserError(
            f"{tree.path} lacks CIFAR-10's binary version, {URL}. "
            "The Python version is not read, because loading a pickle runs code."
        )
    examples = (
        Example(f"{name}/{index}", {"image": planes.transpose(1, 2, 0)}, int(label), split)
        for name, records in batches.items()
        for split in ["test" if name == "test_batch" else "train"]
        for index, (label, planes) in enumerate(records)
    )
    return Contents(
        examples, sum(map(len, batches.values())), CLASSES, label_unused(data, "its own classes are used")
    )


def _find(data: DataSettings) -> Source:
    folder = f"{files.home()}/cifar10"
    archive = f"{folder}/{URL.rsplit('/', 1)[1]}"
    unpacked = [f"{folder}/cifar-10-batches-bin", folder]
    path = next((place for place in unpacked if tf.io.gfile.exists(f"{place}/test_batch.bin")), archive)
    if not tf.io.gfile.exists(path):
        downloads.fetch(URL, SHA256, folder)
    return tree_source(path, lambda tree: _read(tree, data))


CIFAR10 = Named(_find, (32, 32, 3), lambda _: CLASSES)
