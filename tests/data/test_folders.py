import shutil
import zipfile

import numpy as np
import pytest

from tpugan import files
from tpugan.data import Data, prepare
from tpugan.errors import UserError

CLASSES = {"Train/cat/a.png": 1, "Train/dog 10/deep/b.PNG": 2, "val/dog 9/c.png": 3, "test/cat/猫.png": 4}
JUNK = {
    ".hidden/a.png": 9,
    "__MACOSX/b.png": 9,
    "Train/cat/._a.png": b"\0\5",
    "Thumbs.db": b"x",
    "notes.txt": "hi",
}


def test_pictures_are_found_by_content_whatever_their_names(write, held):
    folder = write({"[2019] été/A.JPEG": 1, "no_ending": 2, "фото.dat": 3, **JUNK}, "photos [old]")
    (folder / "loop").symlink_to(folder)
    (folder / "gone.png").symlink_to(folder / "nowhere")
    prepared = prepare(Data(folder))
    assert set(held(prepared)) == {1, 2, 3}
    assert prepared.unreadable == {"gone.png": "it does not exist"}
    assert prepared.spec.names == ("image",)


@pytest.mark.parametrize("wrapper", ["", "pets/pets/"])
def test_split_and_class_folders(write, held, wrapper):
    prepared = prepare(Data(write({wrapper + name: level for name, level in CLASSES.items()})))
    assert held(prepared) == {
        1: ("train", "cat"),
        2: ("train", "dog 10"),
        3: ("validation", "dog 9"),
        4: ("test", "cat"),
    }
    assert list(prepared.labels.items()) == [("cat", 2), ("dog 9", 1), ("dog 10", 1)]


def test_validation_comes_from_training_and_never_from_test(write, held):
    found = held(prepare(Data(write({"train/a.png": 1, "train/b.png": 2, "test/c.png": 3}))))
    assert sorted(found.values()) == [("test", None), ("train", None), ("validation", None)]
    assert found[3] == ("test", None)


def test_a_class_may_be_called_train(write):
    assert prepare(Data(write({"bus/a.png": 1, "train/b.png": 2}))).labels == {"bus": 1, "train": 1}


def test_an_unlabelled_test_folder_does_not_cost_the_labels(write):
    prepared = prepare(Data(write({"train/cat/a.png": 1, "train/dog/b.png": 2, "test/c.png": 3})))
    assert prepared.labels == {"cat": 1, "dog": 1}
    assert "test/c.png" in prepared.notes[0]


def test_a_loose_picture_among_class_folders_is_said(write):
    prepared = prepare(Data(write({"cat/a.png": 1, "dog/b.png": 2, "cover.png": 3})))
    assert prepared.labels == {"cat": 1, "dog": 1}
    assert "cover.png" in prepared.notes[0]


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar"])
@pytest.mark.parametrize("wrapped", [False, True])
def test_an_archive_gives_what_its_folder_gives(write, tmp_path, kind, wrapped):
    folder = write({**CLASSES, **JUNK, "Train/cat/bad.png": b"?"})
    archive = shutil.make_archive(tmp_path / "packed", kind, *((tmp_path, "data") if wrapped else (folder,)))
    packed, plain = prepare(Data(shutil.move(archive, tmp_path / "download"))), prepare(Data(folder))
    assert (packed.fingerprint, packed.unreadable) == (plain.fingerprint, plain.unreadable)


def test_a_zip_made_on_windows(tmp_path, png, held):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("pets\\cat\\a.png", png(1))
        archive.writestr("pets\\dog\\b.png", png(2))
    assert held(prepare(Data(tmp_path / "a.zip", validation=0))) == {1: ("train", "cat"), 2: ("train", "dog")}


@pytest.mark.both_versions
def test_a_folder_and_a_zip_in_a_bucket(write, tmp_path):
    folder, bucket = write(CLASSES), f"ram://{tmp_path.name}"
    for name in CLASSES:
        files.write_bytes(f"{bucket}/data/{name}", (folder / name).read_bytes())
    files.write_bytes(f"{bucket}/a.zip", files.read_bytes(shutil.make_archive(tmp_path / "a", "zip", folder)))
    sources = (folder, f"{bucket}/data", f"{bucket}/a.zip")
    assert len({prepare(Data(source)).fingerprint for source in sources}) == 1


def test_the_size_is_the_pictures_own_only_if_they_share_one(write, png):
    assert prepare(Data(write({"a.png": png(1, (6, 9))}) / "a.png")).spec.image_shape == (6, 9, 3)
    assert prepare(Data(write({"b.png": png(1, (9, 6))}))).spec.image_shape == (64, 64, 3)


@pytest.mark.parametrize(
    ("contents", "name", "message"),
    [
        ({}, "", "no pictures .* no files at all"),
        ({"a.pdf": "x"}, "", r"only a\.pdf"),
        ({"a.jpg": b""}, "", r"no readable examples: a\.jpg \(it is empty\)"),
        ({"photos/a.png": 1}, "fotos", "Did you mean 'photos'"),
        ({}, "fashion-mnist", "Did you mean 'fashion_mnist'"),
        ({"a.zip": "<html>Quota exceeded</html>"}, "a.zip", "web page"),
        ({"a.zip": b"PK\3\4cut"}, "a.zip", "cut short"),
        ({"a.tar.gz": b"\x1f\x8b\x08cut"}, "a.tar.gz", "cut short"),
        ({"a.bin": bytes(range(256))}, "a.bin", "not a text file"),
    ],
)
def test_a_source_with_nothing_to_train_on_gets_a_plain_message(write, contents, name, message):
    with pytest.raises(UserError, match=message):
        prepare(Data(write(contents) / name))


@pytest.mark.parametrize("path", ["{role}/{split}/{name}", "{split}/{role}/{name}"])
def test_pairs_are_joined_by_name(write, path):
    contents = {path.format(role="input", split="train", name="single.png"): 9}
    for level, split in enumerate(["train", "train", "val"]):
        contents[path.format(role="input", split=split, name=f"p{level}.png")] = level
        contents[path.format(role="Target", split=split, name=f"P{level}.JPG")] = level + 100
    data = Data(write(contents))
    prepared = prepare(data)
    assert (prepared.counts, prepared.spec.names) == ({"train": 2, "validation": 1}, ("image", "target"))
    batch = next(prepared.read("train", 2))
    np.testing.assert_array_equal(batch["target"], batch["image"] + 100)
    assert "single.png" in prepared.notes[0]
    with pytest.raises(UserError, match="no partner"):
        prepare(data.replace(strict=True))
