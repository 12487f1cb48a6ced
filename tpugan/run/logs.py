"""`metrics.jsonl`, TensorBoard's `train` and `validation` runs, and the sample sheets."""

import contextlib
import json
import math
import os
import re
import time
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tpugan import files, tf_private
from tpugan.data import pictures
from tpugan.errors import UserError
from tpugan.run.lock import require_held
from tpugan.shapes import Int64, has_shape
from tpugan.steps.logs import SCALAR, write_summaries

METRICS_FILE = "metrics.jsonl"
SAMPLES_FOLDER = "samples"
PREVIEW_FILE = f"{SAMPLES_FOLDER}/preview.png"
_SPLITS = ("train", "validation")
# A bucket cannot append, so each flush uploads whole files. The pause after one is at least this long,
# and at least this multiple of the time that it took.
_BUCKET_SECONDS, _BUCKET_PAUSE = 60.0, 100
_NEVER = 2**31 - 1


def read_metrics(folder: str) -> list[dict[str, Any]]:
    """The rows of `metrics.jsonl`, skipping any line that was cut short."""
    path = os.path.join(folder, METRICS_FILE)
    rows = []
    for number, line in enumerate(files.read_bytes(path).splitlines() if files.is_file(path) else [], 1):
        try:
            row = json.loads(line)
        except (ValueError, RecursionError):
            continue
        if not _is_row(row):
            raise UserError(f"Line {number} of {path} is not a row that tpugan wrote. Delete that line.")
        rows.append(row)
    return rows


def _is_row(row: Any) -> bool:
    if not (
        isinstance(row, dict) and has_shape(row.get("step"), Int64) and isinstance(row.get("split"), str)
    ):
        return False
    return row["step"] >= 0 and all(has_shape(x, float | None) for name, x in row.items() if name != "split")


def last_validation(folder: str) -> dict[str, float]:
    """The metrics of the newest validation, if there has been one."""
    rows = [row for row in read_metrics(folder) if row["split"] == "validation"]
    last = rows[-1] if rows else {}
    return {name: math.nan if x is None else x for name, x in last.items() if name not in ("step", "split")}


def scalars_of(logs: Mapping[str, Any]) -> dict[str, float]:
    return {name.removeprefix(SCALAR): float(x) for name, x in logs.items() if name.startswith(SCALAR)}


def finite_or_none(metrics: Mapping[str, float]) -> dict[str, float | None]:
    """JSON has no NaN or infinity."""
    return {name: value if math.isfinite(value) else None for name, value in metrics.items()}


def sheet_paths(folder: str) -> dict[int, str]:
    """Each sample sheet by its step, oldest first."""
    samples = os.path.join(folder, SAMPLES_FOLDER)
    matches = filter(None, (re.fullmatch(r"step-(\d+)\.png", name) for name in files.names_in(samples)))
    return {int(match[1]): os.path.join(samples, match[0]) for match in matches}


def forget_after(folder: str, step: int, provisional: Collection[str] = ()) -> None:
    """Drops what an interrupted run logged past its checkpoint of `step`, and the `provisional` splits at it."""

    def is_kept(at: int, split: str) -> bool:
        return at < step or (at == step and split not in provisional)

    kept = [row for row in read_metrics(folder) if is_kept(row["step"], row["split"])]
    files.write_bytes(
        os.path.join(folder, METRICS_FILE), "".join(json.dumps(x) + "\n" for x in kept).encode()
    )
    files.remove_partials(os.path.join(folder, SAMPLES_FOLDER))
    files.remove(os.path.join(folder, PREVIEW_FILE))
    for sheet_step, path in sheet_paths(folder).items():
        if not is_kept(sheet_step, "validation"):
            files.remove(path)


class RunLogs:
    """Appends from `step` on."""

    def __init__(self, folder: str, step: int) -> None:
        self._folder = folder
        self._path = os.path.join(folder, METRICS_FILE)
        self._rows: list[str] = []
        self._saved_step = step
        self._flush_at = -math.inf
        restart = tf.compat.v1.Event(step=step + 1, session_log=tf.compat.v1.SessionLog(status="START"))
        with self._writing(folder):
            self._writers = {
                split: tf.summary.create_file_writer(
                    os.path.join(folder, split), max_queue=_NEVER, flush_millis=_NEVER
                )
                for split in _SPLITS
            }
            for writer in self._writers.values():
                # TensorBoard forgets the events from this step on.
                tf_private.write_event(writer, restart)

    def write(self, split: str, step: int, logs: Mapping[str, Any]) -> None:
        """`logs` are named as the train step names them."""
        line = json.dumps({**finite_or_none(scalars_of(logs)), "step": step, "split": split}, sort_keys=True)
        self._rows.append(line + "\n")
        with self._writing(self._path), self._writers[split].as_default():
            write_summaries(logs, step)
        if step <= self._saved_step or time.monotonic() >= self._flush_at:
            self.flush()

    def write_sheet(self, step: int, sheet: np.ndarray) -> None:
        path = os.path.join(self._folder, SAMPLES_FOLDER, f"step-{step:08d}.png")
        files.write_bytes(path, pictures.encode_png(sheet))
        with self._writing(self._folder), self._writers["validation"].as_default():
            tf.summary.image("samples", sheet[np.newaxis], step)

    def keep_through(self, step: int) -> None:
        """Comes before a checkpoint. A resumed run will not log these steps again, so their rows cannot wait."""
        self._saved_step = step
        self.flush()

    def flush(self) -> None:
        start = time.monotonic()
        require_held(self._folder)
        with self._writing(self._path):
            if self._rows:
                with tf.io.gfile.GFile(self._path, "a") as file:
                    file.write("".join(self._rows))
                self._rows.clear()
            for writer in self._writers.values():
                writer.flush()
        if not files.is_local(self._folder):
            now = time.monotonic()
            self._flush_at = now + max(_BUCKET_SECONDS, _BUCKET_PAUSE * (now - start))

    def close(self) -> None:
        self.flush()
        with self._writing(self._folder):
            for writer in self._writers.values():
                writer.close()

    @contextlib.contextmanager
    def _writing(self, path: str) -> Iterator[None]:
        with files.reporting_write_failure(path), files.on_this_host():
            yield
