"""Examples that come as named features: a `tf.data.Dataset`, or a set from TensorFlow Datasets."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from more_itertools import spy

from tpugan.data.decoding import starts_like_picture
from tpugan.data.settings import DataSettings
from tpugan.data.sources import array_shapes, arrays, base
from tpugan.data.sources.base import LABEL_NAMES, Contents, Example, Named, Source, Value, normalized
from tpugan.errors import UserError, import_extra

_IMAGE_NAMES = ("image", "imageencoded", "imageraw", "img", "imgraw", "images", "input", "x", "data")

Features = dict[str, Any]
Record = tuple[str, str | None, Features]  # An example's name, split and features.


def contents_of(datasets: Mapping[str | None, tf.data.Dataset], data: DataSettings) -> Contents:
    lengths = []
    for dataset in datasets.values():
        if not isinstance(dataset, tf.data.Dataset):
            raise UserError(f"Expected a tf.data.Dataset, not a {type(dataset).__name__}.")
        lengths.append(int(dataset.cardinality()))
    if tf.data.INFINITE_CARDINALITY in lengths:
        raise UserError("The dataset never ends. Leave out its .repeat(): training repeats it.")
    records = (
        (f"{split}/{index}" if split else str(index), split, _features(element))
        for split, dataset in datasets.items()
        for index, element in enumerate(dataset.as_numpy_iterator())
    )
    return from_features(records, data)._replace(total=sum(lengths) if min(lengths) >= 0 else None)


def _features(element: Any) -> Features:
    if isinstance(element, tuple) and len(element) == 2:
        return {"image": element[0], "target" if np.ndim(element[1]) > 1 else "label": element[1]}
    if isinstance(element, tuple):
        raise UserError("A dataset's elements must be images, (image, label) pairs or dicts.")
    return dict(_flattened(element)) if isinstance(element, Mapping) else {"image": element}


def _flattened(features: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in features.items():
        yield from (
            _flattened(value, f"{prefix}{name}/") if isinstance(value, Mapping) else [(prefix + name, value)]
        )


def from_features(records: Iterable[Record], data: DataSettings) -> Contents:
    """The first record decides which features are used, and how."""
    head, records = spy(records)
    if not head:
        raise UserError(f"{data.source} holds no examples.")
    first = head[0][2]
    keys = {"image": image_feature(first, data)}
    target = first.get("target", 0)
    if keys["image"] != "target" and (np.ndim(target) > 1 or starts_like_picture(target)):
        keys["target"] = "target"
    label = label_feature(first, data)
    notes: list[str] = []
    converters = {}
    for field, key in keys.items():
        if np.ndim(first[key]) == 4:
            raise UserError(
                f"An example's {key} has shape {first[key].shape}, like a batch. Call .unbatch()."
            )
        if not isinstance(first[key], bytes):
            array = np.asarray(first[key])
            converters[field] = array_shapes.converter(data, array.shape, array.dtype, notes)
    image = first[keys["image"]]
    is_numbers = "image" in converters and array_shapes.are_numbers(
        data, np.shape(image), np.asarray(image).dtype
    )

    def example(name: str, split: str | None, features: Features) -> Example:
        require_features(name, features, [*keys.values(), label])
        values: dict[str, Value] = {field: features[key] for field, key in keys.items()}
        values |= {field: convert(values[field]) for field, convert in converters.items()}
        number = arrays.label_of(features[label]) if label else None
        return Example(name, values, number, split)

    return Contents(itertools.starmap(example, records), notes=notes, is_numbers=is_numbers)


def require_features(name: str, features: Features, keys: Iterable[str | None]) -> None:
    if missing := [key for key in keys if key and key not in features]:
        raise UserError(f"Example {name} lacks the feature {missing[0]!r}, which the first has.")


def image_feature(features: Features, data: DataSettings) -> str:
    if named := base.pick("feature", data.image, _IMAGE_NAMES, features):
        return named
    encoded = [key for key, value in features.items() if starts_like_picture(value)]
    if len(encoded) == 1 or len(features) == 1:
        return [*encoded, *features][0]
    raise UserError(
        f"{data.source} has the features {', '.join(features)}. Say which holds the picture with the setting `image`."
    )


def label_feature(features: Iterable[str], data: DataSettings) -> str | None:
    """The feature that the user names or, failing that, one that is named like a label."""
    last_words = {normalized(key.rpartition("/")[2]): key for key in sorted(features, key=len, reverse=True)}
    if data.label:
        nested = None if data.label in features else last_words.get(normalized(data.label))
        return nested or base.choose("feature", data.label, features)
    return next((last_words[name] for name in LABEL_NAMES[:1] + LABEL_NAMES[2:] if name in last_words), None)


def _find_in_tfds(data: DataSettings) -> Source:
    name = data.source.partition(":")[2]
    if not name:
        raise UserError("Name the set after the colon, as in tfds:beans.")
    tfds = import_extra("tensorflow_datasets", "tfds", "TensorFlow Datasets")
    if not hasattr(tfds, "builder"):  # If its own imports fail, it logs that and leaves the module empty.
        raise UserError("TensorFlow Datasets is installed but does not load. Run: pip install '.[tfds]'")
    try:
        builder = tfds.builder(name)
    except (ValueError, AssertionError) as error:
        advice = [line for line in str(error).splitlines() if "Did you mean" in line]
        raise UserError(
            f"TensorFlow Datasets cannot load {name!r}. {(advice or [str(error)[:200]])[0]}"
        ) from error

    def read() -> Contents:
        try:
            builder.download_and_prepare()
        except Exception as error:  # A set's builder or its download can raise anything.
            raise UserError(f"TensorFlow Datasets could not prepare {name!r}: {str(error)[:500]}") from error
        splits = {base.split_called(split): split for split in builder.info.splits}
        if "train" not in splits:
            raise UserError(
                f"{data.source} has no training split, only {', '.join(builder.info.splits)}. "
                "Hand the one that you want to Data.from_dataset."
            )
        contents = contents_of(
            {ours: builder.as_dataset(split=theirs) for ours, theirs in splits.items() if ours}, data
        )
        features = builder.info.features
        label = label_feature(dict(_flattened(builder.as_dataset(split=splits["train"]).element_spec)), data)
        for key in label.split("/") if label else ():
            features = features[key]
        return contents._replace(class_names=tuple(getattr(features, "names", ()) if label else ()))

    return Source(builder.info.full_name, read)


TFDS = Named(_find_in_tfds)
