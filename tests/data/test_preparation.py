import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tpugan import files
from tpugan.data import Data, building, cache, describe, eval_stream, prepare
from tpugan.errors import RunError, UserError


def numbered(count):
    return {f"{level}.png": level for level in range(count)}


@pytest.fixture
def builds(monkeypatch):
    """The folders that get built."""
    folders, build = [], building.build
    monkeypatch.setattr(building, "build", lambda *given: folders.append(given[2]) or build(*given))
    return folders


def test_the_cache_is_reused_until_files_or_settings_change(write, builds, held):
    data = Data(write(numbered(5)))
    first = prepare(data)
    assert prepare(data) == prepare(data.replace(strict=True)) == prepare(Data(first.path)) == first
    assert len(builds) == 1
    assert prepare(data.replace(size=(2, 3))).spec.image_shape == (2, 3, 3)
    write({"4.png": 99})
    changed = prepare(data)
    assert set(held(changed)) == {0, 1, 2, 3, 99}
    assert changed.fingerprint != first.fingerprint


def test_the_fingerprint_survives_moving_and_touching(write, tmp_path):
    folder = write(numbered(5))
    first = prepare(Data(folder))
    os.utime(folder / "0.png", (0, 0))
    moved, moved_cache = shutil.move(folder, tmp_path / "moved"), shutil.move(first.path, tmp_path / "cache")
    assert prepare(Data(moved)).fingerprint == prepare(Data(moved_cache)).fingerprint == first.fingerprint


@pytest.mark.both_versions
def test_adding_files_moves_none_between_splits(write, held):
    before = held(prepare(Data(write(numbered(100)), validation=0.2)))
    after = held(prepare(Data(write(numbered(200)), validation=0.2)))
    assert before.items() <= after.items()
    assert 25 <= list(after.values()).count(("validation", None)) <= 55


@pytest.mark.parametrize(
    ("count", "share", "counts"),
    [
        (1, 0.9, {"train": 1}),
        (2, 1e-9, {"train": 1, "validation": 1}),
        (3, 0.9999, {"train": 1, "validation": 2}),
        (3, 0, {"train": 3}),
    ],
)
def test_tiny_sets_still_train_and_validate(write, count, share, counts):
    assert prepare(Data(write(numbered(count)), validation=share)).counts == counts


@pytest.mark.both_versions
def test_examples_are_shuffled_and_the_moments_are_those_of_training(monkeypatch):
    monkeypatch.setattr(cache, "BLOCK_ROWS", 2)  # So that there are several segments.
    images = np.random.default_rng(0).integers(0, [50, 150, 256], (300, 2, 2, 3)).astype(np.uint8)
    prepared = prepare(Data.from_arrays(images, np.arange(300)))
    batch = next(prepared.read("train", 300))
    np.testing.assert_array_equal(batch["image"], images[batch["label"]])
    assert [int(name) for name in prepared.names("train")] == batch["label"].tolist()
    assert abs(np.corrcoef(batch["label"], np.arange(len(batch["label"])))[0, 1]) < 0.2
    np.testing.assert_allclose(prepared.spec.mean, (batch["image"] / 255).mean((0, 1, 2)))
    np.testing.assert_allclose(prepared.spec.deviation, (batch["image"] / 255).std((0, 1, 2)))


def test_unreadable_files_are_skipped_and_named_unless_strict(write):
    data = Data(write({**numbered(2), "deep/bad.JPG": b"", "notes.txt": "hello"}))
    with pytest.raises(UserError, match=r"deep/bad\.JPG cannot be read"):
        prepare(data.replace(strict=True))
    prepared = prepare(data)
    assert prepared.unreadable == {"deep/bad.JPG": "it is empty"}
    assert "deep/bad.JPG" in prepared.notes[-1]
    with pytest.raises(UserError, match=r"deep/bad\.JPG cannot be read"):
        prepare(data.replace(strict=True))


@pytest.mark.both_versions
def test_a_build_that_fails_leaves_no_cache_and_the_next_succeeds(write, home, monkeypatch):
    data, publish = Data(write(numbered(5))), files.publish

    def fill_up(partial, path):
        if "validation" in os.path.basename(path):
            raise OSError("No space left on device")
        publish(partial, path)

    with monkeypatch.context() as patch, pytest.raises(RunError, match="No space left"):
        patch.setattr(files, "publish", fill_up)
        prepare(data)
    assert not list(home.rglob(cache.MANIFEST))
    assert sum(prepare(data).counts.values()) == 5


