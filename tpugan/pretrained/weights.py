"""Finds and reads published weights: through the model hub's client at a pinned revision, or in a local file."""

import contextlib
import hashlib
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import huggingface_hub as hub
import numpy as np
import tensorflow as tf

from tpugan import console, files
from tpugan.errors import UserError, brief
from tpugan.pretrained import pickles

WEIGHTS_FILE = "model.safetensors"

_DTYPES = {
    **{"F32": "<f4", "F64": "<f8", "F16": "<f2", "BF16": tf.bfloat16.as_numpy_dtype},
    **{"I64": "<i8", "I32": "<i4", "I16": "<i2", "I8": "i1", "U8": "u1", "BOOL": "?"},
}

Arrays = dict[str, np.ndarray]


class Unread(NamedTuple):
    """In place of a tensor whose type NumPy lacks, such as float8. It matters only if it is needed."""

    dtype: str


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
    "vgg16": Release(
        "timm/vgg16.tv_in1k",
        "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
        "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8",
    ),
}


def download(repository: str, name: str, advice: str) -> str:
    """The path of a repository's file in the hub's cache. Once a pinned one is there, it needs no network."""
    revision = next((x.revision for x in RELEASES.values() if x.repository == repository), None)
    is_cached = isinstance(hub.try_to_load_from_cache(repository, name, revision=revision), str)
    if not (is_cached or hub.constants.HF_HUB_OFFLINE):
        console.say(f"Downloading {name} of {repository}, once.")
    if path := download_if_present(repository, name, advice, revision):
        return path
    raise UserError(f"Hugging Face has no {name} in {repository}. {advice}")


def download_if_present(repository: str, name: str, advice: str, revision: str | None) -> str | None:
    """None if the repository has no such file."""
    try:
        return hub.hf_hub_download(repository, name, revision=revision)
    except Exception as error:  # The hub's errors share no base across its versions.
        is_unreachable = isinstance(error, hub.errors.LocalEntryNotFoundError)
        is_known_absent = hub.try_to_load_from_cache(repository, name, revision=revision) is not None
        if isinstance(error, hub.errors.EntryNotFoundError) and (is_known_absent or not is_unreachable):
            return None
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise UserError(f"Hugging Face did not give {name} of {repository} ({cause}). {advice}") from error


def read_file(path: str) -> tuple[Any, str, dict[str, str]]:
    """What a file of weights holds, its SHA-256, and its metadata.

    For safetensors that is the arrays by name, in their own types. For any other file, see `pickles.loads`.
    """
    content = files.read_bytes(path)
    sha256 = hashlib.sha256(content).hexdigest()
    if content.startswith(b"version https://git-lfs"):
        raise UserError(f"{path} is only Git LFS's pointer to the weights. Run `git lfs pull` in its folder.")
    if content[8:9] != b"{" or any(content[5:8]):  # Safetensors starts with a short header's length.
        return pickles.loads(content, path), sha256, {}
    try:
        arrays, metadata = _safetensors_in(content)
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError) as error:
        raise UserError(f"{path} is damaged, or is no file of weights: {error}.") from error
    return arrays, sha256, metadata


def _safetensors_in(content: bytes) -> tuple[dict[str, np.ndarray | Unread], dict[str, str]]:
    """Views of `content`. The library would copy all of a checkpoint, of which an import may want a twentieth."""
    start = 8 + int.from_bytes(content[:8], "little")
    header, data = json.loads(content[8:start]), memoryview(content)[start:]
    metadata = {name: str(text) for name, text in (header.pop("__metadata__", None) or {}).items()}

    def tensor(entry: dict[str, Any]) -> np.ndarray | Unread:
        if entry["dtype"] not in _DTYPES:
            return Unread(entry["dtype"])
        begin, end = entry["data_offsets"]
        return np.frombuffer(data[begin:end], _DTYPES[entry["dtype"]]).reshape(entry["shape"])

    return {name: tensor(entry) for name, entry in header.items()}, metadata


def require_read(tensor: object, path: str) -> None:
    if isinstance(tensor, Unread):
        raise UserError(
            f"{path} holds tensors of the type {brief(tensor.dtype)}. Use its float16 or float32 form."
        )


def read(path: str) -> tuple[Arrays, str]:
    """The arrays of a safetensors file or a PyTorch state dict as float32, and the file's SHA-256."""
    if not files.is_file(path):
        raise UserError(f"There is no file {path}. Name a {WEIGHTS_FILE} with pretrained weights.")
    stored, sha256, _ = read_file(path)
    for values in stored.values() if isinstance(stored, dict) else ():
        require_read(values, path)
    if not (isinstance(stored, dict) and all(isinstance(x, np.ndarray) for x in stored.values())):
        raise UserError(f"{path} holds more than tensors by name. Save the network's state dict alone.")
    return {name: values.astype(np.float32) for name, values in stored.items()}, sha256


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
