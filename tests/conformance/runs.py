"""Runs the tiny models that each `cases_*.py` beside this file lists."""

import runpy
from pathlib import Path
from typing import NamedTuple

from tpugan import Data, Model
from tpugan.checking.trials import with_sgd
from tpugan.testing import compared_runs

# By name: the arguments of a `Case`, or a function that takes a scratch folder and returns them.
CASES = {
    name: case
    for path in sorted(Path(__file__).parent.glob("cases_*.py"))
    for name, case in runpy.run_path(str(path))["CASES"].items()
}


class Case(NamedTuple):
    model: Model
    data: Data = Data("toy_faces:64", size=(8, 8), channels=3)
    # Of `tf.distribute`, which traces the step again for each one. JAX traces once, so it always gets four.
    replicas: int = 2
    steps: int = 3
    # Large enough that every kernel's update stands clear of rounding, which a test of the golden runs checks.
    learning_rate: float = 0.01

    @classmethod
    def named(cls, name, folder):
        return cls(**(CASES[name](folder) if callable(CASES[name]) else CASES[name]))

    def runs(self, placements):
        """Checks what `check_model` does, and returns the runs."""
        model = with_sgd(self.model, self.learning_rate)
        return compared_runs(model, self.data, placements, batch_size=8, steps=self.steps, tolerance=1e-4)
