"""Pictures for people to look at: contact sheets, and files that keep their depth."""

import collections
import io
import math
import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from tpugan import files
from tpugan.data.decoding import named_like_picture
from tpugan.data.levels import EIGHT_BITS, rescaled
from tpugan.data.resizing import to_image
from tpugan.data.settings import Range
from tpugan.data.spec import Field, is_picture
from tpugan.errors import UserError

_GAP_LEVEL = 255
_PNG_HEADER_BYTES = 33
_LEAST_FONT_SIZE = 10
_CAPTION_CHARACTERS = 40


class FileFormat(NamedTuple):
    """How a field's pictures are saved: with levels of `dtype`, and this `range` from black to white."""

    dtype: str = "uint8"
    range: Range = EIGHT_BITS

    @classmethod
    def of(cls, field: Field) -> "FileFormat":
        """In the field's own units where a common format can hold them."""
        black, white = field.stored_range
        if (black, white) == EIGHT_BITS:
            return cls()
        if black >= 0 and black + 255 < white <= 65535:
            return cls("uint16", (black, white))
        return cls("float32", (black, white)) if field.shape[-1] == 1 else cls("uint16", (0, 65535))

    @property
    def suffix(self) -> str:
        return ".tif" if self.dtype == "float32" else ".png"

    def levels(self, values: np.ndarray, range_: Range) -> np.ndarray:
        """What to save of `values`, whose black and white are `range_`."""
        scaled = rescaled(np.nan_to_num(values), range_, self.range).clip(*self.range)
        return (scaled if self.dtype == "float32" else np.rint(scaled)).astype(self.dtype)


def file_stems(names: Sequence[str]) -> list[str]:
    """What to call a file that is made from each example, but for its ending.

    A picture loses its own ending, unless another would then have its name. A table may list one twice, or one
    outside its folder.
    """
    paths = [re.sub(r"(^|/)(\.*/)+", r"\1", name.replace("\0", "")) for name in names]
    if len(set(paths)) < len(paths):
        return [f"{path}.{number}" for number, path in enumerate(paths)]
    stems = [posixpath.splitext(path)[0] if named_like_picture(path) else path for path in paths]
    # Some file systems ignore case.
    uses = collections.Counter(
        x for pair in zip(paths, stems, strict=True) for x in {*map(str.casefold, pair)}
    )
    return [stem if uses[stem.casefold()] == 1 else path for path, stem in zip(paths, stems, strict=True)]


def captioned(images: np.ndarray, captions: Sequence[str]) -> np.ndarray:
    """Each image with a line of text under it. They widen to fit a number. Any other text may lose its start."""
    _, height, width, channels = images.shape
    size = max(_LEAST_FONT_SIZE, width // 16)
    font = ImageFont.load_default(size)
    # Pillow's font has little beyond ASCII.
    texts = [" ".join(x[-_CAPTION_CHARACTERS:].encode("ascii", "replace").decode().split()) for x in captions]
    across = max(width, *(math.ceil(font.getlength(x)) for x in texts if not x.strip("+-.0123456789")), 0)
    cells = np.full((len(images), height + size + 2, across, channels), _GAP_LEVEL, np.uint8)
    cells[:, :height, :width] = images
    for cell, text in zip(cells, texts, strict=True):
        strip = Image.new("L", (across, size + 2), _GAP_LEVEL)
        ImageDraw.Draw(strip).text((min(across - font.getlength(text), 0), -1), text, 0, font)
        cell[height:, :, :3] = np.asarray(strip)[..., None]
    return cells


def sheet(images: np.ndarray, columns: int | None = None, captions: Sequence[str] = ()) -> np.ndarray:
    """Lays out uint8 images [N, H, W, C] in rows, with thin white gaps. Near square unless told `columns`."""
    images = _checked(images, rank=4)
    gap = 1 if max(images.shape[1:3]) < 64 else 2
    images = captioned(images, captions) if captions else images
    count, height, width, channels = images.shape
    columns = columns or math.ceil(math.sqrt(count))
    down, across = height + gap, width + gap
    shape = (math.ceil(count / columns) * down - gap, columns * across - gap, channels)
    canvas = np.full(shape, _GAP_LEVEL, np.uint8)
    for index, image in enumerate(images):
        top, left = index // columns * down, index % columns * across
        canvas[top : top + height, left : left + width] = image
    return canvas


def encode_png(image: np.ndarray, comment: str = "", source: str = "") -> bytes:
    """The PNG file of one uint8 image [H, W, C]."""
    image, buffer, text = _checked(image, rank=3), io.BytesIO(), PngImagePlugin.PngInfo()
    for key, value in _texts(comment, source).items():
        text.add_text(key, value)
    to_image(image).save(buffer, "PNG", pnginfo=text)
    return buffer.getvalue()


def encode_picture(image: np.ndarray, comment: str = "", source: str = "") -> bytes:
    """The file of `FileFormat.levels` [H, W, C]: a PNG of 8 or 16 bits, or a TIFF of floats.

    source: what made it, as the PNG's text `Source` or the TIFF's tag `Software`.
    """
    if image.dtype == np.uint8:
        return encode_png(image, comment, source)
    buffer = io.BytesIO()
    if image.dtype == np.float32:
        to_image(image).save(buffer, "TIFF", description=comment, software=source)
        return buffer.getvalue()
    with files.on_this_host():
        content = tf.io.encode_png(image).numpy()  # Pillow writes no 16-bit colour.
    for key, value in _texts(comment, source).items():
        PngImagePlugin.putchunk(buffer, b"tEXt", f"{key}\0{value}".encode())
    return content[:_PNG_HEADER_BYTES] + buffer.getvalue() + content[_PNG_HEADER_BYTES:]


def _texts(comment: str, source: str) -> dict[str, str]:
    return {key: value for key, value in (("Comment", comment), ("Source", source)) if value}


def _checked(pixels: np.ndarray, rank: int) -> np.ndarray:
    pixels = np.asarray(pixels)
    if pixels.ndim != rank or not pixels.size or not is_picture(pixels[0] if rank == 4 else pixels):
        raise UserError(
            f"Expected uint8 pixels with {rank} axes and 1, 3 or 4 channels, "
            f"not {pixels.dtype} of shape {pixels.shape}."
        )
    return pixels
