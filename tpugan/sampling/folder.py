"""The folder that `tpugan-sample` writes to. New files replace its own earlier ones, and never anyone else's.

Each file carries a mark with its kind and its name, so one that the user has renamed or moved is theirs.
"""

import io
import os
import zipfile
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import tensorflow as tf
from PIL import Image

from tpugan import files
from tpugan.data import pictures
from tpugan.data.decoding import conform
from tpugan.errors import UserError

_FRAME_MILLISECONDS = 50
# A picture's mark lies within this many bytes of its start, and an array's of its end.
_MARK_REACH = 8192


class SampleFolder:
    """Takes the files `names`, of one `kind` and one ending. Nothing changes until the first is written."""

    def __init__(self, path: str, kind: str, names: Sequence[str]) -> None:
        if files.is_file(path):
            raise UserError(f"--out must be a folder, and {path} is a file.")
        self.paths = [os.path.join(path, name) for name in names]
        self._path, self._kind = path, kind
        ending = os.path.splitext(names[0])[1]
        present = {name for name in _files_under(path) if name.endswith(ending)}
        self._earlier = set(filter(self._is_ours, present))
        self.replaced = len(self._earlier)
        for name in names:
            if name not in self._earlier and tf.io.gfile.exists(os.path.join(path, name)):
                raise UserError(
                    f"{os.path.join(path, name)} is in the way, and tpugan-sample did not write it. "
                    "Move it, or choose another --out."
                )

    def write_picture(self, name: str, picture: np.ndarray) -> None:
        self._write(name, pictures.encode_png(picture, comment=self._mark(name).decode()))

    def write_animation(self, name: str, frames: Iterable[np.ndarray]) -> None:
        first, *rest = (
            Image.fromarray(conform(frame, (len(frame), frame.shape[1]), 3, "crop")) for frame in frames
        )
        buffer, options = io.BytesIO(), {"duration": _FRAME_MILLISECONDS, "loop": 0}
        first.save(buffer, "GIF", save_all=True, append_images=rest, comment=self._mark(name), **options)
        self._write(name, buffer.getvalue())

    def write_array(self, name: str, array: np.ndarray) -> None:
        buffer = io.BytesIO()
        np.save(buffer, array)
        self._write(name, buffer.getvalue() + self._mark(name))  # The header says where the array ends.

    def write_arrays(self, name: str, code: np.ndarray, names: np.ndarray) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, code=code, name=names)
        with zipfile.ZipFile(buffer, "a") as archive:
            archive.comment = self._mark(name)
        self._write(name, buffer.getvalue())

    def _write(self, name: str, content: bytes) -> None:
        files.write_bytes(os.path.join(self._path, name), content)
        # All at once, so that an interrupted run leaves no mixture either.
        with files.reporting_write_failure(self._path):
            while self._earlier:
                if (earlier := self._earlier.pop()) != name:
                    files.remove(os.path.join(self._path, earlier))

    def _mark(self, name: str) -> bytes:
        return f"tpugan-sample 1 {self._kind} {name!a}".encode()

    def _is_ours(self, name: str) -> bool:
        try:
            with tf.io.gfile.GFile(os.path.join(self._path, name), "rb") as file:
                if name.endswith((".npy", ".npz")):
                    file.seek(max(0, file.size() - _MARK_REACH))
                return self._mark(name) in file.read(_MARK_REACH)
        except (tf.errors.OpError, TypeError, UnicodeError):  # Unreadable, or with a name that is not text.
            return False


def _files_under(path: str) -> Iterator[str]:
    for folder, _, names in (os.walk if files.is_local(path) else tf.io.gfile.walk)(path):
        yield from (os.path.join(folder, name)[len(path) :].lstrip("/") for name in names)
