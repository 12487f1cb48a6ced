"""What training does at each validation: metrics on held-out examples, a cheap score and a sample sheet."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping

import numpy as np

from tpugan import console
from tpugan.data import eval_stream
from tpugan.data.spec import is_picture_shape
from tpugan.engines import inference
from tpugan.engines.inference import Arrays
from tpugan.errors import UserError
from tpugan.evaluation import image_sets
from tpugan.evaluation.conditions import model_hash, scoring_conditions
from tpugan.evaluation.default_features import is_colour
from tpugan.metrics.extractors import open_extractor
from tpugan.metrics.generated import NO_SCORES, Scores, score_generated
from tpugan.run.logs import RunLogs, read_metrics, sheet_paths
from tpugan.run.ranking import parse_criterion, run_criterion
from tpugan.run.record import Record
from tpugan.run.scores import PROVISIONAL, Result, ScoreBook
from tpugan.state import Setup
from tpugan.steps.logs import SCALAR
from tpugan.training import preview
from tpugan.training.job import Job
from tpugan.training.learned_score import DISTANCE, LearnedScore

_SHEET_CELLS = 64
_SPLIT = "validation"
_SAMPLE_METRICS = ("frechet_distance", "diversity")


def lacks_validation(job: Job, step: int) -> bool:
    """Whether one is due at the step that a run resumes from, and was cut off or never begun."""
    if not job.is_due(job.experiment.validate_every, step):
        return False
    if job.prepared.counts.get(_SPLIT):
        return not any((row["step"], row["split"]) == (step, _SPLIT) for row in read_metrics(job.folder))
    return _has_sheet(job.experiment.setup(job.prepared.spec)) and step not in sheet_paths(job.folder)


def _has_sheet(setup: Setup) -> bool:
    return bool(setup.capabilities.shown) and is_picture_shape(setup.data.image_shape)


class Validator:
    def __init__(self, job: Job, runner: inference.Inference, logs: RunLogs, book: ScoreBook) -> None:
        experiment, prepared, _, folder = job
        self._experiment = experiment
        self._prepared = prepared
        self._runner = runner
        self._logs = logs
        self._book = book
        self._model = model_hash(folder, Record.read(folder), experiment)
        self._examples = min(prepared.counts.get(_SPLIT, 0), experiment.validation_examples)
        self._scores_samples = (
            experiment.validation_scores and self._examples > 1 and image_sets.predicts_samples(runner.setup)
        )
        self._criterion = parse_criterion(experiment.best_by) if experiment.best_by else None
        self._has_chosen_ranking = False
        self.preview = preview.Preview(folder, self._draw_preview) if _has_sheet(runner.setup) else None
        self._learned = None
        if self._scores_samples:
            field = prepared.spec.field(image_sets.real_field(prepared, runner.setup))
            self._learned = LearnedScore(job, runner, book, self._model) if is_colour(field) else None

    def __call__(self, step: int, is_saved: bool, is_provisional: bool = False) -> dict[str, float]:
        """Validates the engine's current weights, logs the result and returns the metrics.

        is_saved: whether the step has a checkpoint that may be ranked.
        The row is written last, so a validation that has one is whole.
        """
        scores = self._sample(step) if _has_sheet(self._runner.setup) else NO_SCORES
        if self.preview:
            self.preview.discard()
        if not self._examples:
            return {}
        metric_fn = self._experiment.metric_fn
        metrics, _ = self._runner.means(self._prepared, _SPLIT, metric_fn, limit=self._examples)
        metrics.update(scores.metrics)
        self._store(step, metrics, scores, is_saved, is_provisional)
        if self._learned and is_saved:
            metrics = {**self._learned(step, is_provisional), **metrics}
        self._logs.write(_SPLIT, step, {SCALAR + name: value for name, value in metrics.items()})
        return metrics

    def describe(self, metrics: Mapping[str, float]) -> str:
        """For the terminal. Every validation has scores by random features, which cost next to nothing."""
        note = " (the last two by random features: weak scores)" if self._scores_samples else ""
        return console.metrics_text(metrics) + note

    def _sample(self, step: int) -> Scores:
        """Writes the sheet and scores the samples, in one pass if it can, as Estimator builds a graph for each."""
        setup, scored = self._runner.setup, self._examples if self._scores_samples else 0
        # A sheet cycles through the classes, while a score needs the data's own mix of them.
        one_pass = not setup.capabilities.is_conditional
        cells = self._examples_on(_SHEET_CELLS)
        with contextlib.closing(self._predictions(max(cells, scored) if one_pass else cells)) as batches:
            sheet, first = self._sheet(batches, cells)
            self._logs.write_sheet(step, sheet)
            if scored and one_pass:
                return self._score(lambda: itertools.chain(first, batches))
            next(batches, None)  # A TPU's session ends cleanly only once its input is exhausted.
        if not scored:
            return NO_SCORES
        labelled = image_sets.sample_stream(setup, self._prepared, _SPLIT, scored, scored)
        return self._score(lambda: self._runner.predictions(labelled, scored))

    def _draw_preview(self) -> np.ndarray:
        cells = self._examples_on(preview.CELLS)
        return self._sheet(iter([*self._predictions(cells)]), cells)[0]

    def _examples_on(self, cells: int) -> int:
        """How many a sheet of that many cells shows."""
        can, held_out = self._runner.setup.capabilities, inference.held_out_split(self._prepared)
        count = max(cells // len(can.shown), 1)
        return count if can.sample else min(count, self._prepared.counts[held_out])

    def _predictions(self, count: int) -> Generator[Arrays, None, None]:
        if self._runner.setup.capabilities.sample:
            return self._runner.predictions(inference.noise_stream(self._runner.setup, count), count)
        split = inference.held_out_split(self._prepared)
        return self._runner.predictions(
            functools.partial(eval_stream, self._prepared, split, limit=count), count
        )

    def _sheet(self, batches: Iterator[Arrays], cells: int) -> tuple[np.ndarray, list[Arrays]]:
        """Also returns the batches that it consumed."""
        setup, taken = self._runner.setup, [next(batches)]
        shown = setup.capabilities.shown
        while sum(len(batch[shown[0]]) for batch in taken) < cells:
            taken.append(next(batches))
        arrays = [np.concatenate([batch[name] for batch in taken])[:cells] for name in shown]
        return inference.sample_sheet(setup.model, arrays, bool(setup.capabilities.sample)), taken

    def _score(self, predictions: Callable[[], Iterable[Arrays]]) -> Scores:
        setup = self._runner.setup
        real = image_sets.stored_images(self._prepared, _SPLIT, self._examples, setup)
        generated = image_sets.generated_images(setup, predictions, self._examples)
        try:
            scores = score_generated(real, generated, open_extractor(), _SAMPLE_METRICS)
        except UserError as error:  # A score that fails must not stop the run.
            console.warn(f"Training goes on without scoring its samples. {error}")
            self._scores_samples = False
            return NO_SCORES
        # These scores only follow the run, so their counts and features call for no advice.
        return dataclasses.replace(
            scores, warnings=[x for x in scores.warnings if x.startswith("Low diversity")]
        )

    def _store(
        self, step: int, metrics: dict[str, float], scores: Scores, is_saved: bool, is_provisional: bool
    ) -> None:
        extractor = open_extractor() if scores.metrics else None
        count = self._examples
        conditions = scoring_conditions(
            self._model, self._prepared, _SPLIT, count, list(metrics), extractor, count, count
        )
        if is_provisional:
            conditions[PROVISIONAL] = True
        checkpoint = self._book.checkpoint_hash(step) if is_saved else None
        result = Result.of(step, checkpoint, conditions, metrics, scores)
        self._book.add(result)
        if not self._has_chosen_ranking:
            self._has_chosen_ranking = True
            self._choose_ranking(result)

    def _choose_ranking(self, first: Result) -> None:
        """By `best_by` if validation has that metric, and otherwise as if it were not set."""
        names, asked = first.trusted_metrics, self._criterion and self._criterion.metric
        if asked in names:
            self._learned = None
        elif asked and not (self._learned and asked == DISTANCE):
            console.warn(
                f"Training cannot rank by {asked!r}, so it ranks as if best_by were not set. "
                f"It can by: {', '.join([DISTANCE, *names] if self._learned else names)}."
            )
        if not self._learned and (criterion := run_criterion(self._experiment, names)):
            self._book.rank_by(criterion, first, "training")
