"""PyTorch's files and NVIDIA's pickles as plain data. Nothing that a file names is imported or called.

Each name on a short list stands for a function of this module, and any other name is refused.
"""

import io
import math
import pickle
import re
import zipfile
from collections.abc import Callable, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import tensorflow as tf

from tpugan.errors import UserError, brief

_STORAGES = {
    **{"Float": "<f4", "Double": "<f8", "Half": "<f2", "BFloat16": tf.bfloat16.as_numpy_dtype},
    **{"Long": "<i8", "Int": "<i4", "Short": "<i2", "Char": "i1", "Byte": "u1", "Bool": "?"},
}
# Classes whose instances are kept as `Stored`. Lightning's checkpoints hold their config and their callbacks.
_KEPT = re.compile(
    r"torch\.nn\.modules\.\w+\.\w+|dnnlib\.tflib\.network\.Network|argparse\.Namespace"
    r"|omegaconf\.\w+\.\w+|pytorch_lightning\.callbacks\.\w+\.\w+"
)
_TORCH_MAGIC = 0x1950A86A20F9469CFC6C


class Stored:
    """What a file holds of an object: the name of its class, and its attributes."""

    kind = ""
    state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Dictionary(dict[Any, Any]):
    """Unlike a `dict`, it takes attributes, which PyTorch sets on a state dict."""


class _DType:
    def __init__(self, code: str, *_: Any) -> None:
        self.numpy = np.dtype(code)
        if self.numpy.kind not in "biuf":  # An array of objects can hold another pickle.
            raise ValueError(f"it holds an array of {self.numpy}, and not of numbers")

    def __setstate__(self, state: Sequence[Any]) -> None:
        self.numpy = self.numpy.newbyteorder(state[1])


class _Array(np.ndarray):
    def __setstate__(self, state: Any) -> None:
        version, shape, dtype, is_fortran, content = state
        super().__setstate__((version, shape, dtype.numpy, is_fortran, content))


class _Storage(NamedTuple):
    dtype: np.dtype
    content: bytearray


def loads(content: bytes, path: str) -> Any:
    """Dicts, lists, NumPy arrays and `Stored` objects. `path` is for messages."""
    try:
        return _load_zip(content) if content.startswith(b"PK") else _load_stream(content)
    except _RefusedName as error:
        raise UserError(
            f"{path} names {brief(str(error))}, which could run code, so it was not opened. If you trust it, "
            "load it where it was made and save its weights alone."
        ) from None
    except Exception as error:  # A damaged pickle can raise anything.
        cause = str(error) or type(error).__name__
        raise UserError(f"{path} is damaged, or is no file of weights: {cause[:200]}.") from error


def _load_zip(content: bytes) -> Any:
    """What `torch.save` writes: a pickle, and a member for each storage."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > 4 * len(content):
            raise ValueError("it unpacks to far more than weights do")
        names = [name for name in archive.namelist() if name.endswith("/data.pkl")]
        if not names:
            raise ValueError("it is a zip archive that PyTorch did not write")
        folder = names[0].removesuffix("data.pkl")
        return _Unpickler(
            io.BytesIO(archive.read(names[0])), lambda key, _: bytearray(archive.read(f"{folder}data/{key}"))
        ).load()


def _load_stream(content: bytes) -> Any:
    """One pickle, or PyTorch's older format: five pickles, then each storage's length and bytes."""
    file, room = io.BytesIO(content), len(content)

    def reserve(_: str, size: int) -> bytearray:
        nonlocal room
        if (room := room - size) < 0:
            raise EOFError("it is cut short")
        return bytearray(size)

    first = _Unpickler(file, reserve).load()
    if not (isinstance(first, int) and first == _TORCH_MAGIC):
        return first
    for _ in ("the format's version", "the writer's system"):
        _Unpickler(file, reserve).load()
    main = _Unpickler(file, reserve)
    value = main.load()
    for key in _Unpickler(file, reserve).load():
        storage = main.storages[key]
        file.seek(8, io.SEEK_CUR)
        if file.readinto(storage.content) != len(storage.content):
            raise EOFError("it is cut short")
    return value


def _tensor(
    storage: _Storage, offset: int, shape: Sequence[int], strides: Sequence[int], *_: Any
) -> np.ndarray:
    """NumPy checks that the view lies inside the storage."""
    size = storage.dtype.itemsize
    if math.prod(shape) * size > len(storage.content):
        raise ValueError("a tensor is larger than its storage")
    return np.ndarray(shape, storage.dtype, storage.content, offset * size, [x * size for x in strides])


def _persistent_object(meta: dict[str, Any]) -> Stored:
    """One of NVIDIA's networks. Its source code is in `meta` too, and is dropped."""
    stored = Stored()
    stored.kind, stored.state = meta["class_name"], meta["state"]
    return stored


_NAMES: dict[str, Any] = {
    "collections.OrderedDict": _Dictionary,
    "dnnlib.util.EasyDict": _Dictionary,
    "collections.Counter": _Dictionary,
    "collections.defaultdict": lambda *_: _Dictionary(),
    "pytorch_lightning.utilities.parsing.AttributeDict": _Dictionary,
    "builtins.set": set,
    **dict.fromkeys(("pathlib.PosixPath", "pathlib.WindowsPath"), lambda *parts: parts),
    # Types that a config names, and that nothing calls.
    **dict.fromkeys(
        ("typing.Any", *(f"builtins.{x}" for x in ("dict", "list", "int", "long", "str", "unicode")))
    ),
    "_codecs.encode": lambda text, _: text.encode("latin-1"),
    "numpy.dtype": _DType,
    "numpy.ndarray": None,
    "numpy.core.multiarray._reconstruct": lambda *_: _Array(0),
    "numpy.core.multiarray.scalar": lambda dtype, content: np.frombuffer(content, dtype.numpy).item(),
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch.storage._load_from_bytes": _load_stream,
    "torch_utils.persistence._reconstruct_persistent_obj": _persistent_object,
    **{f"torch.{name}Storage": name for name in _STORAGES},
}


class _RefusedName(Exception):
    pass


class _Unpickler(pickle.Unpickler):
    """read_storage: takes a storage's key and its length in bytes, and gives its content."""

    def __init__(self, file: BinaryIO, read_storage: Callable[[str, int], bytearray]) -> None:
        super().__init__(file)
        self._read_storage = read_storage
        self.storages: dict[str, _Storage] = {}

    def find_class(self, module: str, name: str) -> Any:
        full = f"{module}.{name}".replace("numpy._core.", "numpy.core.").replace("__builtin__.", "builtins.")
        if _KEPT.fullmatch(full):
            return type(name, (Stored,), {"kind": full})
        if full not in _NAMES:
            raise _RefusedName(f"{module}.{name}")
        # A copy, as a pickle can set the attributes of what it names.
        found = _NAMES[full]
        if isinstance(found, type):
            return type(name, (found,), {})
        return (lambda *arguments: found(*arguments)) if callable(found) else found

    def persistent_load(self, identity: Sequence[Any]) -> Any:
        if identity[0] == "module":  # The older format stores a class with its source code.
            return identity[1]
        _, kind, key, _device, count, *_ = identity
        if key not in self.storages:
            dtype = np.dtype(_STORAGES[kind])
            self.storages[key] = _Storage(dtype, self._read_storage(key, count * dtype.itemsize))
        return self.storages[key]
