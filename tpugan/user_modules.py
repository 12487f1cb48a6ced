"""The user's own modules that an experiment file imports. A run keeps a copy, and opens with that alone."""

import ast
import builtins
import contextlib
import functools
import importlib.machinery
import importlib.metadata
import importlib.util
import os
import sys
import types
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tpugan.tracebacks import is_installed


class Module(NamedTuple):
    """origin: the file that it was read from, and its `__file__`. path: the file that tracebacks name."""

    origin: str
    path: str
    code: bytes

    @property
    def is_package(self) -> bool:
        return os.path.basename(self.origin) == "__init__.py"


class UserModules:
    """Imports from `sources`, by dotted name. With a `folder`, it adds what it finds there or on `sys.path`.

    They are in `sys.modules` only while the experiment's own code imports, so that two runs may each have a
    `helper`, and an edited one is read again.
    """

    def __init__(self, folder: str | None, sources: Mapping[str, Module] | None = None) -> None:
        self.sources = dict(sources or {})
        self._folder = folder
        self._loaded: dict[str, types.ModuleType] = {}
        self._is_active = False

    def run(self, module: types.ModuleType, code: bytes, path: str) -> None:
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": self._import}
        with self._active():
            exec(compile(code, path, "exec"), vars(module))
            self.add_imports_of(code)

    def add_imports_of(self, code: bytes, package: str | None = None) -> None:
        """Finds the modules that a method imports later, and those that were imported before. It runs none."""
        for name in _imported_names(code, package) if self._folder else ():
            search = None
            for end in range(1, name.count(".") + 2):
                spec = self._find(".".join(name.split(".")[:end]), search)
                if not (search := spec and _locations(spec)):
                    break

    def find_spec(self, name: str, search: Sequence[str] | None, target: Any = None) -> Any:
        if self._folder and name not in self.sources:
            self._find(name, search)
        if source := self.sources.get(name):
            spec = importlib.machinery.ModuleSpec(name, self, origin=source.origin)  # type: ignore[arg-type]
            if source.is_package:
                spec.submodule_search_locations = [os.path.dirname(source.origin)] if self._folder else []
            spec.has_location = True
            return spec
        if not self._folder and any(known.startswith(f"{name}.") for known in self.sources):
            return importlib.machinery.ModuleSpec(
                name, None, is_package=True
            )  # A folder with no __init__.py.
        return None

    def create_module(self, spec: Any) -> None:
        """Python's default will do."""

    def exec_module(self, module: types.ModuleType) -> None:
        source = self.sources[module.__name__]
        self.run(module, source.code, source.path)

    def owns(self, name: str) -> bool:
        return name.partition(".")[0] in {known.partition(".")[0] for known in self.sources}

    def _find(self, name: str, search: Sequence[str] | None) -> Any:
        """The spec of a module that may be the user's. If it is, its source is kept."""
        top = name.partition(".")[0]
        if top in sys.stdlib_module_names or top in ("tpugan", "__main__"):
            return None
        assert self._folder
        # By its last part, since Python would look for a folder's parent among the modules already imported.
        spec = importlib.machinery.PathFinder.find_spec(
            name.rpartition(".")[2], [*sys.path, self._folder] if search is None else search
        )
        place = spec and (spec.origin or _locations(spec)[0])
        if not spec or not place or is_installed(place):
            return None
        if not Path(place).is_relative_to(self._folder) and top in _installed_packages():
            return None
        if place.endswith(".py") and name not in self.sources:
            self.sources[name] = source = Module(place, place, Path(place).read_bytes())
            self.add_imports_of(source.code, name if source.is_package else name.rpartition(".")[0])
        return spec

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        with self._active() if level or self.owns(name) else contextlib.nullcontext():
            return builtins.__import__(name, globals, locals, fromlist, level)

    @contextlib.contextmanager
    def _active(self) -> Iterator[None]:
        if self._is_active:
            yield
            return
        # A module that the user's script has imported and set up serves a file as it is, but never a stored run.
        before = {name: module for name, module in list(sys.modules.items()) if self.owns(name)}
        for name in () if self._folder else before:
            del sys.modules[name]
        sys.modules.update(self._loaded)
        known, path = set(sys.modules) - set(self._loaded), [self._folder] if self._folder else []
        sys.path += path
        sys.meta_path.insert(0, self)
        self._is_active = True
        try:
            yield
        finally:
            self._is_active = False
            sys.meta_path.remove(self)
            for folder in path:
                del sys.path[len(sys.path) - 1 - sys.path[::-1].index(folder)]
            ours = [name for name in list(sys.modules) if name not in known and self.owns(name)]
            self._loaded.update({name: sys.modules.pop(name) for name in ours})
            sys.modules.update(before)


def _locations(spec: Any) -> list[str]:
    return list(spec.submodule_search_locations or ())


@functools.cache
def _installed_packages() -> frozenset[str]:
    """An editable installation lies outside site-packages, and may hold more than Python files."""
    return frozenset(importlib.metadata.packages_distributions())


def _imported_names(code: bytes, package: str | None) -> Iterator[str]:
    try:
        tree = ast.parse(code)
    except (SyntaxError, ValueError):  # Importing it will say so.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with contextlib.suppress(ImportError):
                parent = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{parent}.{alias.name}" for alias in node.names)
