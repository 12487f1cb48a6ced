import sys
import types

import numpy as np
import pytest
import tensorflow as tf

from tpugan.data import Data, prepare
from tpugan.errors import UserError

pytestmark = pytest.mark.both_versions

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 5, 7, 3), np.uint8)
NUMBERS = np.arange(6)


def in_order(data, field="image"):
    """A field of all examples, in the order of their labels."""
    prepared = prepare(data)
    batches = [batch for split in prepared.counts for batch in prepared.read(split, 9)]
    order = np.concatenate([batch["label"] for batch in batches]).argsort()
    return np.concatenate([batch[field] for batch in batches])[order]


@pytest.mark.parametrize(
    "images",
    [
        IMAGES,
        IMAGES / 255,
        IMAGES / 127.5 - 1,
        IMAGES * 1.0,
        IMAGES.astype(int),
        IMAGES * np.uint16(257),
        IMAGES.transpose(0, 3, 1, 2),
    ],
    ids=["uint8", "0..1", "-1..1", "0..255", "int64", "uint16", "channels first"],
)
def test_pictures_in_any_usual_range(images):
    np.testing.assert_array_equal(in_order(Data.from_arrays(images, NUMBERS)), IMAGES)


@pytest.mark.parametrize("labels", [NUMBERS[:, None], NUMBERS * 1.0, np.eye(6), list("abcdef")])
def test_labels_in_any_usual_form(labels):
    np.testing.assert_array_equal(in_order(Data.from_arrays(IMAGES, labels)), IMAGES)


def test_arrays_take_settings_and_share_a_cache(home):
    def make():
        return Data.from_arrays(
            IMAGES[..., 0], NUMBERS % 2, class_names=["even", "odd"], size=(8, 8), channels=3
        )

    assert make() == make()
    assert (prepare(make()).spec.image_shape, prepare(make()).labels) == ((8, 8, 3), {"even": 3, "odd": 3})
    assert len([path for path in (home / "prepared").iterdir() if path.is_dir()]) == 1


def test_points_stay_floats_whatever_the_size(tmp_path):
    points = np.random.default_rng(0).normal(size=(20, 2))
    np.save(tmp_path / "points.npy", points)
    prepared = prepare(Data(tmp_path / "points.npy", (32, 32), 3, validation=0))
    order = list(map(int, prepared.names("train")))
    np.testing.assert_array_equal(next(prepared.read("train", 20))["image"], points[order].astype(np.float32))


def test_an_npz_or_a_folder_with_splits(tmp_path):
    parts = {"x_train": IMAGES[:4], "y_train": NUMBERS[:4], "x_test": IMAGES[4:], "y_test": NUMBERS[4:]}
    np.savez_compressed(tmp_path / "set.npz", **parts)
    (tmp_path / "folder").mkdir()
    for name, array in parts.items():
        np.save(tmp_path / "folder" / name, array)
    for source in ("set.npz", "folder"):
        np.testing.assert_array_equal(in_order(Data(tmp_path / source)), IMAGES)
        assert prepare(Data(tmp_path / source)).counts["test"] == 2


def test_an_npz_with_other_names_or_objects(tmp_path):
    np.savez(tmp_path / "set.npz", faces=IMAGES, who=NUMBERS)
    with pytest.raises(UserError, match="faces, who"):
        prepare(Data(tmp_path / "set.npz"))
    np.testing.assert_array_equal(in_order(Data(tmp_path / "set.npz", image="faces", label="who")), IMAGES)
    np.save(tmp_path / "objects.npy", np.array([{}]))
    with pytest.raises(UserError, match="Python objects"):
        prepare(Data(tmp_path / "objects.npy"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((IMAGES, NUMBERS[:5]), "6 examples, but 5 labels"),
        ((IMAGES[:0],), "0 examples"),
        ((IMAGES - 100.0,), "range from -100"),
        (([[1.0, np.nan]],), "NaN"),
        ((IMAGES, NUMBERS / 4), "whole number"),
        (([IMAGES[0], IMAGES[0, 1:]],), "differ in shape"),
    ],
)
def test_faulty_arrays_are_refused(arguments, message):
    with pytest.raises(UserError, match=message):
        Data.from_arrays(*arguments)


def test_datasets_of_pairs_and_dicts():
    slices = tf.data.Dataset.from_tensor_slices
    np.testing.assert_array_equal(in_order(Data.from_dataset(slices((IMAGES / 255, NUMBERS)))), IMAGES)
    nested = slices({"image": IMAGES, "target": 255 - IMAGES, "about": {"age": NUMBERS}})
    np.testing.assert_array_equal(in_order(Data.from_dataset(nested, label="age"), "target"), 255 - IMAGES)
    for dataset, message in [
        (nested.repeat(), "never ends"),
        (nested.batch(2), "unbatch"),
        (nested.take(0), "no examples"),
    ]:
        with pytest.raises(UserError, match=message):
            Data.from_dataset(dataset)


def write_records(path, examples, compression=""):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for features in examples:
            example = tf.train.Example()
            for name, value in features.items():
                feature = example.features.feature[name]
                (feature.bytes_list if isinstance(value, bytes) else feature.int64_list).value.append(value)
            writer.write(example.SerializeToString())


def test_tfrecords_of_picture_files_in_shards(write, png, held):
    folder = write({"README.md": "Pets."})
    for name, levels, compression in [
        ("train-00000-of-00001", (1, 2), ""),
        ("pets_val.tfrecord.gz", (3,), "GZIP"),
    ]:
        write_records(
            folder / name, [{"image/encoded": png(n), "image/class/label": n} for n in levels], compression
        )
    assert held(prepare(Data(folder))) == {1: ("train", "1"), 2: ("train", "2"), 3: ("validation", "3")}


def test_tfrecords_of_bare_pixels(tmp_path):
    path = tmp_path / "set.tfrecords"
    write_records(
        path, [{"px": image.tobytes(), "height": 5, "width": 7, "who": n} for n, image in enumerate(IMAGES)]
    )
    with pytest.raises(UserError, match="height, px, who, width"):
        prepare(Data(path))
    np.testing.assert_array_equal(in_order(Data(path, image="px", label="who")), IMAGES)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(UserError, match=r"set\.tfrecords is damaged.* record 6"):
        prepare(Data(path, image="px"))


def test_tensorflow_datasets_is_an_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow_datasets", None)
    with pytest.raises(UserError, match=r"\[tfds\]"):
        prepare(Data("tfds:beans"))


def test_tensorflow_datasets_brings_splits_and_class_names(monkeypatch):
    fake = types.SimpleNamespace
    parts = {"train": slice(4), "test": slice(4, 6), "unlabelled": slice(6)}
    builder = fake(
        info=fake(full_name="beans/1.0.0", splits=parts, features={"label": fake(names=list("abcdef"))}),
        download_and_prepare=lambda: None,
        as_dataset=lambda split: tf.data.Dataset.from_tensor_slices(
            {"image": IMAGES[parts[split]], "label": NUMBERS[parts[split]]}
        ),
    )
    monkeypatch.setitem(sys.modules, "tensorflow_datasets", fake(builder={"beans": builder}.get))
    np.testing.assert_array_equal(in_order(Data("tfds:beans")), IMAGES)
    prepared = prepare(Data("tfds:beans"))
    assert (prepared.counts["test"], prepared.spec.class_names) == (2, tuple("abcdef"))
