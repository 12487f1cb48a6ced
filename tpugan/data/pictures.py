"""Pictures for people to look at: contact sheets, and files that keep their depth."""

import io
import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from PIL import PngImagePlugin

from tpugan import files
from tpugan.data.levels import EIGHT_BITS, rescaled
from tpugan.data.resizing import to_image
from tpugan.data.settings import Range
from tpugan.data.spec import Field, is_picture
from tpugan.errors import UserError

_GAP_LEVEL = 255
_PNG_HEADER_BYTES = 33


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


def sheet(images: np.ndarray, columns: int | None = None) -> np.ndarray:
    """Lays out uint8 images [N, H, W, C] in rows, with thin white gaps. Near square unless told `columns`."""
    images = _checked(images, rank=4)
    count, height, width, channels = images.shape
    columns = columns or math.ceil(math.sqrt(count))
    gap = 1 if max(height, width) < 64 else 2
    down, across = height + gap, width + gap
    shape = (math.ceil(count / columns) * down - gap, columns * across - gap, channels)
    canvas = np.full(shape, _GAP_LEVEL, np.uint8)
    for index, image in enumerate(images):
        top, left = index // columns * down, index % columns * across
        canvas[top : top + height, left : left + width] = image
    return canvas


def encode_png(image: np.ndarray, comment: str = "") -> bytes:
    """The PNG file of one uint8 image [H, W, C]."""
    image, buffer, text = _checked(image, rank=3), io.BytesIO(), PngImagePlugin.PngInfo()
    if comment:
        text.add_text("Comment", comment)
    to_image(image).save(buffer, "PNG", pnginfo=text)
    return buffer.getvalue()


def encode_picture(image: np.ndarray, comment: str = "") -> bytes:
    """The file of `FileFormat.levels` [H, W, C]: a PNG of 8 or 16 bits, or a TIFF of floats."""
    if image.dtype == np.uint8:
        return encode_png(image, comment)
    buffer = io.BytesIO()
    if image.dtype == np.float32:
        to_image(image).save(buffer, "TIFF", description=comment)
        return buffer.getvalue()
    with files.on_this_host():
        content = tf.io.encode_png(image).numpy()  # Pillow writes no 16-bit colour.
    PngImagePlugin.putchunk(buffer, b"tEXt", b"Comment\0" + comment.encode())
    return content[:_PNG_HEADER_BYTES] + buffer.getvalue() + content[_PNG_HEADER_BYTES:]


def _checked(pixels: np.ndarray, rank: int) -> np.ndarray:
    pixels = np.asarray(pixels)
    if pixels.ndim != rank or not pixels.size or not is_picture(pixels[0] if rank == 4 else pixels):
        raise UserError(
            f"Expected uint8 pixels with {rank} axes and 1, 3 or 4 channels, "
            f"not {pixels.dtype} of shape {pixels.shape}."
        )
    return pixels
