"""One interface to list and read the files of a source, local or in a bucket."""

import contextlib
import hashlib
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import IO

import tensorflow as tf

from tpugan import files
from tpugan.errors import UserError, import_extra

MAX_FILE_BYTES = 512 << 20
FEW = 16  # So many pictures beside other data may only illustrate it.
_SYSTEM_NAMES = {
    *("__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "$recycle.bin", "@eadir", "#recycle"),
    *("system volume information", "lost+found", "__pycache__"),
}
# These mark a model directory, whose sample sheets must not become the data of the folder that holds it.
_RUN_FILES = {"experiment.json", "metrics.jsonl"}
_FILE_ENDING = re.compile(
    r"\.(jpe?g|png|gif|bmp|webp|tiff?|p[bgp]m|txt|cls|json|xml|npy|tar)$", re.IGNORECASE
)
_PARALLEL_REQUESTS = 16


class UnreadableError(Exception):
    """One example cannot be read. The message completes "NAME cannot be read: "."""


@contextlib.contextmanager
def required(name: str) -> Iterator[None]:
    """For a file that cannot be skipped: makes its `UnreadableError` a `UserError`."""
    try:
        yield
    except UnreadableError as error:
        raise UserError(f"{name} cannot be read: {error}.") from error


def is_hidden(name: str) -> bool:
    return (name.startswith(".") and name not in (".", "..")) or name.lower() in _SYSTEM_NAMES


def safe_parts(path: str) -> list[str]:
    """The parts of a relative path, without those that could lead outside its folder."""
    return [part for part in path.split("/") if part not in ("", ".", "..")]


class _RemoteFile(tf.io.gfile.GFile):
    closed = False  # Arrow asks.


def open_file(path: str) -> IO[bytes]:
    return open(path, "rb") if files.is_local(path) else _RemoteFile(path, "rb")


def read_file(path: str, limit: int = MAX_FILE_BYTES + 1) -> bytes:
    """A file's bytes, `limit` at most. -1 is no limit."""
    try:
        with open_file(path) as file:
            if limit > 1 << 20:  # `read` sets aside room for all that it is asked for.
                limit = min(limit, stat(path)[0])
            return file.read(limit)
    except (FileNotFoundError, tf.errors.NotFoundError) as error:
        raise UnreadableError("it does not exist") from error
    except (OSError, ValueError, tf.errors.OpError) as error:
        raise UnreadableError(str(getattr(error, "strerror", error)).lower()) from error


def stat(path: str) -> tuple[int, ...]:
    """A file's size and times of change, or (-1,) if it is missing."""
    try:
        if files.is_local(path):
            local = os.stat(path)
            return local.st_size, local.st_mtime_ns, local.st_ctime_ns
        remote = tf.io.gfile.stat(path)
        return remote.length, remote.mtime_nsec
    except (OSError, ValueError, tf.errors.NotFoundError):
        return (-1,)


def signature(paths: Sequence[str]) -> str:
    """A hash of every file's path, size and times."""
    found = _remote_stats([path for path in paths if not files.is_local(path)])
    digest = hashlib.sha256()
    for path in paths:
        digest.update(repr((path, stat(path) if files.is_local(path) else found.get(path))).encode())
    return digest.hexdigest()


def _remote_stats(paths: Sequence[str]) -> dict[str, object]:
    """TensorFlow's listings give only names, so it takes a request for each file. Those of gcsfs say more."""
    with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
        if len(paths) < 2 or not all(path.startswith("gs://") for path in paths):
            return dict(zip(paths, pool.map(_remote_stat, paths), strict=True))
        gcsfs = import_extra("gcsfs", "gcs", "Reading many files from Cloud Storage")

        def listing(folder: str) -> list[dict]:
            try:
                return buckets.ls(folder, detail=True, refresh=True)
            except FileNotFoundError:
                return []
            except Exception as error:  # Its errors share no base class.
                raise UserError(f"The folder {folder} cannot be listed: {error}") from error

        buckets = gcsfs.GCSFileSystem()
        listings = pool.map(listing, set(map(os.path.dirname, paths)))
        return {f"gs://{x['name']}": (x["size"], x.get("updated")) for found in listings for x in found}


def _remote_stat(path: str) -> object:
    """A file system that keeps no times, such as ram://, has its files compared by content."""
    found = stat(path)
    return hashlib.sha256(files.read_bytes(path)).digest() if found[1:] == (0,) and found[0] else found


def scratch_file() -> IO[bytes]:
    """A temporary file. It goes in TPUGAN_HOME, because it may be large and /tmp is often in memory."""
    folder = files.home() if files.is_local(files.home()) else None
    if folder:
        os.makedirs(folder, exist_ok=True)
    return tempfile.TemporaryFile(dir=folder)


class Tree:
    """The visible files under `path`: `names` are relative, sorted, and written with forward slashes."""

    def __init__(self, path: str, names: list[str]) -> None:
        self.path = path
        self.names = names
        self.notes: list[str] = []
        self.has_readme = any(name.lower() == "readme.md" for name in names)

    def read(self, name: str, limit: int = MAX_FILE_BYTES + 1) -> bytes:
        raise NotImplementedError

    def location(self, name: str) -> str | None:
        """The path of a file that exists on its own, outside any archive."""
        return None


class Folder(Tree):
    def __init__(self, path: str, names: list[str] | None = None) -> None:
        super().__init__(path, sorted(_walk(path, "", ())) if names is None else names)

    def read(self, name: str, limit: int = MAX_FILE_BYTES + 1) -> bytes:
        return read_file(self.location(name), limit)

    def location(self, name: str) -> str:
        return f"{self.path.rstrip('/')}/{name}"


def _walk(folder: str, prefix: str, ancestors: tuple[str, ...]) -> Iterator[str]:
    if files.is_local(folder):
        real = os.path.realpath(folder)
        if real in ancestors or (ancestors and folder == files.home()):  # A symlink loop, or TPUGAN_HOME.
            return
        ancestors = (*ancestors, real)
        try:
            with os.scandir(folder) as found:
                # A broken link is kept, to be reported. A pipe or a device would block the reader.
                entries = [(e.name, e.is_dir()) for e in found if _is_ordinary(e)]
        except OSError as error:
            raise UserError(f"The folder {folder} cannot be listed: {error.strerror}.") from error
    else:
        entries = remote_entries(folder)
    if prefix and _RUN_FILES.issubset(name for name, _ in entries):
        return
    for name, is_folder in entries:
        if is_hidden(name):
            continue
        if is_folder:
            yield from _walk(f"{folder}/{name}", f"{prefix}{name}/", ancestors)
        else:
            yield prefix + name


def remote_entries(folder: str) -> list[tuple[str, bool]]:
    """The names in a folder of a bucket, and whether each is a folder, with few requests beyond the listing."""
    names = tf.io.gfile.listdir(folder) if tf.io.gfile.isdir(folder) else []

    def is_folder(name: str) -> bool:
        if name.endswith("/") or folder.startswith("gs://"):  # Cloud Storage marks every folder.
            return name.endswith("/")
        return not _FILE_ENDING.search(name) and tf.io.gfile.isdir(f"{folder}/{name}")

    return [(name.rstrip("/"), is_folder(name)) for name in names if name.rstrip("/")]


def _is_ordinary(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_file() or entry.is_dir() or not os.path.exists(entry.path)
    except OSError:
        return False


def is_web_page(content: bytes) -> bool:
    head = content[:1024].lower()
    return head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<") and (b"html" in head or b"<head" in head)
