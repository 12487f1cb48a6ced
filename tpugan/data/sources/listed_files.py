"""Finds the file that a cell of a list or table means."""

import functools
import os
import re
import unicodedata
from collections.abc import Sequence

import tensorflow as tf

from tpugan import files
from tpugan.data import trees

_ENDINGS = (".jpg", ".png", ".jpeg")
_MAX_SUBFOLDERS = 30


class Finder:
    """Looks for names under one folder. Slashes, letter case and the form of accents may differ."""

    def __init__(self, folder: str, endings: Sequence[str] = ()) -> None:
        self.folder = folder
        self._endings = endings
        self._listing = functools.cache(listing)

    def literal(self, cell: str) -> str:
        path = cell.replace("\\", "/")
        path = os.path.expanduser(path.removeprefix("file://"))
        if not files.is_local(path):
            return path
        if files.is_local(self.folder) or os.path.isabs(path):
            return os.path.normpath(os.path.join(self.folder, path))
        scheme, _, folder = self.folder.partition("://")
        return f"{scheme}://{os.path.normpath(f'{folder}/{path}')}"

    def find(self, cell: str) -> str | None:
        if not cell or "\n" in cell or "\0" in cell or len(cell) > 4096:
            return None
        options = [cell, *(cell + ending for ending in self._endings)]
        if re.match(r"[A-Za-z]:[\\/]", cell) and os.name != "nt":  # Written on Windows, then copied here.
            parts = re.split(r"[\\/]+", cell)
            options = ["/".join(parts[start:]) for start in range(1, len(parts))]
        return next(filter(None, (self._existing(self.literal(option)) for option in options)), None)

    def _existing(self, path: str) -> str | None:
        if not files.is_local(path):
            if path.startswith(("http://", "https://")):
                return None
            return path if trees.stat(path)[0] >= 0 and not tf.io.gfile.isdir(path) else None
        if os.path.isfile(path):
            return path
        actual = self._actual_spelling(path)
        return actual if actual and os.path.isfile(actual) else None

    def _actual_spelling(self, path: str) -> str | None:
        parent, name = os.path.split(path)
        if not name or os.path.exists(path):
            return path
        folder = self._actual_spelling(parent)
        actual = self._listing(folder).get(_folded(name)) if folder else None
        return os.path.join(folder, actual) if folder and actual else None


def finders(table: str) -> list[Finder]:
    """Where a table's files may be, likeliest first: beside it, in the working folder, or in a subfolder."""
    folder, stem = os.path.dirname(table), os.path.splitext(os.path.basename(table))[0]
    if not files.is_local(table):
        return [Finder(folder), Finder(f"{folder}/images")]
    names = sorted(listing(folder).values(), key=lambda name: (name not in stem, name))
    below = [
        f"{folder}/{name}"
        for name in names
        if not trees.is_hidden(name) and os.path.isdir(f"{folder}/{name}")
    ][:_MAX_SUBFOLDERS]
    # Unzipping often leaves a folder inside another of the same name.
    doubled = [f"{path}/{os.path.basename(path)}" for path in below]
    places = [folder, os.getcwd(), *below, *filter(os.path.isdir, doubled)]
    return [Finder(place, _ENDINGS) for place in dict.fromkeys(places)]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def listing(folder: str) -> dict[str, str]:
    """A local folder's names, by their case-folded form. Empty if it cannot be listed."""
    try:
        return {_folded(name): name for name in sorted(os.listdir(folder))}
    except (OSError, ValueError):
        return {}
