"""A new run's first state, taken whole from another run's checkpoint."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from tpugan import files
from tpugan.errors import UserError
from tpugan.run.checkpoints import Checkpoints
from tpugan.run.record import Record
from tpugan.state import OPTIMIZERS, Weights

_AVERAGED = "averaged_"


class Source(NamedTuple):
    """What `--branch_from` names: a run, or one of its checkpoints."""

    path: str
    folder: str

    @classmethod
    def named(cls, given: str | os.PathLike[str]) -> "Source":
        path = files.absolute(given)
        is_checkpoint = os.path.basename(path).startswith("model.ckpt-") and not files.names_in(path)
        return cls(path, os.path.dirname(path) if is_checkpoint else path)

    def read(self) -> tuple[Record, Weights]:
        record, weights = Record.read(self.folder), Checkpoints(self.path).read_named()
        if weights is None:
            steps = ", ".join(map(str, Checkpoints(self.folder).steps())) or "none"
            raise UserError(
                f"There is no checkpoint at {self.path} to branch from. The run's steps: {steps}."
            )
        return record, weights


def branched(initial: Weights, stored: Weights) -> tuple[Weights, list[str]]:
    """`stored` with the variables of `initial`, and a note for each network or optimizer that it could not fill."""
    ours, theirs = _parts(initial), _parts(stored)
    weights, notes = dict(initial), [f"{part} is left out." for part in theirs if part not in ours]
    for part, shapes in ours.items():
        origin = part if part in theirs else part.removeprefix(_AVERAGED)
        if theirs.get(origin) == shapes:
            weights.update({part + name: stored[origin + name] for name in shapes})
            notes += [f"{part} starts as a copy of {origin}."] if origin != part else []
        elif part in theirs and not part.startswith(f"{OPTIMIZERS}/"):
            name = min(x for x in shapes.keys() | theirs[part] if shapes.get(x) != theirs[part].get(x))
            was, now = (list(x[name]) if name in x else "absent" for x in (theirs[part], shapes))
            raise UserError(
                f"A branch takes each network whole, and {part}{name} was {was} and is now {now}. "
                "To take only the layers that fit, use --warm_start."
            )
        else:
            notes.append(f"{part} starts afresh.")
    return weights, notes


def _parts(weights: Weights) -> Mapping[str, dict[str, tuple[int, ...]]]:
    """The shapes of the variables of the step, each network and each optimizer, by the rest of their names."""
    parts: dict[str, dict[str, tuple[int, ...]]] = {}
    for name, values in sorted(weights.items()):
        part = "/".join(name.split("/")[: 2 if name.startswith(f"{OPTIMIZERS}/") else 1])
        parts.setdefault(part, {})[name.removeprefix(part)] = values.shape
    return parts
