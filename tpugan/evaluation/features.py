"""`--features`: an extractor by name, or the classifier or encoder of a tpugan run."""

import os
import re

import numpy as np

from tpugan import files
from tpugan.data.levels import rescaled
from tpugan.data.spec import is_picture_shape
from tpugan.errors import UserError
from tpugan.metrics.extractors import NAMES, Extractor, open_extractor
from tpugan.metrics.pixels import resized, with_channels
from tpugan.run.bundles import run_folder
from tpugan.run.record import RECORD_FILE
from tpugan.run.scores import ScoreBook, digest
from tpugan.run.trained import TrainedRun
from tpugan.serving.loading import TrainedModel

_NOT_A_RUN = re.compile(f"({'|'.join(NAMES)}|https?)(:.*)?", re.IGNORECASE)
_MAX_FEATURES = 2048


def open_features(name: str | os.PathLike[str], trust_code: bool) -> Extractor:
    name = os.fspath(name)
    if not _NOT_A_RUN.fullmatch(name) and files.is_file(f"{run_folder(name)}/{RECORD_FILE}"):
        return _run_extractor(TrainedRun(name, trust_code))
    return open_extractor(name)


def _run_extractor(run: TrainedRun) -> Extractor:
    shape, capabilities = run.setup.data.image_shape, run.setup.capabilities
    which = f"The {type(run.setup.model).__name__} in {run.folder}"
    fix = "For --features, name the run of a classifier or an autoencoder."
    if capabilities.inputs != ("image",) or not is_picture_shape(shape):
        raise UserError(f"{which} does not take pictures alone, so it cannot describe them. {fix}")
    model, served_range = TrainedModel(run), run.setup.data.field("image").served_range
    # This also traces the networks, which must be done before an Estimator builds a graph.
    probe = model.predict(image=np.zeros((1, *shape), np.float32))
    output = model.capabilities.features
    if output is None:
        raise UserError(
            f"{which} predicts {', '.join(probe)}, and its capabilities name no `features`. {fix}"
        )

    def describe(images: np.ndarray) -> dict[str, np.ndarray]:
        inputs = resized(with_channels(images, shape[2]), shape[0], shape[1]).numpy()
        predicted = model.predict(image=rescaled(np.clip(inputs / 255, 0, 1), (0, 1), served_range))
        return {**predicted, "features": _pooled_if_large(predicted[output])}

    return Extractor(
        f"run:{run.record.name}",
        digest(ScoreBook(run.folder).checkpoint_hash(model.step), run.record.scored_model),
        f"antialiased bilinear to {shape[0]}x{shape[1]}",
        describe,
        has_logits="logits" in probe,
        batch_size=256,
    )


def _pooled_if_large(features: np.ndarray) -> np.ndarray:
    """A large map is averaged over its positions: the covariance of all its values would not fit in memory."""
    if features.ndim > 2 and features[0].size > _MAX_FEATURES:
        return features.mean(axis=tuple(range(1, features.ndim - 1)))
    return features
