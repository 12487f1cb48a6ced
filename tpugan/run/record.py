"""`experiment.json`: the resolved experiment and the data that it was trained on."""

import dataclasses
import functools
import os
import platform
from typing import Any

import tensorflow as tf

from tpugan import console, files
from tpugan.config.serialization import code_names, from_json, to_json
from tpugan.data import DataSpec, Prepared
from tpugan.errors import UserError
from tpugan.experiment import ExperimentFile, Recipe
from tpugan.models import Capabilities
from tpugan.run import code_names as code
from tpugan.version import __version__

FORMAT = 1
RECORD_FILE = "experiment.json"
CODE_FILE = "experiment_code.py"
# Keys that not every record of this format has.
_OPTIONAL = {"revision", "calls", "sheet", "versions"}


def require_usable(folder: str) -> None:
    """Refuses a model directory that is a file or cannot be reached. It need not exist yet."""
    try:
        is_file = files.is_file(folder)
    except tf.errors.OpError as error:  # Such as a bucket without permission, or an unknown scheme.
        raise UserError(f"The model directory {folder} cannot be reached: {error.message}") from error
    if is_file:
        raise UserError(f"--model_dir must be a folder, and {folder} is a file.")


@dataclasses.dataclass(frozen=True)
class Record:
    """The file's content. Reading it runs none of the run's code; `recipe` does."""

    name: str
    experiment: dict[str, Any]
    data_spec: dict[str, Any]
    data_fingerprint: str
    prepared_path: str
    total_steps: int
    # Where the user's file was, since modules beside it are not copied.
    code_folder: str | None = None
    revision: int = 0
    # The model's capabilities, for the report, which runs none of its code.
    calls: list[str] = dataclasses.field(default_factory=list)
    sheet: list[str] = dataclasses.field(default_factory=list)
    # For each stretch of training, its `from_step` and the versions of tpugan, Python and TensorFlow.
    versions: list[dict[str, Any]] = dataclasses.field(default_factory=list)

    @classmethod
    def of(cls, recipe: Recipe, prepared: Prepared) -> "Record":
        experiment = recipe.experiment.replace(data=recipe.experiment.data.located())
        return cls(
            recipe.name,
            to_json(experiment, functools.partial(code.name_code, file=recipe.file)),
            to_json(prepared.spec),
            prepared.fingerprint,
            prepared.path,
            experiment.total_steps(prepared.counts["train"]),
            recipe.file.folder if recipe.file else None,
            recipe.revision,
        )

    @classmethod
    def read(cls, folder: str) -> "Record":
        path = os.path.join(folder, RECORD_FILE)
        require_usable(folder)
        if not tf.io.gfile.exists(path):
            raise UserError(
                f"{folder} has no checkpoint and no {RECORD_FILE}. Give the --model_dir that tpugan-train printed."
            )
        stored = files.read_json(path)
        version = stored.get("format") if isinstance(stored, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise UserError(
                f"{path} has format {version}, and this tpugan reads up to {FORMAT}. Upgrade tpugan."
            )
        names = [field.name for field in dataclasses.fields(cls)]
        if version != FORMAT or not set(names) - _OPTIONAL <= stored.keys():
            raise UserError(
                f"{path} is not the record of a tpugan run. Restore it, or use another --model_dir."
            )
        return cls(**{name: stored[name] for name in names if name in stored})

    @property
    def spec(self) -> DataSpec:
        return from_json(self.data_spec)

    def starting_at(self, step: int, earlier: "Record | None", capabilities: Capabilities) -> "Record":
        """The record of a run that goes on from `step`. Only a change of versions begins a new stretch."""
        versions = [x for x in earlier.versions if x["from_step"] < step] if earlier else []
        now = {"tpugan": __version__, "python": platform.python_version(), "tensorflow": tf.__version__}
        if step < self.total_steps and not (versions and now.items() <= versions[-1].items()):
            versions.append({"from_step": step, **now})
        return dataclasses.replace(
            self, calls=capabilities.calls, sheet=[*capabilities.shown], versions=versions
        )

    def write(self, folder: str, file: ExperimentFile | None) -> None:
        if file:
            files.write_bytes(os.path.join(folder, CODE_FILE), file.code)
        names = list(code_names(self.experiment))
        if names:
            code.remember_trust(file.code if file and any(map(code.needs_file, names)) else b"", names)
        for name in (name for name in names if name.startswith("memory:")):
            console.warn(
                f"{code.plain_name(name)} is defined in this script, so no other process can open the run. "
                "To use tpugan-eval and tpugan-sample, train from an experiment file."
            )
        files.write_json(os.path.join(folder, RECORD_FILE), {"format": FORMAT, **dataclasses.asdict(self)})

    def recipe(self, folder: str, trust_code: bool) -> Recipe:
        names, path = list(code_names(self.experiment)), os.path.join(folder, CODE_FILE)
        uses_file = any(map(code.needs_file, names))
        if uses_file and not files.is_file(path):
            raise UserError(f"{path} is missing. Copy the run's experiment file there.")
        source = files.read_bytes(path) if uses_file else b""
        if names and not trust_code and not code.is_trusted(source, names):
            imports = sorted({name.split(":")[1] for name in names if name.startswith("import:")})
            if uses_file or imports:
                raise UserError(
                    f"Opening this run executes code that you did not train with: "
                    f"{', '.join([path, *imports] if uses_file else imports)}. Read it, then pass --trust_code."
                )
        file = ExperimentFile(path, source, self.code_folder) if uses_file else None
        experiment = from_json(self.experiment, functools.partial(code.find_code, file=file))
        return Recipe(self.name, experiment, file, self.revision)
