"""The copy of the user's code in a run, and whether this user has trained with all of it."""

import contextlib
import dataclasses
import hashlib
import os
from collections.abc import Iterable, Mapping

import tensorflow as tf

from tpugan import files
from tpugan.errors import UserError
from tpugan.experiment import ExperimentFile
from tpugan.run.scores import digest
from tpugan.user_modules import Module, UserModules

CODE_FILE = "experiment_code.py"
MODULES_FOLDER = "experiment_modules"


@dataclasses.dataclass(frozen=True)
class RunCode:
    """An experiment file, the folder that it was in, and the user's modules that it imports.

    modules: None for a run of tpugan 0.1, which left them in `folder`.
    """

    source: bytes = b""
    folder: str | None = None
    modules: Mapping[str, Module] | None = None

    @classmethod
    def of(cls, file: ExperimentFile | None) -> "RunCode":
        return cls(file.code, file.folder, dict(file.modules.sources)) if file else cls()

    @classmethod
    def read(cls, run: str, folder: str | None, origins: Mapping[str, str] | None) -> "RunCode":
        def read(path: str) -> bytes:
            if not files.is_file(path):
                raise UserError(f"{path} is missing. Copy the run's own file there.")
            return files.read_bytes(path)

        paths = {name: _module_path(run, name) for name in origins or {}}
        modules = {
            name: Module(origin, paths[name], read(paths[name])) for name, origin in (origins or {}).items()
        }
        return cls(read(os.path.join(run, CODE_FILE)), folder, None if origins is None else modules)

    @property
    def origins(self) -> dict[str, str] | None:
        return None if self.modules is None else {name: x.origin for name, x in sorted(self.modules.items())}

    @property
    def hashes(self) -> set[str]:
        sources = [self.source, *(module.code for module in (self.modules or {}).values())]
        return {hashlib.sha256(source).hexdigest() for source in sources}

    @property
    def hash(self) -> str:
        return digest(sorted(self.hashes))[:12]

    def write(self, run: str) -> None:
        files.write_bytes(os.path.join(run, CODE_FILE), self.source)
        paths = {_module_path(run, name): module for name, module in (self.modules or {}).items()}
        for path, module in paths.items():
            files.write_bytes(path, module.code)
        for name in files.names_in(os.path.join(run, MODULES_FOLDER)):
            path = os.path.join(run, MODULES_FOLDER, name)
            if path not in paths and files.is_file(path):
                files.remove(path)

    def open(self, run: str, name: str, is_vouched_for: bool) -> ExperimentFile:
        """Runs it. `is_vouched_for` is true if the user passed `trust_code`."""
        path = os.path.join(run, CODE_FILE)
        if self.modules is None:
            file = ExperimentFile(
                path, self.source, modules=UserModules(self.folder if is_vouched_for else None)
            )
            file.folder = self.folder or file.folder
            return file
        # Files beside `__file__` may be loaded or run, so it moves into a run only on the user's word.
        has_moved = is_vouched_for and not os.path.isdir(self.folder or "")
        origin = None if has_moved else os.path.join(self.folder or "", f"{os.path.basename(name)}.py")
        return ExperimentFile(path, self.source, origin, UserModules(None, self.modules))

    def with_modules(self) -> "RunCode":
        """For a run of tpugan 0.1: with the modules that it would import from its folder as that is now."""
        if self.modules is not None or not self.folder:
            return self
        found = UserModules(self.folder)
        with contextlib.suppress(OSError):
            found.add_imports_of(self.source)
        return dataclasses.replace(self, modules=found.sources)

    def remember_trust(self, names: Iterable[str]) -> None:
        files.write_bytes(self._trust_path(names), b"")

    def is_trusted(self, names: Iterable[str]) -> bool:
        """Whether this user has trained with exactly this code. The record of that is kept outside the run."""
        if self.modules is None and (self.with_modules().modules or b"__file__" in self.source):
            return False  # That trust covered the file alone.
        return tf.io.gfile.exists(self._trust_path(names))

    def _trust_path(self, names: Iterable[str]) -> str:
        covered: tuple[object, ...] = (self.source, sorted(set(names)))
        if self.modules is not None:
            covered += (self.folder, sorted((name, x.origin, x.code) for name, x in self.modules.items()))
        return os.path.join(files.home(), "trusted", hashlib.sha256(repr(covered).encode()).hexdigest())


def _module_path(run: str, name: str) -> str:
    return os.path.join(run, MODULES_FOLDER, f"{name}.py")
