"""One interface to list and read folders and archives, local or in a bucket."""

import contextlib
import hashlib
import lzma
import os
import tarfile
import tempfile
import threading
import weakref
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from typing import IO

import tensorflow as tf

from tpugan import files
from tpugan.errors import RunError, UserError

MAX_FILE_BYTES = 512 << 20
_SYSTEM_NAMES = {
    *("__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "$recycle.bin", "@eadir", "#recycle"),
    *("system volume information", "lost+found", "__pycache__"),
}
# These mark a model directory, whose sample sheets must not become the data of the folder that holds it.
_RUN_FILES = {"experiment.json", "metrics.jsonl"}
_ARCHIVE_ERRORS = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError),
    *(EOFError, OSError, RuntimeError, UnicodeError),
)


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


def open_file(path: str) -> IO[bytes]:
    return open(path, "rb") if files.is_local(path) else tf.io.gfile.GFile(path, "rb")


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


def signature(paths: Iterable[str]) -> str:
    """A hash of the files' paths, sizes and times."""
    digest = hashlib.sha256()
    for path in paths:
        digest.update(repr((path, stat(path))).encode())
    return digest.hexdigest()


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
        entries = [(name, tf.io.gfile.isdir(f"{folder}/{name}")) for name in files.names_in(folder) if name]
    if prefix and _RUN_FILES.issubset(name for name, _ in entries):
        return
    for name, is_folder in entries:
        if is_hidden(name):
            continue
        if is_folder:
            yield from _walk(f"{folder}/{name}", f"{prefix}{name}/", ancestors)
        else:
            yield prefix + name


def _is_ordinary(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_file() or entry.is_dir() or not os.path.exists(entry.path)
    except OSError:
        return False


def is_web_page(content: bytes) -> bool:
    head = content[:1024].lower()
    return head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<") and (b"html" in head or b"<head" in head)


def is_archive(head: bytes) -> bool:
    """Whether a file's first 512 bytes are those of a zip, or of a tar that may be compressed."""
    return (
        head.startswith((b"PK\3\4", b"PK\5\6", b"\x1f\x8b", b"BZh", b"\xfd7zXZ")) or head[257:262] == b"ustar"
    )


class Archive(Tree):
    """A zip or tar file, without any single top folder. Nothing is extracted under a member's name."""

    def __init__(self, path: str) -> None:
        super().__init__(path, [])
        cleanup = contextlib.ExitStack()
        weakref.finalize(self, cleanup.close)  # Its files stay open while an example can still be read.
        self._lock = threading.Lock()
        self._no_room = f"{path} is unpacked there. Free some space, or set TPUGAN_HOME to a larger disk."
        self._zip: zipfile.ZipFile | None = None
        self._members: dict[str, zipfile.ZipInfo | tuple[int, int]] = {}
        try:
            file = cleanup.enter_context(open_file(path))
            head = file.read(1024)
            file.seek(0)
            if is_web_page(head):
                raise UserError(
                    f"{path} is a web page, not an archive: the download gave an error or a quota notice. "
                    "Fetch it again in a browser."
                )
            if head.startswith(b"PK"):
                self._zip = cleanup.enter_context(zipfile.ZipFile(file))
                self._members = {_zip_name(info): info for info in self._zip.infolist()}
            else:
                with files.reporting_write_failure(files.home(), self._no_room):
                    self._unpacked = scratch_file()
                cleanup.callback(_discard, self._unpacked)
                self._unpack(file)
        except RunError:
            raise
        except _ARCHIVE_ERRORS as error:
            raise UserError(
                f"{path} cannot be read as an archive ({error}). If its download was cut short, fetch it again."
            ) from error
        self._members = _tidy_names(self._members)
        self.names = sorted(self._members)

    def _unpack(self, file: IO[bytes]) -> None:
        """A compressed tar cannot seek, so its members are copied end to end to a scratch file."""
        with tarfile.open(fileobj=file, mode="r:*") as tar:
            for member in tar:
                if member.islnk() and member.linkname in self._members:
                    self._members[member.name] = self._members[member.linkname]
                elif member.issparse() and member.size > MAX_FILE_BYTES:
                    raise tarfile.TarError(f"{member.name} is a sparse file of {member.size:,} bytes")
                elif member.isfile() and (content := tar.extractfile(member)):
                    self._members[member.name] = (self._unpacked.tell(), member.size)
                    while piece := content.read(1 << 20):
                        with files.reporting_write_failure(files.home(), self._no_room):
                            self._unpacked.write(piece)
                            self._unpacked.flush()

    def read(self, name: str, limit: int = MAX_FILE_BYTES + 1) -> bytes:
        member = self._members[name]
        with self._lock:
            if isinstance(member, tuple):
                self._unpacked.seek(member[0])
                return self._unpacked.read(member[1] if limit < 0 else min(member[1], limit))
            assert self._zip
            if member.flag_bits & 1:
                raise UserError(f"{self.path} has a password. Unpack it, and use the folder.")
            try:
                with self._zip.open(member) as file:
                    return file.read(limit)
            except _ARCHIVE_ERRORS as error:
                raise UnreadableError(f"it cannot be unpacked ({error})") from error


def _discard(scratch: IO[bytes]) -> None:
    with contextlib.suppress(OSError):  # Closing tries again to write what a full disk refused.
        scratch.close()


def _zip_name(info: zipfile.ZipInfo) -> str:
    if not info.flag_bits & 0x800:  # macOS writes UTF-8 names and does not say so.
        with contextlib.suppress(UnicodeError):
            return info.filename.encode("cp437").decode("utf-8")
    return info.filename


def _tidy_names(members: dict) -> dict:
    visible = {}
    for name, member in members.items():
        parts = safe_parts(name.replace("\\", "/"))
        if parts and not name.endswith(("/", "\\")) and not any(map(is_hidden, parts)):
            visible["/".join(parts)] = member
    if all("/" in name for name in visible) and len({name.split("/")[0] for name in visible}) == 1:
        return {name.split("/", 1)[1]: member for name, member in visible.items()}
    return visible
