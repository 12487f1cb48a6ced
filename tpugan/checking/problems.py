"""What a check finds."""

import dataclasses
from typing import Literal

Kind = Literal[
    "uneven_batch",
    "shard_dependent_layer",
    "model_error",
    "python_op",
    "random_op",
    "dynamic_shape",
    "compiler",
    "memory",
    "estimator",
]


@dataclasses.dataclass(frozen=True)
class Problem:
    kind: Kind
    message: str


def gibibytes(count: int) -> str:
    return f"{count / 2**30:,.2f} GiB"
