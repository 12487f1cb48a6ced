"""MNIST, Fashion-MNIST and any other set in their idx format."""

import gzip
import math
import os
import re
import zlib

import numpy as np

from tpugan import files
from tpugan.data import downloads
from tpugan.data.settings import DataSettings
from tpugan.data.sources import arrays
from tpugan.data.sources.base import Contents, Named, Source, label_unused, tree_source
from tpugan.data.trees import Tree, UnreadableError
from tpugan.errors import UserError

FASHION_CLASSES = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)
_FILE = re.compile(r"(train|t10k|test)[-_.](images|labels)[-_.]idx\d[-_.]ubyte(\.gz)?$", re.IGNORECASE)


def read(tree: Tree, data: DataSettings) -> Contents | None:
    return _read(tree, data) if ("train", "images") in map(_part, tree.names) else None


def _read(tree: Tree, data: DataSettings) -> Contents:
    found = {part: name for name in tree.names if (part := _part(name))}
    prefixes = {re.sub(r"(?i)(train|t10k|test)[-_.](images|labels).*", "", n) for n in tree.names if _part(n)}
    if len(prefixes) > 1:
        raise UserError(f"{tree.path} holds several sets of idx files. Give each a folder, and name one.")
    loaded = {key: _read_idx(tree, name, 3 if key[1] == "images" else 1) for key, name in found.items()}
    data = data.replace(kind="pictures")
    parts = [
        arrays.contents_of(data, loaded[split, "images"], loaded.get((split, "labels")), split=split)
        for split in ("train", "test")
        if (split, "images") in loaded
    ]
    return arrays.joined(parts)._replace(notes=label_unused(data, "its own classes are used"))


def _read_idx(tree: Tree, name: str, rank: int) -> np.ndarray:
    try:
        content = tree.read(name, -1)
        if content.startswith(b"\x1f\x8b"):  # Browsers unpack these and keep the name.
            content = gzip.decompress(content)
        if content[:4] != bytes([0, 0, 8, rank]):
            raise ValueError("it has no idx header")
        shape = np.frombuffer(content, ">u4", rank, 4).tolist()
        return np.frombuffer(content, np.uint8, math.prod(shape), 4 + 4 * rank).reshape(shape)
    except (UnreadableError, ValueError, OverflowError, OSError, EOFError, zlib.error) as error:
        raise UserError(
            f"{name} in {tree.path} is damaged or cut short ({error}). Fetch it again."
        ) from error


def files_beside(path: str) -> list[str]:
    """The idx files in the folder of `path`, if it is one itself."""
    return _files_in(os.path.dirname(path)) if _FILE.search(path) else []


def _files_in(folder: str) -> list[str]:
    return list(filter(_FILE.search, files.names_in(folder)))


def _part(name: str) -> tuple[str, str] | None:
    match = _FILE.search(name)
    return ("train" if match[1].lower() == "train" else "test", match[2].lower()) if match else None


def named(
    name: str, url: str, checksums: dict[str, str], classes: tuple[str, ...], installed: str = ""
) -> Named:
    """A set that is looked for in TPUGAN_HOME, then where a system package puts it, and else downloaded."""

    def missing(folder: str) -> list[str]:
        present = set(map(_part, _files_in(folder)))
        return [file for file in checksums if _part(file) not in present]

    def find(data: DataSettings) -> Source:
        folder = f"{files.home()}/{name}"
        if missing(folder) and installed and not missing(installed):
            folder = installed
        for file in missing(folder):
            downloads.fetch(f"{url}/{file}", checksums[file], folder)
        return tree_source(
            folder, lambda tree: _read(tree, data)._replace(class_names=classes), _files_in(folder)
        )

    return Named(find, (28, 28, 1), lambda _: classes)


MNIST = named(
    "mnist",
    "https://storage.googleapis.com/cvdf-datasets/mnist",
    {
        "train-images-idx3-ubyte.gz": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
        "train-labels-idx1-ubyte.gz": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
        "t10k-images-idx3-ubyte.gz": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
        "t10k-labels-idx1-ubyte.gz": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
    },
    tuple("0123456789"),
)
FASHION_MNIST = named(
    "fashion_mnist",
    "https://storage.googleapis.com/tensorflow/tf-keras-datasets",
    {
        "train-images-idx3-ubyte.gz": "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
        "train-labels-idx1-ubyte.gz": "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
        "t10k-images-idx3-ubyte.gz": "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
        "t10k-labels-idx1-ubyte.gz": "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
    },
    FASHION_CLASSES,
    installed="/usr/share/datasets/fashion-mnist",  # Debian's dataset-fashion-mnist.
)
