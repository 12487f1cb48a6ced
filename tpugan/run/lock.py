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
# This process's claim on each folder in a bucket that it holds.
_leases: dict[str, bytes] = {}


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
        return _any_beats(_claims(folder))
    if not os.path.exists(path) or not os.access(path, os.W_OK):
        return False
    with _file_lock(path, timeout=0) as acquired:
        return not acquired


def require_held(folder: str) -> None:
    """Comes before a write. In a bucket, a trainer that stalls is taken for dead, and another may start."""
    if folder in _leases and _content(os.path.join(folder, _NAME)) != _leases[folder]:
        raise RunError(f"Another trainer took over {folder} while this one was stalled, so this one stops.")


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
    """A bucket has no locks. Each trainer keeps rewriting a claim of its own, and only then looks for others.

    So of two that start together, at least one sees the other. The file at `path` names the winner's claim.
    """
    folder, claim = os.path.dirname(path), f"{path}-{time.time_ns()}-{uuid.uuid4().hex}"
    with _beating(claim):
        rivals = [other for other in _claims(folder) if other != claim]
        if _any_beats(rivals, claim):
            yield False
            return
        for dead in rivals:
            files.remove(dead)
        token = os.path.basename(claim).encode()
        files.write_bytes(path, token)
        _leases[folder] = token
        try:
            yield True
        finally:
            _leases.pop(folder, None)
            if _content(path) == token:
                files.remove(path)


@contextlib.contextmanager
def _beating(path: str) -> Iterator[None]:
    finished = threading.Event()

    def beat() -> None:
        while not finished.wait(HEARTBEAT_SECONDS):
            with contextlib.suppress(RunError):
                files.write_bytes(path, uuid.uuid4().bytes)

    files.write_bytes(path, uuid.uuid4().bytes)
    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
        files.remove(path)


def _claims(folder: str) -> list[str]:
    return [os.path.join(folder, name) for name in files.names_in(folder) if name.startswith(f"{_NAME}-")]


def _any_beats(claims: list[str], own: str | None = None) -> bool:
    """Watches for three heartbeats at most. A claim younger than `own` gets all of them to withdraw in."""
    first = {claim: _content(claim) for claim in claims}
    for _ in range(16):
        present = {claim: content for claim in claims if (content := _content(claim)) is not None}
        beating = [claim for claim in present if present[claim] != first[claim]]
        if not present or any(own is None or claim < own for claim in beating):
            break
        time.sleep(HEARTBEAT_SECONDS / 5)
    return bool(beating)


def _content(path: str) -> bytes | None:
    try:
        return files.read_bytes(path)
    except tf.errors.NotFoundError:
        return None
