"""Pictures for people to look at: contact sheets and PNG files."""

import io
import math

import numpy as np
from PIL import PngImagePlugin

from tpugan.data.decoding import to_image
from tpugan.data.spec import is_picture
from tpugan.errors import UserError

_GAP_LEVEL = 255


def sheet(images: np.ndarray, columns: int | None = None) -> np.ndarray:
    """Lays out uint8 images [N, H, W, C] in rows, with thin white gaps. Near square unless told `columns`."""
    images = _checked(images, rank=4)
    count, height, width, channels = images.shape
    columns = math.ceil(math.sqrt(count)) if columns is None else columns
    if columns < 1:
        raise UserError(f"A sheet needs at least one column, not {columns}.")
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


def _checked(pixels: np.ndarray, rank: int) -> np.ndarray:
    pixels = np.asarray(pixels)
    if pixels.ndim != rank or not pixels.size or not is_picture(pixels[0] if rank == 4 else pixels):
        raise UserError(
            f"Expected uint8 pixels with {rank} axes and 1, 3 or 4 channels, "
            f"not {pixels.dtype} of shape {pixels.shape}."
        )
    return pixels
