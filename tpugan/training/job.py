"""What the parts of one call of `tpugan.train` share."""

from typing import NamedTuple

from tpugan import console
from tpugan.data import Prepared
from tpugan.engines.engine import Cluster
from tpugan.experiment import Experiment


class Job(NamedTuple):
    experiment: Experiment
    prepared: Prepared
    cluster: Cluster
    folder: str

    @property
    def total_steps(self) -> int:
        return self.experiment.total_steps(self.prepared.counts["train"])

    def say(self, message: str) -> None:
        if self.cluster.is_chief:
            console.say(message)
