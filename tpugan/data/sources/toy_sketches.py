"""`toy_sketches`: pairs of a toy face's outline and the face, so that translation runs with no download."""

import numpy as np

from tpugan.data.settings import DataSettings
from tpugan.data.sources.base import Contents, Example, Source
from tpugan.data.sources.toy_faces import TOY_FACES

_VERSION = 1
# Differences between neighbouring pixels: up to the first is drawn white, and from the second black.
_FAINT, _STRONG = 16, 96


def _find(data: DataSettings) -> Source:
    faces = TOY_FACES.find(data)

    def read() -> Contents:
        contents = faces.read()
        return contents._replace(examples=map(_with_sketch, contents.examples))

    return Source(f"{_VERSION}:{faces.signature}", read)


def _with_sketch(example: Example) -> Example:
    face = np.asarray(example.values["image"])
    levels = face.astype(np.int32)
    down, across = np.diff(levels, axis=0, append=levels[-1:]), np.diff(levels, axis=1, append=levels[:, -1:])
    step = np.maximum(abs(down), abs(across)).max(-1, keepdims=True).clip(_FAINT, _STRONG)
    sketch = (255 * (_STRONG - step) // (_STRONG - _FAINT)).astype(np.uint8)
    return example._replace(values={"image": sketch.repeat(3, -1), "target": face})


TOY_SKETCHES = TOY_FACES._replace(find=_find)
