"""Finds and reads published weights: through the model hub's client at a pinned revision, or in a local file."""

import contextlib
import hashlib
from collections.abc import Iterator
from typing import NamedTuple

import huggingface_hub as hub
import numpy as np
import safetensors.numpy
import tensorflow as tf

from tpugan import console, files
from tpugan.errors import UserError

WEIGHTS_FILE = "model.safetensors"

Arrays = dict[str, np.ndarray]


class Release(NamedTuple):
    """A repository on Hugging Face, a commit in it, and the SHA-256 of that commit's weights."""

    repository: str
    revision: str
    sha256: str


RELEASES = {
    "resnet18": Release(
        "timm/resnet18.a1_in1k",
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
    "resnet50": Release(
        "timm/resnet50.a1_in1k",
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    ),
    "dinov2": Release(
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    ),
    "dinov2_base": Release(
        "facebook/dinov2-base",
        "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
    ),
    "dinov2_large": Release(
        "facebook/dinov2-large",
        "47b73eefe95e8d44ec3623f8890bd894b6ea2d6c",
        "399fba97a95f22c36834418bc69373364a99af3a1153da1c0fb31db567c92e23",
    ),
}


def download(repository: str, name: str, advice: str) -> str:
    """The path of a repository's file in the hub's cache. Once a pinned one is there, it needs no network."""
    revision = next((x.revision for x in RELEASES.values() if x.repository == repository), None)
    try:
        is_cached = isinstance(hub.try_to_load_from_cache(repository, name, revision=revision), str)
        if not (is_cached or hub.constants.HF_HUB_OFFLINE):
            console.say(f"Downloading {name} of {repository}, once.")
        return hub.hf_hub_download(repository, name, revision=revision)
    except Exception as error:  # The hub's errors share no base across its versions.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise UserError(f"Hugging Face did not give {name} of {repository} ({cause}). {advice}") from error


def read(path: str) -> tuple[Arrays, str]:
    """A safetensors file's arrays as float32, and its SHA-256."""
    if not files.is_file(path):
        raise UserError(f"There is no file {path}. Name a {WEIGHTS_FILE} with pretrained weights.")
    content = files.read_bytes(path)
    try:
        stored = safetensors.numpy.load(content)
    except (safetensors.SafetensorError, KeyError) as error:
        raise UserError(f"Could not load {path} as safetensors of ordinary floats: {error}.") from error
    arrays = {name: values.astype(np.float32, copy=False) for name, values in stored.items()}
    return arrays, hashlib.sha256(content).hexdigest()


@contextlib.contextmanager
def loading(source: str, kind: str) -> Iterator[None]:
    """Turns the failure of a network on another's weights into a message."""
    try:
        yield
    except UserError:
        raise
    except (KeyError, TypeError, ValueError, tf.errors.InvalidArgumentError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise UserError(
            f"Could not load {source} as {kind}: {cause}. Use a whole model like {RELEASES[kind].repository}."
        ) from error


class Constants:
    """Arrays as tensors that every function of a graph shares. They are no variables, so no checkpoint holds them."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays
        self._tensors: dict[str, tf.Tensor] = {}

    def __call__(self, name: str, dtype: tf.DType) -> tf.Tensor:
        if name not in self._tensors:
            with tf.init_scope():
                self._tensors[name] = tf.constant(self.arrays[name])
        return tf.cast(self._tensors[name], dtype)
