"""Downloads data sets and models, with a progress bar."""

import contextlib
import os
import tempfile
from collections.abc import Iterator

import pooch
import tensorflow as tf

from tpugan import files
from tpugan.console import progress_bar
from tpugan.errors import UserError


@contextlib.contextmanager
def downloaded(url: str, name: str, advice: str, sha256: str | None = None) -> Iterator[str]:
    """A temporary file with the content at `url`. `name` labels the bar, and `advice` ends a failure's message."""
    pooch.get_logger().setLevel("WARNING")
    with tempfile.TemporaryDirectory() as folder:
        try:
            with progress_bar(name, 1, "B", unit_scale=True) as bar:  # pooch sets the real total.
                path = pooch.retrieve(
                    url, sha256, name, folder, downloader=pooch.HTTPDownloader(bar, 1 << 18)
                )
        except (OSError, ValueError) as error:
            raise UserError(f"Could not download {url} ({error}). {advice}") from error
        yield path


def fetch(url: str, sha256: str, folder: str) -> None:
    """Saves a data set's file in `folder` if its checksum is right. TPUGAN_MIRROR replaces the server."""
    name = url.rsplit("/", 1)[1]
    if mirror := os.environ.get("TPUGAN_MIRROR"):
        url = f"{mirror.rstrip('/')}/{os.path.basename(folder)}/{name}"
    advice = f"Try again, or put the file in {folder} by hand. --data=toy_faces needs no download."
    with files.reporting_write_failure(folder):
        tf.io.gfile.makedirs(folder)  # First, so that it is there for a user who must add the file by hand.
    with downloaded(url, name, advice, sha256) as path:
        files.write_bytes(f"{folder}/{name}", files.read_bytes(path))
