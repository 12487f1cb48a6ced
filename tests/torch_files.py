"""Writes PyTorch's two file formats, and pickles that name absent modules, without PyTorch."""

import contextlib
import io
import pickle
import sys
import types
import zipfile

import numpy as np

_STORAGES = {"float32": "Float", "float16": "Half", "bfloat16": "BFloat16", "int64": "Long"}


class Call:
    """Is pickled as a call of the dotted `name`, whose result is then given any `state`."""

    def __init__(self, name, *arguments, state=None):
        self.name, self.arguments, self.state = name, arguments, state


class Tensor:
    """An array that is pickled as PyTorch's tensors are. It may be a view of a `storage`."""

    def __init__(self, values, storage=None):
        self.values = np.array(values, order="C") if storage is None else values
        self.storage = self.values if storage is None else storage


class _Pickler(pickle.Pickler):
    def __init__(self, file, cleanup, protocol):
        super().__init__(file, protocol)
        self.storages, self._cleanup = {}, cleanup

    def _named(self, dotted):
        module, name = dotted.rsplit(".", 1)
        parts = module.split(".")
        for parent in (".".join(parts[: i + 1]) for i in range(len(parts))):
            if parent not in sys.modules:
                sys.modules[parent] = types.ModuleType(parent)
                self._cleanup.callback(sys.modules.pop, parent)
        if not hasattr(sys.modules[module], name):
            setattr(sys.modules[module], name, type(name, (), {"__module__": module}))
        return getattr(sys.modules[module], name)

    def reducer_override(self, value):
        if isinstance(value, Call):
            return self._named(value.name), value.arguments, value.state
        if not isinstance(value, Tensor):
            return NotImplemented
        view, storage = value.values, value.storage
        self.storages[str(id(storage))] = storage
        offset = (view.ctypes.data - storage.ctypes.data) // view.itemsize
        strides = tuple(x // view.itemsize for x in view.strides)
        return self._named("torch._utils._rebuild_tensor_v2"), (
            storage,
            offset,
            view.shape,
            strides,
            False,
            {},
        )

    def persistent_id(self, value):
        if str(id(value)) not in self.storages:
            return None
        kind = self._named(f"torch.{_STORAGES[value.dtype.name]}Storage")
        return "storage", kind, str(id(value)), "cuda:0", value.size


def _pickled(value, protocol):
    file = io.BytesIO()
    with contextlib.ExitStack() as cleanup:
        pickler = _Pickler(file, cleanup, protocol)
        pickler.dump(value)
    return file.getvalue(), pickler.storages


def plain_pickle(value, protocol=4):
    return _pickled(value, protocol)[0]


def torch_zip(value):
    """As `torch.save` writes."""
    (content, storages), file = _pickled(value, 2), io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("archive/data.pkl", content)
        for key, storage in storages.items():
            archive.writestr(f"archive/data/{key}", storage.tobytes())
    return file.getvalue()


def torch_legacy(value):
    """As `torch.save` wrote before PyTorch 1.6."""
    content, storages = _pickled(value, 2)
    head = b"".join(pickle.dumps(x, 2) for x in (0x1950A86A20F9469CFC6C, 1001, {"little_endian": True}))
    keys = sorted(storages)
    data = (storages[key].size.to_bytes(8, "little") + storages[key].tobytes() for key in keys)
    return head + content + pickle.dumps(keys, 2) + b"".join(data)
