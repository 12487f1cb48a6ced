"""What `tpugan.evaluate` returns."""

import dataclasses
from typing import Any

from tpugan.run.scores import Best


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """The scores of one checkpoint. `dataclasses.asdict` of it is what `tpugan-eval --json` prints.

    step: None when two sources were compared.
    examples: the number of real examples.
    per_class: a conditional model's scores, by class name.
    record: the split, and for scores of samples the extractor, resize method and both counts.
    stored: whether the scores were found in the run, and not computed.
    best: the run's best checkpoint, if one is marked.
    checkpoints: for `all` and `watch`, every evaluation in turn. The fields above are the last one's.
    """

    step: int | None
    examples: int
    metrics: dict[str, float]
    per_class: dict[str, dict[str, float]] = dataclasses.field(default_factory=dict)
    warnings: list[str] = dataclasses.field(default_factory=list)
    record: dict[str, Any] = dataclasses.field(default_factory=dict)
    stored: bool = dataclasses.field(default=False, compare=False)
    best: Best | None = dataclasses.field(default=None, compare=False)
    checkpoints: list["Evaluation"] = dataclasses.field(default_factory=list)
