"""The one training loop. It owns logging, validation, saving and stopping for every engine."""

import contextlib
import functools
import gc
import re
import time

import numpy as np
import tensorflow as tf

from tpugan import console
from tpugan.engines.engine import Engine, Logs, training_input
from tpugan.engines.inference import Inference
from tpugan.errors import RunError
from tpugan.report import Report
from tpugan.run.checkpoints import Checkpoints
from tpugan.run.logs import RunLogs
from tpugan.run.scores import ScoreBook
from tpugan.steps.logs import SCALAR
from tpugan.training.job import Job
from tpugan.training.progress import Progress
from tpugan.training.stopping import StopRequests
from tpugan.training.validation import Validator


class TrainingLoop:
    def __init__(self, job: Job, engine: Engine, step: int) -> None:
        experiment, prepared, cluster, folder = job
        self.step = self._saved_step = step
        self.stopped_by = "steps"
        self.metrics: dict[str, float] = {}
        self._experiment = experiment
        self._cluster = cluster
        self._engine = engine
        self._checkpoints = Checkpoints(folder)
        self._saved_at = time.monotonic()
        self._total = job.total_steps
        setup = experiment.setup(prepared.spec)
        self._stream_from = functools.partial(training_input, prepared, setup)
        examples_per_step = experiment.batch_size * len(experiment.model.schedule())
        self.progress = Progress(step, self._total, examples_per_step, visible=cluster.is_chief)
        if cluster.is_chief:
            self._logs = RunLogs(folder, step)
            runner = Inference(setup, cluster, engine, experiment.batch_size)
            self._book = ScoreBook(folder)
            self._book.forget_after(step)
            self._report = Report(folder, self._book)
            self._validator = Validator(job, runner, self._logs, self._book)

    def run(self, requests: StopRequests) -> None:
        try:
            while self.step < self._total and self.stopped_by == "steps":
                before = self.step
                self._advance(requests)
                stop = self._agreed_stop(requests)
                overdue = time.monotonic() - self._saved_at > 60 * self._experiment.checkpoint_minutes
                if stop or overdue:
                    self._count(self._engine.finish(), requests)
                if stop and not (stop == "minutes" and self.step == self._total):
                    self.stopped_by = stop
                if self._cluster.is_chief:
                    self._record(before, overdue)
        except (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError) as error:
            raise self._failure("a worker or device was lost", error) from error
        except tf.errors.ResourceExhaustedError as error:
            cause = "memory ran out; lower --batch_size or raise model.accumulate"
            raise self._failure(cause, error) from error
        except tf.errors.OpError as error:  # Such as a cache that was deleted, or a model's own assertion.
            raise self._failure("an op failed", error) from error
        finally:
            self.progress.close()
            if self._cluster.is_chief:  # The curves matter most when a run has failed.
                with contextlib.suppress(RunError):
                    self._logs.flush()
                self._report.write()
        if self._cluster.is_chief:
            self._logs.close()

    def _advance(self, requests: StopRequests) -> None:
        experiment = self._experiment
        periods = (experiment.validate_every, experiment.checkpoint_every)
        until = min(self._total, *((self.step // period + 1) * period for period in periods))
        start = time.monotonic()
        steps = self._engine.advance(self._stream_from, experiment.batch_size, until)
        self.progress.add_call(len(steps), time.monotonic() - start)
        self._count(steps, requests)

    def _count(self, steps: list[Logs], requests: StopRequests) -> None:
        """Rows are logged at the same steps however many an engine takes in a call."""
        for logs in steps:
            self.step += 1
            for loss in (f"{objective}_loss" for objective in self._experiment.model.objectives()):
                if not np.isfinite(logs.get(SCALAR + loss, 0.0)):
                    raise self._diverged(loss)
            self.progress.add(logs, requests.seconds_left())
            if self.step % self._experiment.log_every == 0:
                self._log()

    def _log(self) -> None:
        if (logs := self.progress.take_logs()) and self._cluster.is_chief:
            self._logs.write("train", self.step, logs)

    def _agreed_stop(self, requests: StopRequests) -> str | None:
        """Workers must all stop at one step, whichever of them was asked."""
        signalled, out_of_time = requests.signal, requests.seconds_left() == 0
        total = self._cluster.total((bool(signalled) << 32) + out_of_time)  # Two counts in one all-reduce.
        workers_signalled, workers_out_of_time = divmod(total, 2**32)
        if workers_signalled:
            return signalled.name if signalled else "SIGTERM"
        return "minutes" if workers_out_of_time else None

    def _record(self, before: int, overdue: bool) -> None:
        experiment = self._experiment
        is_last = self.step == self._total or self.stopped_by != "steps"

        def is_due(period: int) -> bool:
            return is_last or self.step // period > before // period

        if is_last:
            self._log()
        # Saving comes first, so that a fault in validation loses no training.
        if is_due(experiment.checkpoint_every) or overdue:
            self._save()
        validates = is_due(experiment.validate_every) and not self.stopped_by.startswith("SIG")
        if validates:
            self.metrics = self._validator(self.step)
            if self.metrics:
                console.say(f"Validation at step {self.step}: {console.metrics_text(self.metrics)}")
        # Pruning comes last, when it is known which checkpoint is the best.
        if self._saved_step == self.step:
            self._checkpoints.prune(experiment.keep_checkpoints, [best.step for best in self._book.winners()])
        if not is_last and (validates or is_due(experiment.log_every)):
            self._report.refresh(has_new_scores=validates)
        if validates and not is_last:
            gc.collect()  # A validation's graphs have reference cycles, and would accumulate.

    def _save(self) -> None:
        weights = self._engine.weights()
        for name, values in weights.items():
            if not np.isfinite(values).all():
                raise self._diverged(f"the variable {name}")
        self._logs.keep_through(self.step)
        self._checkpoints.write(weights)
        self._saved_step, self._saved_at = self.step, time.monotonic()

    def _diverged(self, what: str) -> RunError:
        return RunError(
            f"At step {self.step}, {what} is not finite. {self._describe_saved()} "
            "Try a lower learning rate, or an optimizer's clip_norm."
        )

    def _failure(self, cause: str, error: tf.errors.OpError) -> RunError:
        # In TensorFlow's message, the cause is the last line before the list of nodes.
        lines = re.split(r"\n\s*\[\[", error.message)[0].strip().splitlines()
        detail = lines[-1].strip()[:300] if lines else type(error).__name__
        return RunError(
            f"Training stopped after step {self.step}: {cause} ({detail}). {self._describe_saved()}"
        )

    def _describe_saved(self) -> str:
        step = self._saved_step
        return f"The checkpoint of step {step} is intact." if step else "Nothing was saved."
