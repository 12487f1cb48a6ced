"""The scores kept with a run, and its best checkpoint.

Each result and each ranking is a file of its own, written whole, so that a trainer and any number of
evaluators need no lock. The best checkpoint is never stored: it follows from those files.
"""

import dataclasses
import hashlib
import json
import math
import os
import re
import time
from collections.abc import Collection
from typing import Any, Literal, TypeVar

import tensorflow as tf
from typing_extensions import TypedDict

from tpugan import files
from tpugan.errors import UserError
from tpugan.metrics.cautions import WEAK_SCORES, is_weak
from tpugan.metrics.extractors.dinov2 import labelled
from tpugan.metrics.generated import Scores
from tpugan.metrics.image_set import EVERY_SPLIT
from tpugan.metrics.names import TABLE
from tpugan.run.checkpoints import Checkpoints
from tpugan.run.logs import finite_or_none
from tpugan.run.migrations import upgrade_weak_warnings
from tpugan.run.ranking import Criterion
from tpugan.shapes import Int64, has_shape, misshapen_key

FORMAT = 1
SCORES_FOLDER = "scores"
# Among the conditions of a validation that was made only because the run's time was up.
PROVISIONAL = "provisional"
_RESULT = re.compile(r"step-(\d+)-\w+\.json")
_RANKING = re.compile(r"ranking-[\w-]+\.json")


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:20]


def examples_in_words(count: int, split: str) -> str:
    return f"{count:,} {'real' if split == EVERY_SPLIT else split} examples"


class _Conditions(TypedDict):
    data: str
    split: str
    examples: Int64
    model: str


class _Samples(TypedDict):
    extractor: str
    count: Int64


