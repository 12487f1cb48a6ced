"""Downloads data sets and models, with a progress bar."""

import hashlib
import http.client
import os
import urllib.request

import tensorflow as tf

from tpugan import files
from tpugan.console import progress_bar
from tpugan.errors import UserError

_TIMEOUT_SECONDS = 30
_MAX_BYTES = 1 << 30


def download(url: str, name: str, advice: str) -> bytes:
    """The content at `url`. `name` labels the progress bar, and `advice` ends the message of a failure."""
    content = bytearray()
    try:
        with (
            urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response,
            progress_bar(name, getattr(response, "length", None), "B", unit_scale=True) as bar,
        ):
            while len(content) <= _MAX_BYTES and (chunk := response.read(1 << 18)):
                content += chunk
                bar.update(len(chunk))
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise UserError(f"Could not download {url} ({error}). {advice}") from error
    return bytes(content)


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
