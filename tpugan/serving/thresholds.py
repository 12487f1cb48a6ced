"""A detector's threshold: the score that few good examples exceed. It belongs to one checkpoint."""

import contextlib
import os
from collections.abc import Callable

import numpy as np
from typing_extensions import TypedDict

from tpugan import files
from tpugan.data import Field
from tpugan.data.tables import columns
from tpugan.errors import UserError
from tpugan.metrics import detection
from tpugan.run.bundles import THRESHOLD_FILE
from tpugan.run.scores import ScoreBook
from tpugan.run.trained import TrainedRun
from tpugan.serving.arguments import served
from tpugan.shapes import Int64, has_shape

NO_THRESHOLD = (
    "There is no `is_anomaly`, as this checkpoint's threshold needs examples that training held out."
)
_READ_ROWS = 64


class Threshold(TypedDict):
    """checkpoint: the hash of the one that it is for. examples: how many held-out ones chose it."""

    checkpoint: str | None
    threshold: float
    examples: Int64


def stored_threshold(run: TrainedRun, step: int) -> Threshold | None:
    if not files.is_file(path := os.path.join(run.folder, THRESHOLD_FILE)):
        return None
    if not has_shape(stored := files.read_json(path), Threshold):
        raise UserError(f"{path} is not what tpugan wrote. Move it, and it is computed again.")
    return stored if stored["checkpoint"] == ScoreBook(run.folder).checkpoint_hash(step) else None


def measured_threshold(
    run: TrainedRun, step: int, score: Callable[[np.ndarray], np.ndarray]
) -> Threshold | None:
    """From the held-out examples of the classes that were trained on. None if there are none, or they are gone."""
    prepared, scores = None, []
    with contextlib.suppress(UserError):
        prepared = run.own_data()
    if not (prepared and "validation" in prepared.counts):
        return None
    field = prepared.spec.field("image")
    learnt = np.unique(prepared.labels_of("train")) if prepared.spec.class_count else None
    for batch in prepared.read("validation", _READ_ROWS):
        good = batch["image"] if learnt is None else batch["image"][np.isin(batch["label"], learnt)]
        scores += [*score(served(field, good))]
    if not (scores and np.isfinite(scores).all()):
        return None
    checkpoint = ScoreBook(run.folder).checkpoint_hash(step)
    return Threshold(
        checkpoint=checkpoint, threshold=detection.threshold(np.array(scores)), examples=len(scores)
    )


def store_threshold(folder: str, step: int, threshold: Threshold) -> None:
    stored = {**threshold, "checkpoint": ScoreBook(folder).checkpoint_hash(step)}
    files.write_json(os.path.join(folder, THRESHOLD_FILE), stored)


def columns_off(
    field: Field, errors: np.ndarray, is_anomaly: np.ndarray, threshold: float
) -> list[list[str]]:
    """For each row, the fewest columns without whose `errors` its score would pass, the worst first."""
    learnt = field.typed_columns
    shares = np.stack([x.sum(1) for x in columns.slots_of(learnt, errors)], 1) / errors.shape[1]
    order = np.argsort(-shares, 1, kind="stable")
    # What is left of the score before each column is taken out.
    left = np.cumsum(np.take_along_axis(shares, order, 1)[:, ::-1], 1)[:, ::-1]
    counts = np.maximum((left > threshold).sum(1), 1) * is_anomaly
    return [[learnt[x].name for x in row[:count]] for row, count in zip(order, counts, strict=True)]
