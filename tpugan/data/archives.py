"""Zip and tar files as trees. Nothing is extracted under a member's name."""

import contextlib
import lzma
import re
import tarfile
import threading
import weakref
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from typing import IO, TypeVar

from tpugan import files
from tpugan.data import trees
from tpugan.data.trees import MAX_FILE_BYTES, Tree, UnreadableError
from tpugan.errors import RunError, UserError

_ERRORS = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError),
    *(EOFError, OSError, RuntimeError, UnicodeError),
)

Member = TypeVar("Member")


def is_archive(head: bytes) -> bool:
    """Whether a file's first 512 bytes are those of a zip, or of a tar that may be compressed."""
    return (
        head.startswith((b"PK\3\4", b"PK\5\6", b"\x1f\x8b", b"BZh", b"\xfd7zXZ")) or head[257:262] == b"ustar"
    )


def open_archive(path: str) -> Tree:
    """Its files, without any single top folder."""
    with _reading(path), trees.open_file(path) as file:
        head = file.read(1024)
    if trees.is_web_page(head):
        raise UserError(
            f"{path} is a web page, not an archive: the download gave an error or a quota notice. "
            "Fetch it again in a browser."
        )
    return _Zip(path) if head.startswith(b"PK") else Tars(path, {path: ("", "")})


@contextlib.contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except RunError:
        raise
    except _ERRORS as error:
        raise UserError(
            f"{path} cannot be read as an archive ({error}). If its download was cut short, fetch it again."
        ) from error


class _Zip(Tree):
    def __init__(self, path: str) -> None:
        with _reading(path):
            file = trees.open_file(path)
            weakref.finalize(self, file.close)  # It stays open while an example can still be read.
            self._zip = zipfile.ZipFile(file)
        self._lock = threading.Lock()
        names = {info: _stated_name(info) for info in self._zip.infolist()}
        self._members = _tidy_names({name or info.filename: info for info, name in names.items()})
        super().__init__(path, sorted(self._members))
        unsure = [info.filename for info, name in names.items() if name is None]
        fix = "Unpack it with its code page, or zip it again with UTF-8 names."
        # In East Asian code pages, a character's second byte can be that of a backslash.
        if doubtful := next((name for name in unsure if re.search(r"[^\0-\x7f]\\", name)), None):
            raise UserError(
                f"{path} states no encoding for its names, and the backslash in {doubtful} may be part of a "
                f"character or end a folder. {fix}"
            )
        if unsure:
            self.notes.append(f"The zip states no encoding, so names such as {unsure[0]} may be wrong. {fix}")

    def read(self, name: str, limit: int = MAX_FILE_BYTES + 1) -> bytes:
        if self._members[name].flag_bits & 1:
            raise UserError(f"{self.path} has a password. Unpack it, and use the folder.")
        try:
            with self._lock, self._zip.open(self._members[name]) as file:
                return file.read(limit)
        except _ERRORS as error:
            raise UnreadableError(f"it cannot be unpacked ({error})") from error


def _stated_name(info: zipfile.ZipInfo) -> str | None:
    """None if it is in some code page."""
    with contextlib.suppress(UnicodeError):  # macOS writes UTF-8 names and does not say so.
        return info.filename if info.flag_bits & 0x800 else info.filename.encode("cp437").decode("utf-8")
    return None


class Tars(Tree):
    """A compressed tar cannot seek, so the members are copied end to end to one scratch file.

    prefixes: for each tar's path, what to put before its members' folders, and before their file names.
    """

    def __init__(self, path: str, prefixes: Mapping[str, tuple[str, str]]) -> None:
        self._lock = threading.Lock()
        self._no_room = f"{path} is unpacked there. Free some space, or set TPUGAN_HOME to a larger disk."
        with files.reporting_write_failure(files.home(), self._no_room):
            self._unpacked = trees.scratch_file()
        weakref.finalize(self, _discard, self._unpacked)
        self._members: dict[str, tuple[int, int]] = {}
        for tar, (outer, mark) in prefixes.items():
            with _reading(tar), trees.open_file(tar) as file:
                for name, member in _tidy_names(self._unpack(file), drops_top=tar == path).items():
                    folder, slash, file_name = name.rpartition("/")
                    self._members[outer + folder + slash + mark + file_name] = member
        super().__init__(path, sorted(self._members))

    def _unpack(self, file: IO[bytes]) -> dict[str, tuple[int, int]]:
        """Each member's offset and size."""
        members: dict[str, tuple[int, int]] = {}
        with tarfile.open(fileobj=file, mode="r:*") as tar:
            for member in tar:
                if member.islnk() and member.linkname in members:
                    members[member.name] = members[member.linkname]
                elif member.issparse() and member.size > MAX_FILE_BYTES:
                    raise tarfile.TarError(f"{member.name} is a sparse file of {member.size:,} bytes")
                elif member.isfile() and (content := tar.extractfile(member)):
                    members[member.name] = (self._unpacked.tell(), member.size)
                    while piece := content.read(1 << 20):
                        with files.reporting_write_failure(files.home(), self._no_room):
                            self._unpacked.write(piece)
                            self._unpacked.flush()
        return members

    def read(self, name: str, limit: int = MAX_FILE_BYTES + 1) -> bytes:
        offset, size = self._members[name]
        with self._lock:
            self._unpacked.seek(offset)
            return self._unpacked.read(size if limit < 0 else min(size, limit))


def _discard(scratch: IO[bytes]) -> None:
    with contextlib.suppress(OSError):  # Closing tries again to write what a full disk refused.
        scratch.close()


def _tidy_names(members: Mapping[str, Member], drops_top: bool = True) -> dict[str, Member]:
    visible = {}
    for name, member in members.items():
        parts = trees.safe_parts(name.replace("\\", "/"))
        if parts and not name.endswith(("/", "\\")) and not any(map(trees.is_hidden, parts)):
            visible["/".join(parts)] = member
    if drops_top and all("/" in name for name in visible) and len({x.split("/")[0] for x in visible}) == 1:
        return {name.split("/", 1)[1]: member for name, member in visible.items()}
    return visible
