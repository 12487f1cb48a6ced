"""`metrics.jsonl`, TensorBoard's `train` and `validation` runs, and the sample sheets."""

import contextlib
import json
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tpugan import files, tf_private
from tpugan.data import pictures
from tpugan.steps.logs import SCALAR, write_summaries

METRICS_FILE = "metrics.jsonl"
SAMPLES_FOLDER = "samples"
_SPLITS = ("train", "validation")


def read_metrics(folder: str) -> list[dict[str, Any]]:
    """The lines of `metrics.jsonl`, skipping any that was cut short."""
    path = os.path.join(folder, METRICS_FILE)
    lines = files.read_bytes(path).splitlines() if tf.io.gfile.exists(path) else []
    records = []
    for line in lines:
        with contextlib.suppress(ValueError):
            records.append(json.loads(line))
    return [record for record in records if isinstance(record, dict) and "step" in record]


def finite_or_none(metrics: Mapping[str, float]) -> dict[str, float | None]:
    """JSON has no NaN or infinity."""
    return {name: value if math.isfinite(value) else None for name, value in metrics.items()}


def sheet_paths(folder: str) -> dict[int, str]:
    """Each sample sheet by its step, oldest first."""
    samples = os.path.join(folder, SAMPLES_FOLDER)
    steps = {name: name.removeprefix("step-").removesuffix(".png") for name in files.names_in(samples)}
    return {int(step): os.path.join(samples, name) for name, step in steps.items() if step.isdigit()}


class RunLogs:
    """Appends from `step` on. What an interrupted run logged past its last checkpoint is dropped."""

    def __init__(self, folder: str, step: int) -> None:
        self._folder = folder
        self._path = os.path.join(folder, METRICS_FILE)
        kept = [record for record in read_metrics(folder) if record["step"] <= step]
        files.write_bytes(self._path, "".join(json.dumps(record) + "\n" for record in kept).encode())
        for sheet_step, path in sheet_paths(folder).items():
            if sheet_step > step:
                files.remove(path)
        restart = tf.compat.v1.Event(step=step + 1, session_log=tf.compat.v1.SessionLog(status="START"))
        with files.reporting_write_failure(folder):
            self._writers = {
                split: tf.summary.create_file_writer(os.path.join(folder, split)) for split in _SPLITS
            }
            for writer in self._writers.values():
                # TensorBoard forgets the events from this step on.
                tf_private.write_event(writer, restart)

    def write(self, split: str, step: int, logs: Mapping[str, Any]) -> None:
        """`logs` are named as the train step names them."""
        scalars = {name.removeprefix(SCALAR): float(x) for name, x in logs.items() if name.startswith(SCALAR)}
        line = json.dumps({**finite_or_none(scalars), "step": step, "split": split}, sort_keys=True)
        with files.reporting_write_failure(self._path):
            with tf.io.gfile.GFile(self._path, "a") as file:
                file.write(line + "\n")
            with self._writers[split].as_default():
                write_summaries(logs, step)
            self._writers[split].flush()

    def write_sheet(self, step: int, sheet: np.ndarray) -> None:
        path = os.path.join(self._folder, SAMPLES_FOLDER, f"step-{step:08d}.png")
        files.write_bytes(path, pictures.encode_png(sheet))
        with files.reporting_write_failure(self._folder), self._writers["validation"].as_default():
            tf.summary.image("samples", sheet[np.newaxis], step)

    def close(self) -> None:
        with files.reporting_write_failure(self._folder):
            for writer in self._writers.values():
                writer.close()
