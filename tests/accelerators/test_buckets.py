"""A model directory in a bucket, for which `ram://` stands in, and on Windows."""

import fcntl
import os
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow as tf

import tpugan
from tpugan import files
from tpugan.run import lock
from tpugan.run.logs import RunLogs, read_metrics


@pytest.fixture
def bucket(monkeypatch):
    monkeypatch.setattr(lock, "HEARTBEAT_SECONDS", 0.2)
    return f"ram://{uuid.uuid4().hex}/run"


def test_rows_are_uploaded_together_and_always_before_a_checkpoint(bucket, monkeypatch):
    uploads, open_file = [], tf.io.gfile.GFile
    monkeypatch.setattr(
        tf.io.gfile, "GFile", lambda path, mode: (uploads.append(mode), open_file(path, mode))[1]
    )
    logs = RunLogs(bucket, 0)
    for step in range(1, 201):
        logs.write("train", step, {"scalar/loss": 1 / step})
    logs.keep_through(200)
    assert uploads.count("a") == 2
    assert [row["step"] for row in read_metrics(bucket)] == [*range(1, 201)]


def test_of_two_trainers_that_start_together_one_gets_the_lock(bucket, monkeypatch):
    together, first_write, write = threading.Barrier(2), threading.local(), files.write_bytes

    def write_at_the_same_moment(path, content):
        if threading.current_thread().name.startswith("trainer") and not vars(first_write):
            first_write.done = True
            together.wait(30)
        write(path, content)

    def train(_):
        try:
            with lock.training_lock(bucket):
                together.wait(30)
                return "trained"
        except tpugan.UserError:
            together.wait(30)
            return "refused"

    monkeypatch.setattr(files, "write_bytes", write_at_the_same_moment)
    with ThreadPoolExecutor(2, "trainer") as pool:
        assert sorted(pool.map(train, range(2))) == ["refused", "trained"]
    assert not lock.is_training(bucket)


def test_a_trainer_whose_lock_was_taken_over_writes_no_more(bucket):
    with lock.training_lock(bucket):
        logs = RunLogs(bucket, 0)
        files.write_bytes(f"{bucket}/.training.lock", b"another trainer")
        with pytest.raises(tpugan.RunError, match="Another trainer took over"):
            logs.write("train", 1, {"scalar/loss": 1.0})
    assert read_metrics(bucket) == []


def test_a_file_is_synced_through_a_descriptor_that_can_write(tmp_path, monkeypatch):
    """Windows refuses any other."""
    modes = []
    monkeypatch.setattr(
        os, "fsync", lambda file: modes.append(fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE)
    )
    files.write_bytes(str(tmp_path / "file"), b"content")
    assert modes == [os.O_RDWR]
