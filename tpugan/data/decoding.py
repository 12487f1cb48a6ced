"""From a picture file, whatever wrote it, to upright uint8 pixels of a given size."""

import contextlib
import functools
import io
import os
from collections.abc import Iterator

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from tpugan.data.settings import Resize
from tpugan.data.trees import MAX_FILE_BYTES, UnreadableError, is_web_page, read_file, required

MAX_PIXELS = 120_000_000
# A file with one of these endings is meant as a picture, so it is reported if it is none.
_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".apng", ".gif", ".bmp", ".webp", ".tif", ".tiff", ".avif"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".tga", ".psd", ".ico", ".heic", ".heif", ".jxl", ".svg"),
    *(".cr2", ".cr3", ".nef", ".arw", ".dng"),
)
# Pillow's other formats run outside programs, or match files that are not pictures.
_FORMATS = (
    "JPEG",
    "PNG",
    "GIF",
    "BMP",
    "WEBP",
    "TIFF",
    "AVIF",
    "HEIF",
    "PPM",
    "JPEG2000",
    "PSD",
    "ICO",
    "TGA",
)
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF87a", b"GIF89a", b"II*\0", b"MM\0*", b"\0\0\0\x0cjP  ")
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def read_picture(
    picture: str | os.PathLike[str] | bytes,
    size: tuple[int, int] | None = None,
    channels: int = 3,
    resize: Resize = "crop",
) -> np.ndarray:
    """Reads one picture as preparation does, and returns uint8 [height, width, channels].

    picture: a file's path, or its bytes.
    size: height and width. None is the picture's own.
    channels: 1 for grey, 3 for colour, 4 to keep transparency.
    resize: crop the centre, fit the whole picture on white, or stretch it.
    """
    name = "The picture" if isinstance(picture, bytes) else os.fspath(picture)
    with required(name):
        return decode(picture if isinstance(picture, bytes) else read_file(name), size, channels, resize)


def named_like_picture(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def starts_like_picture(head: object) -> bool:
    """Whether `head` is bytes that begin as a common picture format does. The first 16 are enough."""
    if not isinstance(head, bytes):
        return False
    is_bitmap = head[:2] == b"BM" and head[6:10] == bytes(4)
    return head.startswith(_SIGNATURES) or is_bitmap or head[8:12] in (b"WEBP", b"avif", b"heic")


def to_image(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def decode(content: bytes, size: tuple[int, int] | None, channels: int, resize: Resize) -> np.ndarray:
    with _opened(content) as image:
        if size:
            # A JPEG decodes much faster at a fraction of its size. Three times the size leaves room to antialias.
            image.draft(None, (3 * max(size), 3 * max(size)))
        image.load()
        # In place, so that the turn is kept if rewriting damaged metadata then fails.
        with contextlib.suppress(Exception):
            ImageOps.exif_transpose(image, in_place=True)
        return _resized(_with_channels(_eight_bit(image), channels), size, resize)


def conform(pixels: np.ndarray, size: tuple[int, int], channels: int, resize: Resize) -> np.ndarray:
    """Brings uint8 pixels [H, W, C] to a size and a number of channels."""
    if pixels.shape == (*size, channels):
        return pixels
    return _resized(_with_channels(to_image(pixels), channels), size, resize)


def upright_size(content: bytes) -> tuple[int, int]:
    """The height and width that `decode` would find, from the file's header."""
    with _opened(content) as image:
        with contextlib.suppress(Exception):  # Damaged metadata means no turn.
            # Pillow already reports a TIFF's turned size.
            if image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8):
                return image.width, image.height
        return image.height, image.width


@functools.cache
def _formats() -> list[str]:
    with contextlib.suppress(ImportError):
        import pillow_heif

        pillow_heif.register_heif_opener()
    Image.init()
    return [name for name in _FORMATS if name in Image.OPEN]


@contextlib.contextmanager
def _opened(content: bytes) -> Iterator[Image.Image]:
    too_many = f"it has more than the limit of {MAX_PIXELS:,} pixels"
    if len(content) > MAX_FILE_BYTES:
        raise UnreadableError(f"it is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    try:
        with Image.open(io.BytesIO(content), formats=_formats()) as image:
            if image.width * image.height > MAX_PIXELS:
                raise UnreadableError(too_many)
            yield image
    except Image.DecompressionBombError as error:
        raise UnreadableError(too_many) from error
    except UnidentifiedImageError as error:
        raise UnreadableError(_why_unidentified(content)) from error
    except (UnreadableError, MemoryError):
        raise
    except Exception as error:  # Pillow's decoders raise errors of many types on a damaged file.
        raise UnreadableError(f"it is damaged or cut short ({error})") from error


def _why_unidentified(content: bytes) -> str:
    if not content:
        return "it is empty"
    if is_web_page(content):
        return "it is a web page"
    if content[4:10] in (b"ftyphe", b"ftypmi") and "HEIF" not in _formats():
        return "it is a HEIC photo, which needs the 'heic' extra: pip install '.[heic]'"
    return "it is damaged" if starts_like_picture(content) else "it is in no known picture format"


def _eight_bit(image: Image.Image) -> Image.Image:
    """The picture in mode L, RGB or RGBA."""
    if image.mode == "F" or image.mode.startswith("I"):
        levels = np.nan_to_num(np.asarray(image, np.float32))
        fractions = image.mode == "F" and levels.max() < 2
        white = 1 if fractions else 255 if image.mode == "F" and levels.max() <= 255 else 65535
        grey = Image.fromarray(np.rint(np.clip(levels * (255 / white), 0, 255)).astype(np.uint8))
        if "transparency" not in image.info:
            return grey
        alpha = Image.fromarray((levels != image.info["transparency"]).astype(np.uint8) * 255)
        return Image.merge("RGBA", (grey, grey, grey, alpha))
    if image.mode == "CMYK" and image.info.get("icc_profile"):
        from PIL import ImageCms

        with contextlib.suppress(ImageCms.PyCMSError, OSError):
            profile = ImageCms.ImageCmsProfile(io.BytesIO(image.info["icc_profile"]))
            screen = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, profile, screen, outputMode="RGB") or image
    if image.has_transparency_data:
        return image.convert("RGBA")
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _with_channels(image: Image.Image, channels: int) -> Image.Image:
    if image.mode == "RGBA" and channels != 4:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return image if image.mode == _MODES[channels] else image.convert(_MODES[channels])


def _resized(image: Image.Image, size: tuple[int, int] | None, resize: Resize) -> np.ndarray:
    height, width = size or (image.height, image.width)
    smooth = Image.Resampling.BICUBIC  # Pillow widens the filter as it shrinks, which antialiases.
    if resize == "crop" and image.size != (width, height):
        image = ImageOps.fit(image, (width, height), smooth)
    elif resize == "fit":
        scale = min(width / image.width, height / image.height)
        inner = image.resize(
            (max(1, round(image.width * scale)), max(1, round(image.height * scale))), smooth
        )
        image = Image.new(
            image.mode, (width, height), (255, 255, 255, 0) if image.mode == "RGBA" else "white"
        )
        image.paste(inner, ((width - inner.width) // 2, (height - inner.height) // 2))
    else:
        image = image.resize((width, height), smooth)
    return np.array(image).reshape(height, width, -1)
