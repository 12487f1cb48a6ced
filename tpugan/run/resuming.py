"""Whether an experiment may continue a stored run."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from typing import Any

from tpugan.config import Config
from tpugan.config.serialization import CODE, TYPE, to_json, walk
from tpugan.data.preparation import find_cache
from tpugan.errors import UserError
from tpugan.experiment import Experiment
from tpugan.models import Model
from tpugan.optimizers import Optimizer
from tpugan.run.code import RunCode
from tpugan.run.code_names import plain_name
from tpugan.run.migrations import upgrade_settings
from tpugan.run.record import Change, Record
from tpugan.state import OPTIMIZERS, Weights

_FIX = "Put it back, give --model_dir alone to go on as before, or train in another --model_dir."
_BRANCH = "To go on from its weights in a new run, use --branch_from."
_ABSENT = "(absent)"
_FINGERPRINT = "the data's fingerprint"
CODE_HASH = "the hash of your code"
# The length of a run and the place of its data change no step. `on_accelerator` shows in what it sets.
_UNRECORDED = ("steps", "epochs", "data", "written_for", "on_accelerator")


def describe(change: Change) -> str:
    return f"{change['setting']} was {json.dumps(change['was'])} and is now {json.dumps(change['now'])}"


def changes_at(
    step: int, stored: Record, given: Record, experiment: Experiment, codes: Sequence[RunCode]
) -> list[Change]:
    """What to record of the differences between two records, and between the `codes` of each.

    experiment: the one that `given` is the record of.
    """
    has_other_data = stored.data_fingerprint != given.data_fingerprint
    spelt = _spelt_like(experiment, given.experiment, stored.experiment, stored.written_for)
    changes = list(_changes(step, spelt, given.experiment, ""))
    kept = [x for x in changes if x["setting"].partition(".")[0] not in _UNRECORDED]
    if has_other_data:
        # The same examples from another place are the same data, so the settings only explain the change.
        was, now = stored.data_fingerprint[:12], given.data_fingerprint[:12]
        settings = [x for x in changes if x["setting"].startswith("data.")]
        kept += settings or [Change(step=step, setting=_FINGERPRINT, was=was, now=now)]
    else:
        kept += [x for x in changes if x["setting"] == "data.mirror"]  # It leaves the cache as it is.
    before, after = codes
    if before.source and after.source and before.hash != after.hash:
        kept.append(Change(step=step, setting=CODE_HASH, was=before.hash, now=after.hash))
    return kept


def check_resumable(changes: Sequence[Change], stored: Record, experiment: Experiment, folder: str) -> None:
    """Refuses a change that would make it another run."""
    source = experiment.data.source
    files_changed = f" (the files of {source} have changed, or tpugan now reads them otherwise)"
    refused = [
        describe(change) + (files_changed if change["setting"] == _FINGERPRINT else "")
        for change in changes
        if _is_fixed(change["setting"], experiment.model)
    ]
    has_other_data = any(change["setting"] == _FINGERPRINT for change in changes)
    if has_other_data and not find_cache(stored.data_fingerprint, stored.prepared_path):
        raise UserError(
            f"Cannot resume {folder}: {'; '.join(refused)}. The examples that it began with were in "
            f"{stored.prepared_path}, which is gone. Restore that folder if you can. {_BRANCH}"
        )
    if refused:
        raise UserError(f"Cannot resume {folder}: {'; '.join(refused)}. {_FIX} {_BRANCH}")


def check_same_variables(stored: Weights, wanted: Weights, folder: str) -> None:
    """Catches an architecture that changed in a user's code, where no setting shows it."""
    for name in sorted({*stored, *wanted}, key=lambda name: (name.startswith(f"{OPTIMIZERS}/"), name)):
        shapes = [list(weights[name].shape) if name in weights else _ABSENT for weights in (stored, wanted)]
        if shapes[0] != shapes[1]:
            change = describe(Change(step=0, setting=f"the shape of {name}", was=shapes[0], now=shapes[1]))
            raise UserError(f"The architecture differs from the checkpoint in {folder}: {change}. {_FIX}")


def changes_scores(change: Change, model: Model) -> bool:
    """Whether the same weights may be scored otherwise after it, because of the model's settings."""
    top, *below = change["setting"].split(".")
    return top == "model" and not (below and isinstance(getattr(model, below[0], None), Optimizer))


def _spelt_like(settings: Any, given: Any, stored: Any, written_for: int | None) -> Any:
    """`stored` as it would be written today. `given` is the JSON of `settings`, which lend it their classes."""
    if _summary(stored) != _summary(given):
        return stored
    if isinstance(stored, list):
        return [_spelt_like(*parts, written_for) for parts in zip(settings, given, stored, strict=True)]
    if not isinstance(settings, Config):
        return stored
    spelt = {**_defaults(type(settings)), **upgrade_settings(written_for, type(settings), stored)}
    parts = {name: x for name, x in settings.settings().items() if name in spelt}
    return spelt | {name: _spelt_like(x, given[name], spelt[name], written_for) for name, x in parts.items()}


def _is_fixed(setting: str, model: Model) -> bool:
    top, *below = setting.split(".")
    if top != "model":
        return top in ("seed", "batch_size", "data", _FINGERPRINT)
    if not below:
        return True
    if below[-1] == "weights_file":  # Pretrained weights may move, since their `sha256` is fixed.
        return False
    optimizers = [path for path, part in walk(model, "model") if isinstance(part, Optimizer)]
    tunes_optimizer = any(setting.startswith(f"{path}.") for path in optimizers)
    return not (tunes_optimizer or {below[0], ".".join(below[:2])} & set(model.adjustable))


def _changes(step: int, stored: Any, given: Any, path: str) -> Iterator[Change]:
    if _summary(stored) != _summary(given):
        yield Change(step=step, setting=path, was=_summary(stored), now=_summary(given))
    elif isinstance(stored, dict):
        for key in (key for key in given if key in stored and key not in (TYPE, CODE)):
            yield from _changes(step, stored[key], given[key], f"{path}.{key}".lstrip("."))
    elif isinstance(stored, list):
        for index, (before, after) in enumerate(zip(stored, given, strict=True)):
            yield from _changes(step, before, after, f"{path}.{index}")


def _defaults(kind: type[Config]) -> dict[str, Any]:
    """Those that tpugan gives it, which a setting that the record lacks had."""
    ours = next(base for base in kind.__mro__ if base.__module__.startswith("tpugan."))
    fields = [x for x in dataclasses.fields(ours) if getattr(kind, x.name, None) is x.default]
    return {x.name: to_json(x.default) for x in fields if x.default is not dataclasses.MISSING}


def _summary(value: Any) -> Any:
    """A value without the settings of any part inside it. Code is compared only by its variables."""
    if isinstance(value, list):
        return [_summary(item) for item in value]
    if isinstance(value, dict):
        return plain_name(value[TYPE]) if TYPE in value else "your code" if CODE in value else sorted(value)
    return value
