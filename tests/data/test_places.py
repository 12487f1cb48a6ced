"""What the names of folders say: no test picture is trained on, and no label is dropped."""

import io

import numpy as np
import pytest

from tpugan import UserError
from tpugan.data import Data, prepare
from tpugan.data.preparation import like_run

TRAIN, VALIDATION, TEST = "train", "validation", "test"
# By folder: the split and the class of its picture, or None if that is left out.
LAYOUTS = {
    "several tests": {
        "train/good": (TRAIN, "good"),
        "validation/good": (VALIDATION, "good"),
        "test_public/bad": (TEST, "bad"),
        "test_night/good": (TEST, "good"),
        "test_private": None,
    },
    "only defects": {"train/good": (TRAIN, "good"), "test/dent": (TEST, "dent"), "test/cut": (TEST, "cut")},
    "one defect": {"x/Training/ok": (TRAIN, "ok"), "x/TestImages/dent": (TEST, "dent")},
    "several products": {
        "nut/train/good": (TRAIN, "nut/good"),
        "nut/test/cut": (TEST, "nut/cut"),
        "pill/train/good": (TRAIN, "pill/good"),
        "pill/test/good": (TEST, "pill/good"),
    },
    "takes of a class": {
        "cat/train/1": (TRAIN, "cat"),
        "dog/train/2": (TRAIN, "dog"),
        "dog/test/3": (TEST, "dog"),
    },
    "beside classes": {"cat": (TRAIN, "cat"), "dog": (TRAIN, "dog"), "test2/cat": (TEST, "cat")},
    "repeats a class": {"ok": (TRAIN, "ok"), "bad": (TRAIN, "bad"), "ok_test": (TEST, "ok")},
    "holds the classes": {"cat": (TRAIN, "cat"), "dog": (TRAIN, "dog"), "test_night/cat": (TEST, "cat")},
    "a test tube": {
        "train/cup": (TRAIN, "cup"),
        "train/test_tube": (TRAIN, "test_tube"),
        "test/cup": (TEST, "cup"),
    },
    "val beside classes": {"cat": (TRAIN, "cat"), "dog": (TRAIN, "dog"), "val/cat": (VALIDATION, "cat")},
    "other words": {"train": (TRAIN, None), "valid_old": (VALIDATION, None), "holdout_ood": (TEST, None)},
    "beside pictures": {"": (TRAIN, None), "holdout": (TEST, None)},
    "deep": {"a/b/c/d/train": (TRAIN, "a"), "a/b/c/d/test": (TEST, "a"), "z/test-set": (TEST, "z")},
    "within training": {"train/x": (TRAIN, None), "train/test/x": (TEST, None)},
    "a class train": {
        "train/train": (TRAIN, TRAIN),
        "train/bus": (TRAIN, "bus"),
        "test/train": (TEST, TRAIN),
    },
    "a class valid": {"train/valid": (TRAIN, "valid"), "test/invalid": (TEST, "invalid")},
    "in the name": {"train_ok": (TRAIN, "ok"), "train_bad": (TRAIN, "bad"), "test_bad": (TEST, "bad")},
    "wrapped": {"test/train": (TRAIN, None), "test/test": (TEST, None)},
    "labelled test": {"train": (TRAIN, "unlabelled"), "test/ok": (TEST, "ok"), "test/bad": (TEST, "bad")},
    "validation alone": {"val/cat": (TRAIN, "cat"), "val/dog": (TRAIN, "dog")},
}


def one_in_each(folders):
    return {f"{folder}/{level}.png".lstrip("/"): level for level, folder in enumerate(folders)}


@pytest.mark.parametrize("kind", LAYOUTS)
def test_folders_give_splits_and_classes(kind, write, held):
    prepared = prepare(Data(write(one_in_each(LAYOUTS[kind])), validation=0))
    assert held(prepared) == {level: place for level, place in enumerate(LAYOUTS[kind].values()) if place}
    assert any("Left out" in note for note in prepared.notes) == (None in LAYOUTS[kind].values())


@pytest.mark.parametrize("folders", [("val", "test"), ("test/cat", "test/dog"), ("test_1", "test_2")])
def test_data_with_no_training_pictures_can_only_be_given_to_a_model(folders, write, held):
    data = Data(write(one_in_each(folders)), validation=0)
    with pytest.raises(UserError, match=r"no training pictures.*data\.splits=False"):
        prepare(data)
    assert prepare(data.replace(splits=False)).counts == {TRAIN: 2}
    assert set(held(prepare(like_run(data, offset=())))) == {0, 1}


def test_an_array_in_a_test_folder_is_not_trained_on(write):
    np.save(buffer := io.BytesIO(), np.zeros((5, 8, 8), np.uint8))
    with pytest.raises(UserError, match="no training pictures"):
        prepare(Data(write({"test/images.npy": buffer.getvalue()})))


def test_folders_that_may_be_splits_or_classes_are_refused(write):
    data = Data(write(one_in_each(("bus", "train", "test_tube"))), validation=0)
    with pytest.raises(UserError, match=r"test_tube, train .*data\.splits=True"):
        prepare(data)
    assert list(prepare(data.replace(splits=False)).labels) == ["bus", "test_tube", "train"]
    assert prepare(data.replace(splits=True)).counts == {TRAIN: 2, TEST: 1}


@pytest.mark.parametrize("name", ["test_ood", "Test Defects", "TestNight", "to_test", "test_v2"])
def test_a_folder_with_the_word_test_is_never_silently_a_class(name, write):
    with pytest.raises(UserError, match="may be splits or classes"):
        prepare(Data(write(one_in_each(("good", "bad", name)))))


@pytest.mark.parametrize(
    "side_files",
    [
        {"labels.csv": "file,label,split\n0.png,a,train\n1.png,b,train\n2.png,,test\n"},
        {"metadata.csv": "file_name,split\n0.png,train\n1.png,train\n2.png,test\n"},
        {"train.csv": "file,label\n0.png,a\n1.png,b\n", "test.csv": "file\n2.png\n"},
    ],
)
def test_a_side_files_split_counts_without_a_label(side_files, write, held):
    prepared = prepare(Data(write(one_in_each(["", "", ""]) | side_files), validation=0))
    assert {level for level, (split, _) in held(prepared).items() if split == TRAIN} == {0, 1}
    assert bool(prepared.labels) == ("metadata.csv" not in side_files)


@pytest.mark.parametrize(
    ("loose", "expected"), [(2, {"0": 3, "1": 3}), (4, {"0": 3, "1": 3, "unlabelled": 4}), (7, {})]
)
def test_loose_pictures_among_class_folders(loose, expected, write):
    folders = [*"000111", *[""] * loose]
    assert prepare(Data(write(one_in_each(folders)))).labels == expected
