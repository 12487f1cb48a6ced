"""Frames as an MP4 file that browsers and players open. PyAV does the encoding."""

import math
from collections.abc import Iterable
from types import ModuleType

import numpy as np
from more_itertools import spy

from tpugan.errors import import_extra
from tpugan.sampling.views import rgb_image

SUFFIX = ".mp4"
_FRAMES_A_SECOND = 24
# The codec keeps colour at half the resolution, which would smear a small picture.
_LEAST_SIDE = 256


def library() -> ModuleType:
    return import_extra("av", "video", "A video")


def write_video(path: str, frames: Iterable[np.ndarray], comment: str) -> None:
    """`path` is a local file. The frames pass through one at a time."""
    av = library()
    (first,), pictures = spy(map(_enlarged, frames))
    with av.open(path, "w", format="mp4") as file:
        file.metadata["comment"] = comment
        stream = file.add_stream("libx264", _FRAMES_A_SECOND, options={"crf": "17"})
        stream.height, stream.width, stream.pix_fmt = *first.shape[:2], "yuv420p"
        for picture in pictures:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        file.mux(stream.encode())


def _enlarged(frame: np.ndarray) -> np.ndarray:
    """By a whole factor, and to even sides, which the codec needs."""
    zoom = math.ceil(_LEAST_SIDE / max(frame.shape[:2]))
    picture = np.asarray(rgb_image(frame)).repeat(zoom, 0).repeat(zoom, 1)
    return np.pad(picture, [*((0, side % 2) for side in picture.shape[:2]), (0, 0)], "edge")
