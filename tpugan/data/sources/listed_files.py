"""Finds the file that a cell of a list or table means."""

import collections
import functools
import os
import re
import unicodedata
from collections.abc import Iterable

from tpugan import files
from tpugan.data import text, trees
from tpugan.data.decoding import named_like_picture
from tpugan.data.sources import masks
from tpugan.data.sources.base import folder_split

# Tried first, in this order, for a name with no ending: a photo may have a PNG mask of its own name.
_ENDINGS = (".jpg", ".png", ".jpeg")
_MAX_SUBFOLDERS = 30
_MAX_PARENTS = 3


class _Names:
    """Files by their names in any case, and pictures by their stems and numbers too. What fits several fits none."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths: dict[str | int, list[str]] = collections.defaultdict(list)
        for path in paths:
            name = _folded(os.path.basename(path))
            stem = os.path.splitext(name)[0] if named_like_picture(name) else name
            # No name holds a slash, so one marks the exact spelling.
            for key in {f"/{os.path.basename(path)}", name, stem, _number(stem)}:
                self._paths[key].append(path)

    def find(self, cell: str) -> str | None:
        name = _folded(cell)
        keys = f"/{cell}", *(name + ending for ending in _ENDINGS), name, _number(text.whole_number(name))
        paths = next(filter(None, map(self._paths.get, keys)), [])
        return paths[0] if len(paths) == 1 else None


def _number(word: str) -> str | int:
    return int(word) if word.isdecimal() and len(word) < 20 else word


class Finder:
    """Looks for names under one folder. Slashes, letter case and the form of accents may differ.

    A name may lack its ending, and the zeros before its number.
    """

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._listing = functools.cache(listing)
        self._files = functools.cache(self._files_in)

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
        options = [cell]
        if re.match(r"[A-Za-z]:[\\/]", cell) and os.name != "nt":  # Written on Windows, then copied here.
            parts = re.split(r"[\\/]+", cell)
            options = ["/".join(parts[start:]) for start in range(1, len(parts))]
        return next(filter(None, (self._existing(self.literal(option)) for option in options)), None)

    def _existing(self, path: str) -> str | None:
        folder, name = os.path.split(path)
        return path if os.path.isfile(path) else self._files(folder).find(name)

    def _files_in(self, folder: str) -> _Names:
        if files.is_local(folder):
            folder = self._actual(folder)
            paths = (os.path.join(folder, name) for name in self._listing(folder).values())
            return _Names(x for x in paths if named_like_picture(x) or os.path.isfile(x))
        entries = [] if folder.startswith(("http:", "https:")) else trees.remote_entries(folder)
        return _Names(f"{folder}/{name}" for name, is_folder in entries if not is_folder)

    def _actual(self, folder: str) -> str:
        """As it is spelt on the disk."""
        parent, name = os.path.split(folder)
        if not name or os.path.exists(folder):
            return folder
        parent = self._actual(parent)
        return os.path.join(parent, self._listing(parent).get(_folded(name), name))


class TreeFinder(Finder):
    """Looks among a tree's `names`: by path, from the folder or from the top, or anywhere below by file name."""

    def __init__(self, folder: str, names: Iterable[str]) -> None:
        super().__init__(folder)
        self._paths = {_folded(name): name for name in names if name.startswith(folder and f"{folder}/")}
        self._below = _Names(self._paths.values())

    def find(self, cell: str) -> str | None:
        paths = (self.literal(cell), os.path.normpath(cell.replace("\\", "/")))
        found = next(filter(None, (self._paths.get(_folded(path)) for path in paths)), None)
        return found or self._below.find(cell)


# Where a list's files may be. Of those that hold the most of them, the lowest rank counts.
Ranked = list[tuple[int, Finder]]


def finders(table: str, have_folders: bool) -> Ranked:
    """The table's own folder, then one below it, then one above. The working folder plays no part."""
    folder, stem = os.path.dirname(table), os.path.splitext(os.path.basename(table))[0]
    if not files.is_local(table):
        return [(0, Finder(folder)), (1, Finder(f"{folder}/images"))]
    ranks = {folder: 0}
    below = [x for x in listing(folder).values() if not trees.is_hidden(x) and os.path.isdir(f"{folder}/{x}")]
    for name in sorted(below, key=lambda name: name not in stem)[:_MAX_SUBFOLDERS]:
        rank = 1 if name in stem else 3 if folder_split(name) == "test" or masks.NAME.fullmatch(name) else 2
        # Unzipping often leaves a folder inside another of the same name.
        ranks |= dict.fromkeys(filter(os.path.isdir, (f"{folder}/{name}", f"{folder}/{name}/{name}")), rank)
    for rank in range(4, 4 + _MAX_PARENTS) if have_folders else ():
        ranks.setdefault(folder := os.path.dirname(folder), rank)
    return [(rank, Finder(place)) for place, rank in ranks.items()]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def listing(folder: str) -> dict[str, str]:
    """A local folder's names, by their case-folded form. Empty if it cannot be listed."""
    try:
        return {_folded(name): name for name in sorted(os.listdir(folder))}
    except (OSError, ValueError):
        return {}
