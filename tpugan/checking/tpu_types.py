"""Cloud TPU slices, by the names that `gcloud --accelerator-type` takes."""

import dataclasses
import math

from tpugan.errors import UserError, unknown_name

_FLAT = ("2x2", "2x4", "4x4", "4x8", "8x8", "8x16", "16x16", "16x32", "32x32")
_CUBIC = ("2x2x1", "2x2x2", "2x2x4", "2x4x4", "4x4x4", "4x4x8", "4x8x8", "8x8x8", "8x8x16", "8x16x16")
# The TensorCores on a chip, which a name counts, and the arrangements of chips.
_GENERATIONS = {
    "v2": (2, ("2x2", "4x4", "8x8", "8x16", "16x16")),
    "v3": (2, ("2x2", *_FLAT[2:])),
    "v4": (2, _CUBIC),
    "v5e": (1, ("1x1", *_FLAT[:-2])),
    "v5p": (2, _CUBIC),
    "v6e": (1, ("1x1", *_FLAT[:-2])),
}


@dataclasses.dataclass(frozen=True)
class TpuType:
    generation: str
    topology: str

    @classmethod
    def named(cls, name: str) -> "TpuType":
        generation, _, size = name.strip().lower().replace("v5litepod", "v5e").partition("-")
        if generation not in _GENERATIONS:
            raise unknown_name("TPU type", name, [f"{generation}-8" for generation in _GENERATIONS])
        slices = {tpu.name: tpu for tpu in (cls(generation, x) for x in _GENERATIONS[generation][1])}
        if tpu := slices.get(f"{generation}-{size}"):
            return tpu
        raise UserError(f"There is no TPU type {name!r}. Choose from: {', '.join(slices)}.")

    @property
    def name(self) -> str:
        return f"{self.generation}-{self.chips * _GENERATIONS[self.generation][0]}"

    @property
    def chips(self) -> int:
        return math.prod(map(int, self.topology.split("x")))

    @property
    def is_megacore(self) -> bool:
        """Whether a chip's two TensorCores share their memory and act as one."""
        return self.generation in ("v4", "v5p")

    @property
    def cores(self) -> int:
        """The replicas that share a batch."""
        return self.chips * (1 if self.is_megacore else _GENERATIONS[self.generation][0])

    @property
    def hosts(self) -> int:
        return 1 if self.cores <= 8 and not self.is_megacore else self.chips // 4
