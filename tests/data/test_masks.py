"""Masks are kept with their pictures. Mask n marks the first n + 1 columns, so it says which one it is."""

import io

import numpy as np
import pytest
from PIL import Image

from tpugan import UserError, prepare_data
from tpugan.data import Data, prepare


def mask(number, level=255, dtype=np.uint8):
    pixels = np.zeros((4, 4), dtype)
    pixels[:, : number + 1] = level
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def marked(prepared):
    """{a picture's grey level: how many columns its mask marks}"""
    return {
        int(x["image"].flat[0]): masks["image"].sum() / 255 / 4
        for split in prepared.counts
        for x, masks in zip(prepared.read(split, 1), prepared.masks.read(split, 1), strict=True)
    }


def parts(good, bad, masks):
    """Good and bad parts are numbered alike."""
    pictures = {good.format(n): 10 + n for n in range(2)} | {bad.format(n): 20 + n for n in range(2)}
    return pictures | {masks.format(n): mask(n) for n in range(2)}


EXPECTED = {10: 0, 11: 0, 20: 1, 21: 2}
LAYOUTS = [
    ("good/{}.png", "bad/{}.png", "mask/{}.png"),
    ("train/fine/{}.png", "test/cut/{}.png", "ground_truth/cut/{}_mask.png"),
    ("train/fine/{}.png", "test/cut/{}.png", "ground_truth/cut/{}/000.png"),
    ("train/fine/{}.png", "test_public/cut/{}.png", "test_public/ground_truth/cut/{}_mask.png"),
    ("nut/train/good/{}.png", "pill/test/cut/{}.png", "pill/ground_truth/cut/{}_mask.png"),
    ("fine/{}.png", "cut/{}.png", "cut/{}_mask.png"),
    ("MT_Free/Imgs/{}.jpg", "MT_Crack/Imgs/{}.jpg", "MT_Crack/Imgs/{}.png"),
]


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda x: x[2])
def test_each_mask_finds_its_picture_and_changes_no_example(layout, write):
    contents = parts(*layout)
    prepared = prepare(Data(write(contents), strict=True))
    assert marked(prepared) == EXPECTED
    assert sorted(prepared.labels.values()) == [2, 2]
    without = prepare(Data(write(dict(list(contents.items())[:4]), "without")))
    assert (without.fingerprint, without.spec, without.masks) == (prepared.fingerprint, prepared.spec, None)


def test_a_table_names_its_masks(write):
    rows = "".join(f",ok,good/{n}.png\ngt/{n}.png,ng,bad/{n}.png\n" for n in range(2))
    folder = write(parts("good/{}.png", "bad/{}.png", "gt/{}.png") | {"t.csv": f"mask,label,image\n{rows}"})
    assert marked(prepare(Data(folder / "t.csv"))) == EXPECTED


def test_masks_are_copied_dumped_and_kept_with_their_class(write, tmp_path):
    data = Data(write(parts(*LAYOUTS[0])))
    assert marked(prepare_data(data, out=tmp_path / "copy", dump=tmp_path / "dump")) == EXPECTED
    assert [x.name for x in sorted(tmp_path.glob("dump/*/*.mask.png"))] == [
        "0.mask.png",
        "1.mask.png",
    ]
    assert marked(prepare(data.replace(keep_classes=("bad",)))) == {20: 1, 21: 2}


@pytest.mark.parametrize(("level", "dtype"), [(1, np.uint8), (3, np.uint16)])
def test_a_pictures_masks_are_joined_and_what_fit_adds_is_unmarked(level, dtype, write):
    folder = write({"a.png": 9, "a_mask.png": mask(0), "a_mask_1.png": mask(1, level, dtype)})
    masks = prepare(Data(folder, size=(4, 8), resize="fit")).masks
    assert next(masks.read("train", 1))["image"][0, ..., 0].tolist() == [[0, 0, 255, 255, 0, 0, 0, 0]] * 4


def test_masks_among_classes_that_fit_no_one_picture_are_refused(write):
    data = Data(write(parts("cat/{}.png", "dog/{}.png", "mask/{}.png")))
    with pytest.raises(UserError, match=r"mask/ .*data\.masks=False"):
        prepare(data)
    assert list(prepare(data.replace(masks=False)).labels) == ["cat", "dog", "mask"]
    assert "Left out masks of no one picture (2)" in prepare(data.replace(masks=True)).notes[0]


def test_a_copy_in_another_format_and_a_face_in_a_mask_are_pictures(write, held):
    assert set(held(prepare(Data(write({"a.jpg": 50, "a.png": 90}, "copies"))))) == {50, 90}
    assert prepare(Data(write({"mask/0.png": 1, "no_mask/0.png": 2}))).labels == {"mask": 1, "no_mask": 1}
