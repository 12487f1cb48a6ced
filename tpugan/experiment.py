"""What to run: a model, its data and a schedule. Loaded by a built-in name or from a user's file."""

import dataclasses
import hashlib
import importlib
import math
import os
import sys
import types
from collections.abc import Iterable
from typing import Any

from tpugan import files, tfgan_loss  # noqa: F401  No model imports TFGANLoss, and `--set` can name it.
from tpugan.config import Config, Positive, Size
from tpugan.config.overrides import apply_override
from tpugan.console import gibibytes
from tpugan.data import Data, DataSpec
from tpugan.data.cache import record_type
from tpugan.errors import UserError, unknown_name
from tpugan.experiments import list_experiments
from tpugan.models import Model
from tpugan.run.migrations import FORMAT, as_written_for
from tpugan.state import MetricFn, Precision, Setup
from tpugan.user_modules import UserModules

MAX_STEP_BYTES = 2**32


class Experiment(Config):
    """A model, its data, and how long to train it.

    batch_size: the examples in one update, over all replicas.
    steps, epochs: the length of the run. `epochs`, if set, replaces `steps`.
    seed: decides the initial weights, the order of the examples and all noise.
    precision: "bfloat16" computes in that type, and keeps float32 variables.
    metric_fn: takes the dict that the model's `evaluate` returns, and gives more per-example metrics.
    log_every, validate_every, checkpoint_every: in steps. `checkpoint_minutes` adds checkpoints by the clock.
    validation_scores: whether validation also scores samples against the `validation_examples`.
    best_by: the validation metric that marks the best checkpoint: NAME, max:NAME or min:NAME.
    keep_checkpoints: how many of the newest to keep, beside the best and the last good one before a collapse.
        A model with several objectives also keeps up to twice as many that are spread over the run.
    on_accelerator: `KEY=VALUE` changes, as for `--set`, for a run that begins on a GPU or a TPU. The run keeps the
        settings that it began with, wherever it goes on.
    written_for: the format of model directory whose defaults the code relies on. A stored run sets it for itself.
    """

    model: Model
    data: Data
    _: dataclasses.KW_ONLY
    batch_size: Size[int] = 64
    steps: Positive[int] = 10_000
    epochs: Positive[float | None] = None
    seed: int = 0
    precision: Precision = "float32"
    metric_fn: MetricFn | None = None
    log_every: Positive[int] = 50
    validate_every: Positive[int] = 1000
    validation_examples: Positive[int] = 2000
    validation_scores: bool = True
    best_by: str | None = None
    checkpoint_every: Positive[int] = 1000
    checkpoint_minutes: Positive[float] = 10.0
    keep_checkpoints: Positive[int] = 3
    on_accelerator: tuple[str, ...] = ()
    written_for: Positive[int | None] = None

    def validate(self) -> None:
        super().validate()
        self.require("epochs", (self.epochs or 0) < 2**32, "finite, and below 2**32")
        self.require("seed", 0 <= self.seed < 2**63, "from 0 to 2**63 - 1")
        self.require("steps", self.steps < 2**53, "below 2**53")
        self.require("written_for", (self.written_for or 0) < FORMAT, f"None, or below {FORMAT}")

    def setup(self, data: DataSpec) -> Setup:
        return Setup(self.model, data, self.seed, self.precision, self.written_for)

    def total_steps(self, training_examples: int) -> int:
        if self.epochs is None:
            return self.steps
        return math.ceil(self.epochs * training_examples / (self.batch_size * len(self.model.schedule())))

    def require_even_shards(self, replicas: int) -> None:
        accumulate = self.model.accumulate
        if self.batch_size % (unit := replicas * accumulate):
            parts = f"{replicas} cores or replicas"
            if accumulate > 1:
                parts += f" times model.accumulate={accumulate}"
            raise UserError(
                f"The batch size {self.batch_size} does not divide evenly among {parts}. "
                f"Use a multiple of {unit}, such as --batch_size={-(-self.batch_size // unit) * unit}."
            )

    def require_bearable_input(self, data: DataSpec) -> None:
        size = self.batch_size * len(self.model.schedule()) * record_type(data.fields).itemsize
        if size > MAX_STEP_BYTES:
            raise UserError(
                f"One step would read {gibibytes(size)} of examples, and the limit is {gibibytes(MAX_STEP_BYTES)}. "
                "Lower --batch_size."
            )

    def sized_for(self, accelerator: bool) -> "Experiment":
        """A copy with `on_accelerator` applied or dropped."""
        if not self.on_accelerator:
            return self
        changed = self.overridden(overrides=self.on_accelerator)  # A mistake in them shows on a CPU too.
        return (changed if accelerator else self).replace(on_accelerator=())

    def overridden(
        self,
        *,
        data: str | Data | None = None,
        steps: int | None = None,
        epochs: float | None = None,
        batch_size: int | None = None,
        seed: int | None = None,
        overrides: Iterable[str] = (),
    ) -> "Experiment":
        """A copy with what the command line changes."""
        if steps is not None and epochs is not None:
            raise UserError("Give --steps or --epochs, not both.")
        experiment = self
        for assignment in [overrides] if isinstance(overrides, str) else overrides:
            if assignment.strip().startswith("on_accelerator"):
                raise UserError(
                    "--set cannot change on_accelerator. Set what it names: your flags come after it."
                )
            with as_written_for(self.written_for):
                experiment = apply_override(experiment, assignment)
            if assignment.partition("=")[0].strip() == "steps":
                experiment = experiment.replace(epochs=None)
        if data is not None and not isinstance(data, Data):
            data = experiment.data.replace(source=data)
        if steps is not None:
            experiment = experiment.replace(epochs=None)
        given = {"data": data, "steps": steps, "epochs": epochs, "batch_size": batch_size, "seed": seed}
        return experiment.replace(**{name: value for name, value in given.items() if value is not None})


