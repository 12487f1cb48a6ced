"""A small sheet of the newest samples, for the long waits between validations."""

import os
import time
from collections.abc import Callable

import numpy as np

from tpugan import console, files
from tpugan.data import pictures
from tpugan.run.logs import PREVIEW_FILE

CELLS = 16
_SECONDS = 60.0
# The pause after a preview, as a multiple of the time that it took.
_PAUSE = 20


class Preview:
    """It goes by the clock, so nothing depends on it, and it is removed when a sheet or the end outdates it."""

    def __init__(self, folder: str, draw: Callable[[], np.ndarray]) -> None:
        self._path, self._draw = os.path.join(folder, PREVIEW_FILE), draw
        self._due_at, self._has_drawn = time.monotonic() + _SECONDS, False

    def refresh(self) -> bool:
        """Whether one was due."""
        if (start := time.monotonic()) < self._due_at:
            return False
        files.write_bytes(self._path, pictures.encode_png(self._draw()))
        now = time.monotonic()
        if not self._has_drawn:  # Its time went on tracing, and says nothing of the next.
            console.say(f"Between validations, the newest samples are in {self._path}")
        self._due_at = now + max(_SECONDS, _PAUSE * (now - start) * self._has_drawn)
        self._has_drawn = True
        return True

    def discard(self) -> None:
        files.remove(self._path)
        self._due_at = max(self._due_at, time.monotonic() + _SECONDS)
