"""What is told of a run's progress. The report and the collapse watcher listen as a user's callback does."""

import dataclasses
from collections.abc import Mapping

from tpugan import console
from tpugan.experiment import Experiment
from tpugan.report import Report
from tpugan.run.collapse import DiversityHistory


@dataclasses.dataclass
class Run:
    """The run that a callback hears of. `step` is the number of steps that have finished."""

    model_dir: str
    experiment: Experiment
    step: int
    total_steps: int
    is_stopping: bool = False

    def stop(self) -> None:
        """Saves a checkpoint and ends `train`. The run can be resumed like any other."""
        self.is_stopping = True


class Callback:
    """Subclass it, override what you want to hear of, and pass an instance in `train`'s `callbacks`.

    It is called between steps, and only on the chief. It is not stored with the run.
    """

    def on_start(self, run: Run) -> None:
        """Comes first. `run.step` is above 0 if the run is resumed."""

    def on_log(self, run: Run, metrics: Mapping[str, float]) -> None:
        """Every `log_every` steps, with the mean of each loss since the last time."""

    def on_validation(self, run: Run, metrics: Mapping[str, float]) -> None:
        """After each validation, unless the data has no examples to validate on."""

    def on_checkpoint(self, run: Run, path: str) -> None:
        """After a checkpoint is written. `path` is what `branch_from` takes."""

    def on_end(self, run: Run) -> None:
        """Comes last, even if training has failed."""


class ReportWriter(Callback):
    def __init__(self, report: Report) -> None:
        self._report = report

    def on_log(self, run: Run, metrics: Mapping[str, float]) -> None:
        if run.step % run.experiment.validate_every:  # Or the scores are about to come.
            self._refresh(run, has_new_scores=False)

    def on_validation(self, run: Run, metrics: Mapping[str, float]) -> None:
        self._refresh(run, has_new_scores=True)

    def on_end(self, run: Run) -> None:
        self._report.write()

    def _refresh(self, run: Run, has_new_scores: bool) -> None:
        if run.step < run.total_steps and not run.is_stopping:
            self._report.refresh(has_new_scores)


class CollapseWatcher(Callback):
    def __init__(self, history: DiversityHistory) -> None:
        self._history = history

    def on_validation(self, run: Run, metrics: Mapping[str, float]) -> None:
        self._history.add(run.step, metrics)
        if "diversity" in metrics and (warning := self._history.warning()):
            console.warn(warning)
