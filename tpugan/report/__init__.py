"""`report.html`: one page that shows a run. It is built from the run's files, and runs none of its code."""

import os
import time

import tensorflow as tf

from tpugan import console, files
from tpugan.errors import RunError, UserError
from tpugan.report.page import render
from tpugan.report.sheets import Sheets
from tpugan.run.scores import ScoreBook

REPORT_FILE = "report.html"
_QUIET_SECONDS = 20.0
# The pause after a write, as a multiple of the time that it took.
_PAUSE = 100


class Report:
    def __init__(self, folder: str, book: ScoreBook) -> None:
        self._folder = folder
        self._book = book
        self._sheets = Sheets(folder)
        self._written_at = -float("inf")
        self._seconds = 0.0
        self._has_new_scores = self._has_warned = False

    def refresh(self, has_new_scores: bool = False) -> None:
        """Writes the page if it is due: soon after a new score, and now and then for the losses."""
        self._has_new_scores |= has_new_scores
        pause = max(_PAUSE * self._seconds, 0 if self._has_new_scores else _QUIET_SECONDS)
        if time.monotonic() - self._written_at >= pause:
            self.write()

    def write(self) -> None:
        """If the page cannot be written, it warns once and carries on."""
        start = time.monotonic()
        try:
            page = render(self._folder, self._book, self._sheets)
            # A class is named after a folder, whose name need not be valid text.
            files.write_bytes(os.path.join(self._folder, REPORT_FILE), page.encode(errors="replace"))
        except (RunError, UserError, tf.errors.OpError) as error:
            if not self._has_warned:
                console.warn(f"{REPORT_FILE} is out of date. {error}")
            self._has_warned = True
        self._written_at, self._has_new_scores = time.monotonic(), False
        self._seconds = self._written_at - start
