"""TFRecord files of `tf.train.Example`, plain or gzipped. A word in a file's name gives its split."""

import math
import re
import zlib
from collections.abc import Iterator, Mapping

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from tpugan.data import decoding
from tpugan.data.options import in_order
from tpugan.data.settings import DataSettings
from tpugan.data.sources import datasets
from tpugan.data.sources.base import Contents, splits_of
from tpugan.data.sources.datasets import Features, Record
from tpugan.data.sources.places import named_pictures
from tpugan.data.trees import FEW, Tree, UnreadableError
from tpugan.errors import UserError

_NAME = re.compile(r"\.(tfrec(ords?)?|records?)(-\d+-of-\d+)?(\.gz)?$", re.IGNORECASE)
_GZIP = b"\x1f\x8b\x08"


def read(tree: Tree, data: DataSettings) -> Contents | None:
    names = record_files(tree)
    if not names:
        return None
    sizes = [match for name in names if (match := re.fullmatch(r"(.*)-r[0-9]{2}\.tfrecords", name))]
    if len({match[1] for match in sizes}) < len(sizes):
        raise UserError(
            f"The files in {tree.path} hold one set of pictures at several sizes, as StyleGAN writes them. "
            f"Give only the largest: {tree.path}/{sizes[-1][0]}."
        )
    shaped = ((name, split, _shaped(x, data)) for name, split, x in records(tree, splits_of(names, data)))
    return datasets.from_features(shaped, data)


def records(tree: Tree, splits: Mapping[str, str | None]) -> Iterator[Record]:
    for name, split in splits.items():
        for index, features in enumerate(_features_in(tree, name)):
            yield f"{name}/{index}", split, features


def record_files(tree: Tree) -> list[str]:
    """The tree's TFRecord files, unless it is a folder of pictures."""
    if len(named_pictures(tree)) > max(FEW, len(tree.names) / 2):
        return []
    return [
        name for name in tree.names if not decoding.named_like_picture(name) and _is_record_file(tree, name)
    ]


def _is_record_file(tree: Tree, name: str) -> bool:
    """By its name, or because it starts with a 64-bit length, a checksum and an Example's first tag."""
    if _NAME.search(name):
        return True
    try:
        head = tree.read(name, 1024)
        head = zlib.decompressobj(31).decompress(head, 16) if head.startswith(_GZIP) else head
    except (UnreadableError, zlib.error):
        return False
    is_event_log = "tfevents" in name
    return any(head[:4]) and head[4:8] == bytes(4) and head[12:13] == b"\n" and not is_event_log


def _features_in(tree: Tree, name: str) -> Iterator[Features]:
    """Each record's features: bytes for one byte string, else an array."""
    location = tree.location(name)
    if location is None:
        raise UserError(f"{tree.path} holds TFRecord files. Unpack it, and use the folder.")
    index = 0
    try:
        compression = "GZIP" if tree.read(name, 3) == _GZIP else ""
        for record in in_order(tf.data.TFRecordDataset(location, compression)).as_numpy_iterator():
            features = tf.train.Example.FromString(record).features.feature
            yield {key: _value(features[key]) for key in sorted(features)}
            index += 1
    except (tf.errors.OpError, DecodeError, UnreadableError) as error:
        raise UserError(
            f"{location} is damaged, cut short or not made of tf.train.Example, from record {index + 1} on. "
            "Copy or write it again."
        ) from error


def _value(feature: tf.train.Feature) -> bytes | np.ndarray:
    if strings := feature.bytes_list.value:
        return strings[0] if len(strings) == 1 else np.array(strings, object)
    if feature.float_list.value:
        return np.array(feature.float_list.value, np.float32)
    return np.array(feature.int64_list.value, np.int64)


def _shaped(features: Features, data: DataSettings) -> Features:
    """Gives bare pixels the shape that the record states beside them, or else that of the settings."""
    key = datasets.image_feature(features, data)
    value = features[key]
    if decoding.starts_like_picture(value):
        return features
    stated = {name.rpartition("/")[2]: v for name, v in features.items() if np.ndim(v) == 1 and len(v)}
    if "shape" in stated:
        shape = tuple(stated["shape"].tolist())
    elif "height" in stated and "width" in stated:
        shape = (int(stated["height"][0]), int(stated["width"][0]), -1)
    else:
        shape = (*data.size, -1) if data.size else ()
    area = abs(math.prod(shape))
    lengths = (area, 3 * area, 4 * area) if -1 in shape else (area,)
    if not shape or not area or len(value) not in lengths:
        return features
    pixels = np.frombuffer(value, np.uint8) if isinstance(value, bytes) else value
    return {**features, key: pixels.reshape(shape)}