@dataclasses.dataclass(frozen=True)
class Recipe:
    """An experiment, its name, and the user's file that it came from, if any.

    sized_for: "cpu" or "accelerator", once a run has chosen for an experiment with `on_accelerator`.
    planned_steps: the experiment's own length, whatever a command has since asked for.
    """

    name: str
    experiment: Experiment
    file: "ExperimentFile | None" = None
    sized_for: str | None = None
    planned_steps: int | None = None
    is_built_in: bool = False


class ExperimentFile:
    """A user's file, run as a module.

    path: where its code was read. origin: its `__file__`, if that is elsewhere.
    modules: those of the user's that it may import. By default, as for a script, any beside it.
    written_for: as for `Experiment`.
    """

    def __init__(
        self,
        path: str,
        code: bytes,
        origin: str | None = None,
        modules: UserModules | None = None,
        written_for: int | None = None,
    ) -> None:
        self.code = code
        self.folder = os.path.dirname(origin or path)
        self.modules = modules or UserModules(self.folder)
        self.module = types.ModuleType(f"_experiment_{hashlib.sha256(code).hexdigest()[:12]}")
        self.module.__file__ = origin or path
        sys.modules[self.module.__name__] = self.module
        # A module runs once, so a recipe that the file imports must not be the first to meet other defaults.
        for name in list_experiments() if written_for else ():
            load_recipe(name)
        try:
            with as_written_for(written_for):
                self.modules.run(self.module, code, path)
        except UserError:
            raise
        except Exception as error:
            raise UserError.in_user_code(error, path) from error

    @property
    def experiment(self) -> Any:
        return getattr(self.module, "experiment", None)


def recipe_name(source: "str | os.PathLike[str] | Experiment") -> str:
    """What a run of it is called by default."""
    if isinstance(source, Experiment):
        return type(source.model).__name__.lower()
    return os.path.splitext(os.path.basename(source))[0]


def load_recipe(source: "str | os.PathLike[str] | Experiment", written_for: int | None = None) -> Recipe:
    """By a built-in's name, from a file that defines `experiment`, or as it is.

    written_for: that of the stored run which the user's code is to go on with.
    """
    name, file = recipe_name(source), None
    if isinstance(source, Experiment):
        experiment = source
    elif (given := os.fspath(source)).endswith(".py") or os.sep in given:
        path = files.absolute(given)
        if not files.is_file(path):
            raise UserError(f"There is no experiment file {given}.")
        file = ExperimentFile(path, files.read_bytes(path), written_for=written_for)
        if not isinstance(experiment := file.experiment, Experiment):
            raise UserError(f"{path} must define `experiment = tpugan.Experiment(...)`.")
    elif given in list_experiments():
        experiment = importlib.import_module(f"tpugan.experiments.{given}").experiment
        return Recipe(name, experiment, planned_steps=experiment.steps, is_built_in=True)
    else:
        raise unknown_name("experiment", given, list_experiments())
    experiment = experiment.replace(written_for=written_for) if written_for else experiment
    return Recipe(name, experiment, file, planned_steps=None if experiment.epochs else experiment.steps)
