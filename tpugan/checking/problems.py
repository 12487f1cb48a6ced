"""What a check finds."""

import dataclasses
import re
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


def describe_xla_error(error: ValueError) -> str:
    """TensorFlow's message, without its advice on debugging TensorFlow."""
    if unsupported := re.search(r"on XLA_CPU_JIT: (\w+) \(No registered.*?node ([^}]+)", str(error)):
        return f"It has no {unsupported[1]} op for these types (at {unsupported[2]}). Write that part another way."
    return str(error).removeprefix("Failed getting HLO text: '").partition("\n")[0][:600]


def gibibytes(count: int) -> str:
    return f"{count / 2**30:,.2f} GiB"
