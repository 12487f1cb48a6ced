"""The arithmetic and layout behind `tpugan-sample`'s interpolations and class sheets."""

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image, ImageDraw

from tpugan.data import pictures
from tpugan.data.resizing import Form, in_form

_CAPTION_CHARACTERS = 28
_CAPTION_HEIGHT = 12
_MARGIN = 4


def legs(stops: int, frames: int) -> Iterator[tuple[int, int, float]]:
    """For each frame of a round trip: the stop behind it, the stop ahead, and the share of the way between them."""
    for frame in range(frames):
        leg, offset = divmod(frame * stops, frames)
        yield leg, (leg + 1) % stops, offset / frames


def slerp(start: np.ndarray, end: np.ndarray, t: float) -> np.ndarray:
    """Spherical interpolation (White, 2016, arXiv:1609.04468), which stays near the sphere of normal latents."""
    lengths = np.linalg.norm(start, axis=-1, keepdims=True) * np.linalg.norm(end, axis=-1, keepdims=True)
    angle = np.arccos(np.clip(np.sum(start * end, -1, keepdims=True) / np.maximum(lengths, 1e-12), -1, 1))
    is_arc = np.sin(angle) > 1e-2

    def weight(part: float) -> np.ndarray:
        return np.where(is_arc, np.sin(part * angle) / np.where(is_arc, np.sin(angle), 1), part)

    return weight(1 - t) * start + weight(t) * end


def rgb_image(picture: np.ndarray) -> Image.Image:
    return Image.fromarray(in_form(picture, Form(None, 3)))


def captioned_rows(rows: Sequence[np.ndarray], captions: Sequence[str], footers: Sequence[str]) -> np.ndarray:
    """A sheet with one row for each array of pictures, its caption to the left, and a footer under each column."""
    height = rows[0].shape[1]
    strips = [pictures.sheet(row, len(row), footers) for row in rows]
    strips = [*(strip[:height] for strip in strips[:-1]), strips[-1]]
    width = strips[0].shape[1]
    # Pillow's default font has little beyond ASCII.
    captions = [text[:_CAPTION_CHARACTERS].encode("ascii", "replace").decode() for text in captions]
    captions = [" ".join(text.split()) for text in captions]
    measure = ImageDraw.Draw(Image.new("RGB", (1, 1)))
    left = int(max(map(measure.textlength, captions))) + 2 * _MARGIN
    pitch = max(height, _CAPTION_HEIGHT) + 1
    canvas = Image.new(
        "RGB", (left + width, pitch * (len(rows) - 1) + max(len(strips[-1]), pitch - 1)), "white"
    )
    for index, (strip, caption) in enumerate(zip(strips, captions, strict=True)):
        canvas.paste(rgb_image(strip), (left, index * pitch))
        top = index * pitch + (pitch - _CAPTION_HEIGHT) // 2
        ImageDraw.Draw(canvas).text((_MARGIN, top), caption, "black")
    return np.asarray(canvas)
