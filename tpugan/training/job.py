"""What the parts of one call of `tpugan.train` share."""

from typing import NamedTuple

from tpugan import console
from tpugan.data import Prepared
from tpugan.engines.codes import training_data
from tpugan.engines.engine import Cluster
from tpugan.experiment import Experiment
from tpugan.state import Setup, Weights


class Job(NamedTuple):
    experiment: Experiment
    prepared: Prepared
    cluster: Cluster
    folder: str

    @property
    def total_steps(self) -> int:
        return self.experiment.total_steps(self.prepared.counts["train"])

    def is_due(self, period: int, step: int) -> bool:
        """Whether the work that is done every `period` steps, and at the end, follows `step`."""
        return step > 0 and (step % period == 0 or step == self.total_steps)

    def training_data(self, setup: Setup, weights: Weights) -> Prepared:
        return training_data(setup, weights, self.prepared, self.cluster, self.folder)

    def say(self, message: str) -> None:
        if self.cluster.is_chief:
            console.say(message)