def test_two_builders_of_one_cache_do_the_work_once(write, builds):
    data, together = Data(write(numbered(60))), threading.Barrier(2)
    with ThreadPoolExecutor(2) as pool:
        one, other = pool.map(lambda _: (together.wait(), prepare(data))[1], range(2))
    assert one == other
    assert len(builds) == 1


def test_a_damaged_cache_is_rebuilt_or_reported(write, held):
    data = Data(write(numbered(5)))
    path = prepare(data).path
    os.truncate(f"{path}/train-00000-0.block", 3)
    with pytest.raises(UserError, match=r"train-00000-0\.block has the wrong length"):
        prepare(Data(path))
    assert len(held(prepare(data))) == 5
    files.write_json(f"{path}/{cache.MANIFEST}", {"format": 2})
    with pytest.raises(UserError, match="cache format 2"):
        prepare(Data(path))


def test_a_cache_of_another_size_is_refused():
    path = prepare(Data("toy_faces:4", (8, 8))).path
    with pytest.raises(UserError, match="prepared at 8x8x3, but 16x8x1 is wanted"):
        prepare(Data(path, (16, 8), 1))
    with pytest.raises(UserError, match="resize=crop, but fit is wanted"):
        prepare(Data(path, resize="fit"))


@pytest.mark.both_versions
def test_the_home_may_be_a_bucket(write, tmp_path, monkeypatch, held):
    monkeypatch.setenv("TPUGAN_HOME", f"ram://{tmp_path.name}")
    assert set(held(prepare(Data(write(numbered(3)))))) == {0, 1, 2}
    assert set(held(prepare(Data.from_arrays([[1.0], [2.0]])))) == {1, 2}


@pytest.mark.both_versions
def test_a_cache_works_from_a_bucket(tmp_path):
    prepared, bucket = prepare(Data("toy_faces:12", (8, 8))), f"ram://{tmp_path.name}/faces"
    prepared.copy_to(bucket)
    remote = prepare(Data(bucket))
    assert (remote.path, remote.fingerprint) == (bucket, prepared.fingerprint)
    batch = next(iter(eval_stream(remote, "train", batch_size=4)))
    np.testing.assert_array_equal(batch["image"], next(prepared.read("train", 4))["image"])


@pytest.mark.both_versions
def test_copying_overwrites_nothing(write, tmp_path):
    prepared = prepare(Data("toy_faces:3", (8, 8)))
    with pytest.raises(UserError, match="holds other files"):
        prepared.copy_to(str(write(numbered(1))))
    assert prepared.copy_to(str(tmp_path / "out")) == prepared.copy_to(str(tmp_path / "out"))
    with pytest.raises(UserError, match="holds other prepared data"):
        prepare(Data("toy_faces:4", (8, 8))).copy_to(str(tmp_path / "out"))


def test_segments_travel_as_json_to_whoever_writes_the_manifest(tmp_path):
    spec = describe(Data("anything", (1, 1), 1))
    segment = cache.write_segment(str(tmp_path), "part", "train", spec.fields, [("a", {"image": [[[51]]]})])
    cache.write_manifest(str(tmp_path), spec, [cache.Segment(*json.loads(json.dumps(segment)))])
    assert prepare(Data(tmp_path)).spec.mean == (0.2,)


@pytest.mark.parametrize(
    ("data", "shape", "classes"),
    [
        (Data("fashion_mnist"), (28, 28, 1), 10),
        (Data("cifar10", (8, 16), 1), (8, 16, 1), 10),
        (Data("celeba", label="Smiling"), (218, 178, 3), 2),
        (Data("nowhere", classes=7), (64, 64, 3), 7),
    ],
)
def test_describing_needs_no_data(data, shape, classes, home):
    spec = describe(data)
    assert (spec.image_shape, spec.class_count, spec.names) == (shape, classes, ("image", "label"))
    assert not list(home.iterdir())


def test_located_makes_only_paths_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Data("photos").located().source == str(tmp_path / "photos")
    for source in ("toy_faces:8", "tfds:beans", "ram://bucket/photos"):
        assert Data(source).located().source == source


@pytest.mark.parametrize(
    "settings", [{"size": (0, 4)}, {"channels": 2}, {"validation": 1}, {"resize": "pad"}]
)
def test_impossible_settings_are_refused(settings):
    with pytest.raises(UserError, match=next(iter(settings))):
        Data("toy_faces", **settings)


def test_validation_gets_an_example_from_the_only_class_that_can_spare_one(write, held):
    folder = write({f"{min(n, 30)}/{n}.png": n for n in range(32)})
    found = held(prepare(Data(folder, validation=1e-9)))
    assert [label for split, label in found.values() if split == "validation"] == ["30"]
