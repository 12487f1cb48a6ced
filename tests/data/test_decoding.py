import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from tpugan.data import pictures, read_picture
from tpugan.errors import UserError

COLOURS = np.array([[(210, 30, 50), (20, 170, 70)], [(50, 60, 190), (240, 210, 40)]], np.uint8)
GREYS = np.array([[20, 80], [140, 220]], np.uint8)


def spread(corners):
    return corners.repeat(16, 0).repeat(24, 1)


def saved(image, kind, **options):
    buffer = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(buffer, kind, **options)
    return buffer.getvalue()


def assert_corners(content, expected, channels=3):
    pixels = read_picture(content, channels=channels)
    assert pixels.shape == (32, 48, channels)
    np.testing.assert_allclose(pixels[8::16, 12::24], np.broadcast_to(expected, (2, 2, channels)), atol=6)


@pytest.mark.parametrize(
    ("mode", "kind"),
    [
        *[("RGB", kind) for kind in ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM", "TGA")],
        *[("CMYK", "JPEG"), ("CMYK", "TIFF"), ("YCbCr", "TIFF"), ("LAB", "TIFF"), ("P", "PNG"), ("P", "GIF")],
    ],
)
def test_formats_and_colour_spaces(mode, kind):
    image = Image.fromarray(spread(COLOURS))
    assert_corners(saved(image.quantize(4) if mode == "P" else image.convert(mode), kind), COLOURS)


# How a camera stores an upright scene under each EXIF orientation.
STORED = {
    2: np.fliplr,
    3: lambda scene: np.rot90(scene, 2),
    4: np.flipud,
    5: lambda scene: scene.swapaxes(0, 1),
    6: np.rot90,
    7: lambda scene: np.rot90(scene, 2).swapaxes(0, 1),
    8: lambda scene: np.rot90(scene, -1),
}


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", STORED)
def test_orientation(orientation, kind):
    exif = Image.Exif()
    exif[0x0112] = orientation
    assert_corners(saved(STORED[orientation](spread(COLOURS)), kind, exif=exif), COLOURS)


def test_damaged_metadata_does_not_spoil_the_picture():
    assert_corners(saved(spread(COLOURS), "PNG", exif=b"Exif\0\0nonsense"), COLOURS)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM"])
@pytest.mark.both_versions
def test_16_bits_are_scaled_not_clipped(kind):
    assert_corners(saved(spread(GREYS).astype(np.uint16) * 257, kind), GREYS[..., None])


@pytest.mark.both_versions
def test_a_dark_16_bit_picture_stays_dark_and_fractions_are_scaled():
    assert_corners(saved(spread(GREYS).astype(np.uint16), "PNG"), 0)
    assert_corners(saved(spread(GREYS / 255).astype(np.float32), "TIFF"), GREYS[..., None])


@pytest.mark.both_versions
def test_transparency_goes_on_white_or_is_kept():
    alpha = np.array([[0, 128], [255, 255]], np.uint8)[..., None]
    content = saved(spread(np.dstack([COLOURS, alpha])), "PNG")
    assert_corners(content, COLOURS * (alpha / 255) + 255 - alpha)
    assert_corners(content, np.dstack([COLOURS, alpha]), channels=4)
    keyed = np.where(GREYS == 20, 255, GREYS)[..., None]
    assert_corners(saved(spread(GREYS), "PNG", transparency=20), keyed, channels=1)
    assert_corners(saved(spread(GREYS).astype(np.uint16) * 257, "PNG", transparency=20 * 257), keyed)
    assert_corners(saved(Image.fromarray(spread(GREYS)).convert("P"), "PNG", transparency=20), keyed)


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "TIFF"])
def test_an_animation_gives_its_first_frame(kind):
    assert_corners(
        saved(spread(COLOURS), kind, save_all=True, append_images=[Image.new("RGB", (48, 32))]), COLOURS
    )


def test_crop_fit_and_stretch():
    content = saved(np.array([[0, 100, 200]], np.uint8).repeat(30, 0).repeat(30, 1), "PNG")
    crop, fit, stretch = (read_picture(content, (9, 9), 1, how)[..., 0] for how in ("crop", "fit", "stretch"))
    assert (crop[:, 2:-2] == 100).all()
    np.testing.assert_allclose(stretch[:, 1::3], [[0, 100, 200]] * 9, atol=2)
    np.testing.assert_allclose(fit[3:6, 1::3], [[0, 100, 200]] * 3, atol=2)
    assert (fit[:3] == 255).all() and (fit[6:] == 255).all()


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF"])
def test_shrinking_is_antialiased(kind):
    stripes = np.tile(np.array([0, 255], np.uint8), (264, 132))
    np.testing.assert_allclose(read_picture(saved(stripes, kind), (10, 10), 1), 127.5, atol=5)


def header_only_png(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<!DOCTYPE html><html>404</html>", "web page"),
        (b"some words", "no known picture format"),
        (saved(spread(COLOURS), "JPEG")[:-40], "cut short"),
        (saved(spread(COLOURS), "PNG")[:-60], "cut short"),
        (header_only_png(12_000), "limit of 120,000,000 pixels"),
        (header_only_png(60_000), "limit of 120,000,000 pixels"),
    ],
    ids=range(7),
)
def test_an_unreadable_file_is_named_with_its_cause(tmp_path, content, cause):
    (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(UserError, match=rf"bad\.jpg cannot be read: .*{cause}"):
        read_picture(tmp_path / "bad.jpg")


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_a_sheet_lays_pictures_in_rows_and_survives_as_a_png(channels):
    images = np.arange(5, dtype=np.uint8)[:, None, None, None] * np.ones((2, 3, channels), np.uint8)
    sheet = pictures.sheet(images)
    assert sheet[::3, :, 0].tolist() == [
        [0, 0, 0, 255, 1, 1, 1, 255, 2, 2, 2],
        [3, 3, 3, 255, 4, 4, 4, *[255] * 4],
    ]
    assert pictures.sheet(images, columns=1).shape == (14, 3, channels)
    np.testing.assert_array_equal(read_picture(pictures.encode_png(sheet), channels=channels), sheet)
    with pytest.raises(UserError, match="uint8"):
        pictures.sheet(images / 255)
