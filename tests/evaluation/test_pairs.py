"""`--real` and `--generated` with scores of pairs."""

import csv
import shutil

import numpy as np
import pytest
from PIL import Image
from pretrained.vgg_by_hand import random_lpips

import tpugan
from tpugan import UserError


def save(folder, pictures):
    for name, picture in pictures.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(folder / name)
    return folder


def noise(*shape):
    return np.random.randint(0, 256, shape, np.uint8)


def psnr(first, second, peak=255):
    return 10 * np.log10(peak**2 / np.mean((first - second.astype(float)) ** 2))


def test_each_pair_is_scored_at_its_own_size(tmp_path, run_eval):
    distance = random_lpips(tmp_path)
    shapes = {"cats/a": (17, 23, 3), "dogs/a": (32, 16, 3), "dogs/b.1": (16, 16)}
    real, made = ([noise(*shape) // scale for shape in shapes.values()] for scale in (1, 2))
    save(tmp_path / "real", {"extra.png": real[0], **{f"{x}.bmp": real[i] for i, x in enumerate(shapes)}})
    names = ["cats/a.png", "dogs/a.bmp.png", "b.1.PNG"]
    save(tmp_path / "made", dict(zip(names, made, strict=True)))
    flags = {
        "real": "real",
        "generated": "made",
        "lpips_file": "learned",
        "vgg_file": "vgg",
        "per_example": "x",
    }
    result = run_eval("--metrics=psnr,lpips", *(f"--{flag}={tmp_path / x}" for flag, x in flags.items()))
    expected = {
        name: [psnr(a, b), distance(*(np.atleast_3d(x)[None] / 255 for x in (a, b)))[0]]
        for name, a, b in zip(names, real, made, strict=True)
    }
    assert result["examples"] == 3
    assert list(result["metrics"].values()) == pytest.approx(np.mean([*expected.values()], 0), rel=1e-4)
    assert "1 of the 4 real pictures" in result["warnings"][0]
    _, *rows = csv.reader((tmp_path / "x").read_text("utf-8-sig").splitlines())
    assert len(rows) == 3
    for name, *scores in rows:
        assert list(map(float, scores)) == pytest.approx(expected[name], rel=1e-4)


def test_sixteen_bits_keep_their_levels_in_an_archive(tmp_path):
    first = np.random.randint(0, 60000, (8, 8), np.uint16)
    real = shutil.make_archive(tmp_path / "real", "zip", save(tmp_path / "a", {"x.png": first}))
    result = tpugan.evaluate(real=real, generated=save(tmp_path / "b", {"x.tif": first + 9}), metrics="psnr")
    assert result.metrics["psnr"] == pytest.approx(psnr(first, first + 9, 65535), rel=1e-4)


def test_sizes_that_differ_are_refused_unless_one_is_given(tmp_path):
    wide = noise(8, 12, 3)
    sides = {"real": save(tmp_path / "a", {"x.png": wide})}
    sides["generated"] = save(tmp_path / "b", {"x.png": wide[:, 2:10] ^ 1})
    with pytest.raises(UserError, match=r"x.png is 8x12, and the generated x.png is 8x8.*--size=8x8"):
        tpugan.evaluate(**sides, metrics="mae")
    assert tpugan.evaluate(**sides, metrics="mae", size=(8, 8)).metrics["mae"] == pytest.approx(1 / 255, 1e-4)


@pytest.mark.parametrize(
    "real, made, options, message",
    [
        ("a.png", "a.png b.png", {}, "1 of the 2 generated pictures have no real one of their name: b.png"),
        ("cat/a.png", "dog/a.png", {}, "no real one of their name"),
        ("cat/a.png dog/a.png", "a.png", {}, "any of the real cat/a.png, dog/a.png"),
        ("a.png a.jpg", "a.png", {}, "any of the real a.jpg, a.png"),
        ("a.png", "a.png a.jpg", {}, "more than one generated picture: a.jpg, a.png"),
        ("a.png", "", {}, "is no folder or archive of pictures"),
        ("a.png", "a.png", {"metrics": "psnr,kid"}, "in two commands"),
        ("a.png", "a.png", {"metrics": "lpip"}, "Did you mean 'lpips'"),
        ("a.png", "a.png", {"count": 1}, "--count is for scores of whole sets"),
        ("a.png", "a.png", {"vgg_file": "x"}, "--vgg_file is for --metrics=lpips"),
        ("a.png", "a.png", {"metrics": "lpips", "vgg_file": "x"}, "no such file"),
        ("a.png", "a.png", {"metrics": "lpips"}, "at least 16 pixels a side, and these are 8x8"),
    ],
)
def test_mistakes_are_explained(tmp_path, real, made, options, message):
    real, made = (
        save(tmp_path / side, dict.fromkeys(names.split(), noise(8, 8)))
        for side, names in (("real", real), ("made", made))
    )
    with pytest.raises(UserError, match=message):
        tpugan.evaluate(real=real, generated=made, **{"metrics": "psnr", **options})
