"""What the training loop knows at a checkpoint, beside the weights. With it a resumed run logs the same rows."""

import dataclasses

from tpugan import files
from tpugan.errors import UserError
from tpugan.shapes import Int64, misshapen_key

FORMAT = 1
SUFFIX = ".loop.json"


@dataclasses.dataclass(frozen=True)
class LoopState:
    """It has a file only where it differs from these defaults.

    sums, counts: of each logged scalar, since the last row.
    is_scheduled: whether a run that was never stopped, on any machine, would have saved this step too.
    provisional: the splits whose rows at this step were written only because the run's time was up.
    """

    sums: dict[str, float] = dataclasses.field(default_factory=dict)
    counts: dict[str, Int64] = dataclasses.field(default_factory=dict)
    is_scheduled: bool = True
    provisional: list[str] = dataclasses.field(default_factory=list)

    @classmethod
    def read(cls, prefix: str) -> "LoopState":
        path = prefix + SUFFIX
        if not files.is_file(path):
            return cls()
        stored, names = files.read_json(path), {field.name for field in dataclasses.fields(cls)}
        if (
            misshapen_key(stored, cls) is None
            and stored.pop("format", None) == FORMAT
            and stored.keys() == names
        ):
            state = cls(**stored)
            if state.sums.keys() == state.counts.keys() and min(state.counts.values(), default=1) > 0:
                return state
        raise UserError(f"{path} is damaged. Delete it: only the next row of the log depends on it.")

    def write(self, prefix: str) -> None:
        if self == LoopState():
            files.remove(prefix + SUFFIX)
        else:
            files.write_json(prefix + SUFFIX, {"format": FORMAT, **dataclasses.asdict(self)})