@dataclasses.dataclass(frozen=True)
class Result:
    """One scoring of one step.

    checkpoint: a hash of the checkpoint's content. None if that step was not saved.
    conditions: all else that decides the scores: `data`, `split`, `examples`, the `metrics` asked for,
        a hash of the `model` and its metric function, and how the `samples` were scored.
    sample_metrics: the metrics that compare samples with real images. The others are means over examples.
    """

    step: Int64
    checkpoint: str | None
    conditions: dict[str, Any]
    metrics: dict[str, float]
    sample_metrics: list[str] = dataclasses.field(default_factory=list)
    per_class: dict[str, dict[str, float]] = dataclasses.field(default_factory=dict)
    warnings: list[str] = dataclasses.field(default_factory=list)
    record: dict[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(
        cls, step: int, checkpoint: str | None, conditions: dict, means: dict[str, float], scores: Scores
    ) -> "Result":
        metrics, details = {**means, **scores.metrics}, (scores.per_class, scores.warnings, scores.record)
        return cls(step, checkpoint, conditions, metrics, list(scores.metrics), *details)

    def is_whole(self) -> bool:
        """Whether one that was read from a file has all that `basis` and `describe` need."""
        samples = self.conditions.get("samples")
        has_samples = has_shape(samples, _Samples) if self.sample_metrics else "samples" in self.conditions
        if not (self.step >= 0 and has_samples and has_shape(self.conditions, _Conditions)):
            return False
        return not self.sample_metrics or has_shape(self._real_count, Int64)

    def is_weak(self, metric: str) -> bool:
        """Whether it rests on random features."""
        return metric in self.sample_metrics and is_weak(self.conditions["samples"]["extractor"], metric)

    @property
    def has_weak_scores(self) -> bool:
        return any(map(self.is_weak, self.sample_metrics))

    @property
    def trusted_metrics(self) -> list[str]:
        """Those that may mark a best checkpoint unasked. Scores of pixels alone are no better than weak ones."""
        return [x for x in self.metrics if not (x in self.sample_metrics and self.has_weak_scores)]

    @property
    def extractor(self) -> str:
        count = self.record.get("feature_count")
        return labelled(self.conditions["samples"]["extractor"], count if isinstance(count, int) else None)

    @property
    def _real_count(self) -> int:
        return self.conditions["samples"].get("real_count", self.conditions["examples"])

    def basis(self, metric: str) -> str:
        """Two values of a metric can be compared only if their bases are equal."""
        own = "samples" if metric in self.sample_metrics else "model"
        names = ("data", "split", "examples", own, "normal")
        return digest(*(self.conditions[name] for name in names if name in self.conditions))

    def describe(self, metric: str) -> str:
        """What a metric was measured on, in words."""
        if metric not in self.sample_metrics:
            return examples_in_words(self.conditions["examples"], self.conditions["split"])
        samples = self.conditions["samples"]
        real = examples_in_words(self._real_count, samples.get("real_split", self.conditions["split"]))
        if samples["extractor"] == TABLE:
            return f"{samples['count']:,} samples against {real}"
        features = f"{self.extractor} features{', a weak score' if self.is_weak(metric) else ''}"
        return f"{samples['count']:,} samples against {real}, {features}"


@dataclasses.dataclass(frozen=True)
class Best:
    step: int
    metric: str
    value: float
    measured_on: str
    # How many of the remaining checkpoints have this score.
    among: int

    def __str__(self) -> str:
        alone = ", the only one scored so" if self.among == 1 else ""
        return f"step {self.step}, with {self.metric} {self.value:.6g} ({self.measured_on}){alone}"


@dataclasses.dataclass(frozen=True)
class _Ranking:
    metric: str
    higher: bool
    basis: str
    origin: str
    time: float


Stored = TypeVar("Stored", Result, _Ranking)


class ScoreBook:
    def __init__(self, folder: str) -> None:
        self._folder = os.path.join(folder, SCORES_FOLDER)
        self._checkpoints = Checkpoints(folder)
        # By file name. A cache, which also holds what could not be written to a read-only folder.
        self._results: dict[str, Result] = {}
        self._rankings: dict[str, _Ranking] = {}

    def checkpoint_hash(self, step: int) -> str | None:
        """The index holds a checksum of every variable, so its hash identifies the checkpoint."""
        try:
            return hashlib.sha256(files.read_bytes(f"{self._checkpoints.prefix(step)}.index")).hexdigest()
        except tf.errors.OpError:
            return None

    def find(self, step: int, checkpoint: str | None, conditions: dict[str, Any]) -> Result | None:
        return self._read(_result_name(step, checkpoint, conditions), Result) if checkpoint else None

    def add(self, result: Result) -> None:
        name = _result_name(result.step, result.checkpoint, result.conditions)
        self._results[name] = result
        content = {**dataclasses.asdict(result), "metrics": finite_or_none(result.metrics)}
        files.write_json(os.path.join(self._folder, name), {"format": FORMAT, **content})

    def sheet_path(self, result: Result) -> str:
        """Where the picture of a result's `worst` examples is, if it has one."""
        name = _result_name(result.step, result.checkpoint, result.conditions)
        return os.path.join(self._folder, f"{name.removesuffix('.json')}.png")

    def results(self, steps: Collection[int] | None = None) -> list[Result]:
        """Those of these steps, or all, oldest step first."""
        for name, step in self._result_files().items():
            wanted = name not in self._results and (steps is None or step in steps)
            if wanted and (result := self._read(name, Result)):
                self._results[name] = result
        ordered = [result for _, result in sorted(self._results.items())]
        return [result for result in ordered if steps is None or result.step in steps]

    def forget_after(self, step: int) -> None:
        """For a run that trains on from `step`: later results belong to weights that are gone."""
        files.remove_partials(self._folder)
        for name, scored_step in self._result_files().items():
            result = self._read(name, Result) if scored_step == step else None
            if scored_step > step or (result and PROVISIONAL in result.conditions):
                files.remove(os.path.join(self._folder, name))
                self._results.pop(name, None)

    def rank_by(self, criterion: Criterion, like: Result, origin: Literal["training", "eval"]) -> None:
        """From now on, marks the best of the checkpoints that were scored in the same way as `like`."""
        basis = like.basis(criterion.metric)
        name = f"ranking-{origin}-{digest(criterion, basis)}.json"
        self._rankings[name] = ranking = _Ranking(*criterion, basis, origin, time.time())
        files.write_json(os.path.join(self._folder, name), {"format": FORMAT, **dataclasses.asdict(ranking)})

    def winners(self, *, verified: bool = True, weak: bool = True) -> list[Best]:
        """Each ranking's best checkpoint, of those that can be read if `verified`. The first is the run's best.

        That is the ranking that has seen the latest checkpoint; on a tie, the last that an evaluator asked for.
        A ranking by weak scores, which a stored run may hold, comes after all others, and only if `weak`.
        """
        for name in filter(_RANKING.fullmatch, files.names_in(self._folder)):
            if ranking := self._read(name, _Ranking):
                self._rankings[name] = ranking
        steps = self._checkpoints.steps() if self._rankings else []
        hashes = {step: self.checkpoint_hash(step) for step in steps}
        current = [x for x in self.results(hashes) if x.checkpoint and x.checkpoint == hashes[x.step]]
        winners = []
        for ranking in self._rankings.values():
            metric = ranking.metric
            scored = {x.step: x for x in current if metric in x.metrics and x.basis(metric) == ranking.basis}
            finite = [x for x in scored.values() if math.isfinite(x.metrics[metric])]
            # The later checkpoint wins a tie.
            ranked = sorted(reversed(finite), key=lambda x: x.metrics[metric], reverse=ranking.higher)
            if top := next(
                (x for x in ranked if not verified or self._checkpoints.is_readable(x.step)), None
            ):
                best = Best(top.step, metric, top.metrics[metric], top.describe(metric), len(scored))
                is_trusted = not top.is_weak(metric)
                if is_trusted or weak:
                    winners.append(((is_trusted, max(scored), ranking.origin == "eval", ranking.time), best))
        return [best for _, best in sorted(winners, key=lambda pair: pair[0], reverse=True)]

    def best(self) -> Best | None:
        return next(iter(self.winners()), None)

    def _result_files(self) -> dict[str, int]:
        return {x: int(match[1]) for x in files.names_in(self._folder) if (match := _RESULT.fullmatch(x))}

    def _read(self, name: str, kind: type[Stored]) -> Stored | None:
        """None for a file that is missing, damaged or of another format: that score is computed again."""
        try:
            content = files.read_json(os.path.join(self._folder, name))
            if content.pop("format") != FORMAT:
                return None
            if kind is Result:
                content["metrics"] = {k: math.nan if x is None else x for k, x in content["metrics"].items()}
            stored = kind(**content)
        except (UserError, TypeError, KeyError, AttributeError):
            return None
        is_whole = misshapen_key(content, kind) is None and (
            not isinstance(stored, Result) or stored.is_whole()
        )
        if is_whole and isinstance(stored, Result) and stored.has_weak_scores:
            stored.warnings[:] = upgrade_weak_warnings(stored.warnings, WEAK_SCORES)
        return stored if is_whole else None


def _result_name(step: int, checkpoint: str | None, conditions: dict[str, Any]) -> str:
    return f"step-{step:012d}-{digest(checkpoint, conditions)}.json"
