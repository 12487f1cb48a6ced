"""Whether an experiment may continue a stored run."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from tpugan.config.serialization import CODE, TYPE
from tpugan.errors import UserError
from tpugan.models import Model
from tpugan.optimizers import Optimizer
from tpugan.run.code_names import plain_name
from tpugan.run.record import Record
from tpugan.state import OPTIMIZERS, Weights

_FIX = "Put it back, give --model_dir alone to go on as before, or train in another --model_dir."
_ABSENT = "(absent)"


class _Change(NamedTuple):
    setting: str
    stored: Any
    given: Any

    def __str__(self) -> str:
        return f"{self.setting} was {json.dumps(self.stored)} and is now {json.dumps(self.given)}"


def check_resumable(stored: Record, given: Record, model: Model, folder: str) -> list[str]:
    """Refuses a change that would make it another run. Returns the other changes to the model, in words."""
    changes = list(_changes(stored.experiment, given.experiment, ""))
    refused = [str(change) for change in changes if _is_fixed(change.setting, model)]
    if stored.data_fingerprint != given.data_fingerprint:
        # The same examples from another place are the same data, so the settings only explain the change.
        settings = [str(change) for change in changes if change.setting.startswith("data.")]
        content = _Change("the data's fingerprint", stored.data_fingerprint[:12], given.data_fingerprint[:12])
        refused += settings or [f"{content} (the files of {given.experiment['data']['source']} changed)"]
    if refused:
        raise UserError(f"Cannot resume {folder}: {'; '.join(refused)}. {_FIX}")
    return [str(change) for change in changes if change.setting.startswith(("model.", "precision"))]


def check_same_variables(stored: Weights, wanted: Weights, folder: str) -> None:
    """Catches an architecture that changed in a user's code, where no setting shows it."""
    for name in sorted({*stored, *wanted}, key=lambda name: (name.startswith(f"{OPTIMIZERS}/"), name)):
        shapes = [list(weights[name].shape) if name in weights else _ABSENT for weights in (stored, wanted)]
        if shapes[0] != shapes[1]:
            change = _Change(f"the shape of {name}", *shapes)
            raise UserError(f"The architecture differs from the checkpoint in {folder}: {change}. {_FIX}")


def _is_fixed(setting: str, model: Model) -> bool:
    top, *below = setting.split(".")
    if top != "model":
        return top in ("seed", "batch_size")
    if not below:
        return True
    tunes_optimizer = len(below) > 1 and isinstance(getattr(model, below[0], None), Optimizer)
    return not (tunes_optimizer or below[0] in model.adjustable)


def _changes(stored: Any, given: Any, path: str) -> Iterator[_Change]:
    if _summary(stored) != _summary(given):
        yield _Change(path, _summary(stored), _summary(given))
    elif isinstance(stored, dict):
        # A setting that only one side has was added with a default, which keeps the old behaviour.
        for key in (key for key in given if key in stored and key not in (TYPE, CODE)):
            yield from _changes(stored[key], given[key], f"{path}.{key}".lstrip("."))
    elif isinstance(stored, list):
        for index, (before, after) in enumerate(zip(stored, given, strict=True)):
            yield from _changes(before, after, f"{path}.{index}")


def _summary(value: Any) -> Any:
    """A value without the settings of any part inside it. Code is compared only by its variables."""
    if isinstance(value, list):
        return [_summary(item) for item in value]
    if isinstance(value, dict):
        return plain_name(value[TYPE]) if TYPE in value else "your code" if CODE in value else sorted(value)
    return value
