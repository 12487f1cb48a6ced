"""`Data.crop`: random crops that the seed and the position decide, and no enlarged picture."""

import numpy as np
import pytest
from PIL import Image

from tpugan import Data, UserError
from tpugan.data import describe, eval_stream, prepare, train_stream


def places(height, width, mark=0):
    """Each pixel holds its row, its column and `mark`."""
    return np.dstack([*np.mgrid[:height, :width], np.full((height, width), mark)]).astype(np.uint8)


def folder_of(path, sizes):
    path.mkdir()
    for number, size in enumerate(sizes):
        Image.fromarray(places(*size, number)).save(path / f"{number}.png")
    return str(path)


def batches(prepared, count, **options):
    return list(
        train_stream(prepared, **{"seed": 1, "batch_size": 8, **options}).take(count).as_numpy_iterator()
    )


def test_crops_are_whole_and_even_and_survive_shards_and_resuming():
    pictures = np.stack([places(10, 12, number) for number in range(8)])
    prepared = prepare(Data.from_arrays(pictures, targets=255 - pictures, crop=8, validation=0))
    assert prepared.spec.image_shape == prepared.spec.field("target").shape == (8, 8, 3)
    whole = batches(prepared, 30)
    crops, targets = (np.concatenate([x[name] for x in whole]) for name in ("image", "target"))
    for crop in crops:
        top, left, number = crop[0, 0]
        np.testing.assert_array_equal(crop, pictures[number, top : top + 8, left : left + 8])
    np.testing.assert_array_equal(targets, 255 - crops)
    assert {tuple(x) for x in crops[:, 0, 0, :2]} == set(np.ndindex(3, 5))

    (later,) = batches(prepared, 1, first_step=7, shard=1, shards=2)
    np.testing.assert_array_equal(later["image"], whole[7]["image"][4:])

    scored = next(eval_stream(prepared, "train", batch_size=8).as_numpy_iterator())["image"]
    np.testing.assert_array_equal(scored, pictures[scored[:, 0, 0, 2], 1:9, 2:10])
    np.testing.assert_array_equal(next(prepared.read("train", 8))["image"], scored)


@pytest.mark.parametrize(
    ("sizes", "stored", "side"),
    [
        ([(200, 250), (240, 180)], (96, 96), 64),
        ([(128, 192), (120, 240)], (96, 144), 64),
        ([(70, 90), (80, 75), (200, 200)], (70, 75), 64),
        ([(50, 44)] * 2, (50, 44), 32),
        ([(32, 32)] * 2, None, 32),
    ],
)
def test_large_pictures_shrink_and_small_ones_get_a_smaller_crop(tmp_path, sizes, stored, side):
    prepared = prepare(Data(folder_of(tmp_path / "pictures", sizes), crop=64))
    assert (prepared.stored_size, prepared.spec.image_shape) == (stored, (side, side, 3))


def test_a_small_picture_among_large_ones_is_mirrored_and_not_enlarged(tmp_path):
    source = folder_of(tmp_path / "pictures", [(4, 20), *[(30, 30)] * 4])
    prepared = prepare(Data(source, crop=8, validation=0)).uncropped
    stored = dict(zip(prepared.names("train"), next(prepared.read("train", 5))["image"], strict=True))
    rows = [3, 2, 1, 0, 0, 1, 2, 3, 3, 2, 1, 0]
    np.testing.assert_array_equal(stored["0.png"], places(4, 20)[rows, 4:16])


def test_a_cache_keeps_its_crop_and_refuses_another(tmp_path):
    pictures = np.stack([places(12, 12, number) for number in range(4)])
    data = Data.from_arrays(pictures, list("abab"), crop=8, validation=0)
    kept = prepare(Data(data.source, keep_classes=("a",)))
    assert (kept.stored_size, kept.spec.image_shape, kept.counts) == ((12, 12), (8, 8, 3), {"train": 2})
    assert describe(data).image_shape == (8, 8, 3)
    assert (
        prepare(Data.from_arrays(pictures, list("abab"), crop=4, validation=0)).fingerprint
        != prepare(data).fingerprint
    )
    with pytest.raises(UserError, match="not prepared for crops of 4"):
        prepare(data.replace(crop=4))
    with pytest.raises(UserError, match="not for numbers"):
        Data.from_arrays(np.ones((9, 3)), crop=2)
