"""One trainer to a model directory. A trainer that was killed leaves nothing that blocks the next."""

import contextlib
import os
import threading
import time
import uuid
from collections.abc import Iterator

import filelock
import tensorflow as tf

from tpugan import files
from tpugan.errors import RunError, UserError

_NAME = ".training.lock"
HEARTBEAT_SECONDS = 5.0


@contextlib.contextmanager
def training_lock(folder: str) -> Iterator[None]:
    with files.reporting_write_failure(folder):
        tf.io.gfile.makedirs(folder)
    path = os.path.join(folder, _NAME)
    with (_file_lock if files.is_local(folder) else _lease)(path) as acquired:
        if not acquired:
            raise UserError(f"Another trainer is using {folder}. Stop it, or choose another --model_dir.")
        yield


def is_training(folder: str) -> bool:
    """Whether a live trainer holds the folder. In a bucket, finding out takes a few heartbeats."""
    path = os.path.join(folder, _NAME)
    if not files.is_local(folder):
        return _has_heartbeat(path)
    if not os.path.exists(path) or not os.access(path, os.W_OK):
        return False
    with _file_lock(path, timeout=0) as acquired:
        return not acquired


@contextlib.contextmanager
def _file_lock(path: str, timeout: float = 0.5) -> Iterator[bool]:
    """The kernel releases it when its process dies. The timeout is longer than `is_training` holds it."""
    lock = filelock.FileLock(path)
    with files.reporting_write_failure(path), contextlib.suppress(filelock.Timeout):
        lock.acquire(timeout=timeout)
    try:
        yield lock.is_locked
    finally:
        lock.release()


@contextlib.contextmanager
def _lease(path: str) -> Iterator[bool]:
    """A bucket has no locks, so the holder keeps rewriting a file, and others watch whether it changes."""
    if _has_heartbeat(path):
        yield False
        return
    finished = threading.Event()

    def beat() -> None:
        while not finished.wait(HEARTBEAT_SECONDS):
            with contextlib.suppress(RunError):
                files.write_bytes(path, uuid.uuid4().bytes)

    files.write_bytes(path, uuid.uuid4().bytes)
    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield True
    finally:
        finished.set()
        thread.join()
        files.remove(path)


def _has_heartbeat(path: str) -> bool:
    try:
        first = files.read_bytes(path)
        for _ in range(15):
            time.sleep(HEARTBEAT_SECONDS / 5)
            if files.read_bytes(path) != first:
                return True
    except tf.errors.NotFoundError:
        pass
    return False
