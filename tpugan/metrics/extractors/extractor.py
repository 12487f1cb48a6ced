"""`Extractor`: a feature extractor's identity, and how to call it."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tpugan.errors import UserError

INCEPTION = "inception"


@dataclasses.dataclass(frozen=True)
class Extractor:
    """A feature extractor. Its `name`, `weights` and `resize` go into each record and cache key.

    weights: a hash, or any text that changes when they do.
    resize: the method of resizing, in words.
    function: from up to `batch_size` uint8 images [N, H, W, C] to {"features": ...}, with "logits" if `has_logits`.
    """

    name: str
    weights: str
    resize: str
    function: Callable[[np.ndarray], Mapping[str, Any]]
    has_logits: bool = False
    batch_size: int = 32

    @property
    def identity(self) -> dict[str, str]:
        return {"extractor": self.name, "weights": self.weights, "resize": self.resize}

    @property
    def distance_name(self) -> str:
        """The name of its Fréchet distance: only Inception's is the FID."""
        return "fid" if self.name == INCEPTION else "frechet_distance"

    def __call__(self, images: np.ndarray) -> dict[str, np.ndarray]:
        """The outputs, each a float32 array with one row an image."""
        starts = range(0, len(images), self.batch_size)
        outputs = [self._run(images[start : start + self.batch_size]) for start in starts]
        return {name: np.concatenate([output[name] for output in outputs]) for name in outputs[0]}

    def _run(self, images: np.ndarray) -> dict[str, np.ndarray]:
        try:
            outputs = self.function(images)
        except tf.errors.InvalidArgumentError as error:
            raise UserError(
                f"The extractor {self.name!r} failed on images of shape {images.shape[1:]}. "
                f"Give it images like those that it was made for. TensorFlow said: {error.message}"
            ) from error
        rows = {}
        for name in ("features", "logits") if self.has_logits else ("features",):
            if not isinstance(outputs, Mapping) or name not in outputs:
                raise UserError(f"The extractor {self.name!r} must return a dict that holds {name!r}.")
            values = np.asarray(outputs[name], np.float32)
            if values.shape[:1] != images.shape[:1] or not np.isfinite(values).all():
                raise UserError(
                    f"The extractor {self.name!r} must give one row of finite {name} for each image, "
                    "and did not. Choose another extractor."
                )
            rows[name] = values.reshape(len(images), -1)
        return rows


def hash_files(paths: Iterable[str]) -> str:
    """The SHA-256 of the files' contents, one after another."""
    digest = hashlib.sha256()
    for path in paths:
        with tf.io.gfile.GFile(path, "rb") as file:
            while block := file.read(1 << 22):
                digest.update(block)
    return digest.hexdigest()
