"""Downloads data sets and models, with a progress bar. A broken download goes on from where it broke."""

import contextlib
import hashlib
import http.client
import os
import tempfile
import urllib.error
import urllib.request
from typing import IO

import filelock
import tensorflow as tf

from tpugan import files
from tpugan.console import progress_bar
from tpugan.errors import UserError

_TIMEOUT_SECONDS = 30
_MAX_BYTES = 1 << 30


def download(url: str, name: str, advice: str) -> bytes:
    """The content at `url`. `name` labels the progress bar, and `advice` ends the message of a failure."""
    folder = f"{files.home() if files.is_local(files.home()) else tempfile.gettempdir()}/downloads"
    path = f"{folder}/{hashlib.sha256(url.encode()).hexdigest()[:16]}.part"
    with files.reporting_write_failure(folder):
        os.makedirs(folder, exist_ok=True)
    with filelock.FileLock(f"{path}.lock"), open(path, "a+b", buffering=0) as part:
        while True:
            had = part.tell()
            try:
                _append_the_rest(url, name, part)
                break
            except (OSError, ValueError, http.client.HTTPException) as error:
                if part.tell() <= had:  # Each try must bring more.
                    raise UserError(f"Could not download {url} ({error}). {advice}") from error
        part.seek(0)
        content = part.read()
        part.truncate(0)
    with contextlib.suppress(OSError):
        os.remove(path)
    return content


def _append_the_rest(url: str, name: str, part: IO[bytes]) -> None:
    request = urllib.request.Request(url, headers={"Range": f"bytes={part.tell()}-"} if part.tell() else {})
    try:
        response = urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS)
    except urllib.error.HTTPError as error:
        if error.code != http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE or not part.tell():
            raise
        response = urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS)
    with response, progress_bar(name, getattr(response, "length", None), "B", unit_scale=True) as bar:
        if response.status != http.HTTPStatus.PARTIAL_CONTENT:
            part.seek(part.truncate(0))
        while part.tell() <= _MAX_BYTES and (chunk := response.read1(1 << 18)):
            bar.update(part.write(chunk))
        if part.tell() <= _MAX_BYTES and getattr(response, "length", None):
            raise ConnectionError("the connection broke")


def fetch(url: str, sha256: str, folder: str) -> None:
    """Saves a data set's file in `folder` if its checksum is right. TPUGAN_MIRROR replaces the server."""
    name = url.rsplit("/", 1)[1]
    if mirror := os.environ.get("TPUGAN_MIRROR"):
        url = f"{mirror.rstrip('/')}/{os.path.basename(folder)}/{name}"
    advice = f"Try again, or put the file in {folder} by hand. --data=toy_faces needs no download."
    with files.reporting_write_failure(folder):
        tf.io.gfile.makedirs(folder)  # First, so that it is there for a user who must add the file by hand.
    content = download(url, name, advice)
    if hashlib.sha256(content).hexdigest() != sha256:
        raise UserError(f"{url} arrived with the wrong checksum, so it was not kept. {advice}")
    files.write_bytes(f"{folder}/{name}", content)
