"""What a format makes of a published model."""

import dataclasses

from tpugan.data import DataSpec
from tpugan.experiment import Experiment
from tpugan.state import Weights

# The `source` of an imported experiment's `Data`. The run records that it has none, and asks for --data.
NO_DATA = "no data"


@dataclasses.dataclass(frozen=True)
class Imported:
    """format: what kind of file it was, in a few words.
    name: what the run's experiment is called.
    experiment: the model, with settings that suit fine-tuning. Its data's source is `NO_DATA`.
    spec: the examples that the networks are built for.
    weights: the networks' variables, by their names in a checkpoint.
    fresh: the starts of the names of all other variables, which begin as in a new run.
    notes: what the user should know, such as each group of tensors that was left out and why.
    """

    format: str
    name: str
    experiment: Experiment
    spec: DataSpec
    weights: Weights
    fresh: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
