"""`--normal`: how well a run's scores tell one class, the good examples, from all the others."""

import contextlib
import dataclasses
import hashlib
import shlex
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tpugan import files
from tpugan.data import Prepared, pictures, prepare
from tpugan.data.sources.base import choose, some_of
from tpugan.engines import inference
from tpugan.engines.engine import Cluster
from tpugan.engines.inference import Arrays
from tpugan.errors import RunError, UserError, require_known
from tpugan.evaluation import per_example
from tpugan.evaluation.image_sets import EVERY_SPLIT
from tpugan.evaluation.per_example import ANOMALY_SCORE
from tpugan.evaluation.scorer import Request, Scorer
from tpugan.metrics import detection
from tpugan.metrics.generated import Scores
from tpugan.models.feature_autoencoder import with_heat
from tpugan.run.scores import Result, ScoreBook
from tpugan.run.trained import TrainedRun
from tpugan.state import STEP, Weights

_WORST = 12
_FEW_HELD_OUT = 19
_READ_ROWS = 32
# Raise this when the same examples would get other scores, so that stored ones are not found.
_SCORING = 2


class _Worst(NamedTuple):
    score: float
    row: int
    picture: np.ndarray
    map: np.ndarray


class AnomalyScorer(Scorer):
    """A model that declares `detect` has its own score and map. Any other autoencoder's are its squared error.

    That is in the model's own units, so each column of a table counts alike.
    """

    def __init__(self, run: TrainedRun, cluster: Cluster, request: Request) -> None:
        assert request.normal is not None
        if not (run.setup.capabilities.detect or run.setup.capabilities.reconstruction):
            raise UserError(
                f"--normal is for an autoencoder, and this is a {type(run.setup.model).__name__}."
            )
        if run.left_out:
            raise UserError(
                f"--normal needs the {run.left_out[0]}, which a bundle leaves out. Score the run itself."
            )
        super().__init__(run, cluster, dataclasses.replace(request, metrics=[]))
        self._asked, self._class_names = request.metrics, self._prepared.spec.class_names
        if not self._class_names:
            raise UserError(
                "--normal needs examples of two or more classes, and these have none. Give --data a folder with "
                "the good pictures in one subfolder and those with defects in others, or a table with a label."
            )
        self._normal = choose("class", request.normal, self._class_names)
        self._labels = self._prepared.labels_of(self._split)
        self._is_normal = self._labels == self._class_names.index(self._normal)
        self._own: Prepared | None = None
        try:
            self._own = run.own_data()
        except UserError as error:
            self._notes.append(f"There is no threshold, nor a check of what was trained on. {error}")
        self._unseen = np.ones(self._examples, bool)
        if self._own:
            self._require_trained_on_normal(self._own)
            self._unseen = self._absent_from(self._own, "train")
        if (counted := self._is_normal[self._unseen]).all() or not counted.any():
            which = "examples" if self._unseen.all() else "examples that were not trained on"
            raise UserError(
                f"{'All' if counted.any() else 'None'} of the {len(counted):,} {which} are of the class "
                f"{self._normal}, and the AUROC needs both kinds. Choose another --split or --data."
            )
        self.ranks_by_default = False
        self.conditions |= {
            "metrics": sorted(self._asked or ["every mean"]),
            "normal": [self._normal, self._own and self._own.fingerprint, _SCORING],
        }
        self._table: Arrays = {}

    def __call__(self, weights: Weights, checkpoint: str | None) -> Result:
        self._table, worst = self._scan(weights, self._prepared, self._split)
        scores, warnings = self._table[ANOMALY_SCORE][self._unseen], list(self._notes)
        labels, is_normal = self._labels[self._unseen], self._is_normal[self._unseen]
        metrics = {"auroc": detection.auroc(scores[is_normal], scores[~is_normal])}
        per_class = {
            name: {"count": len(own)}
            | ({} if name == self._normal else {"auroc": detection.auroc(scores[is_normal], own)})
            for label, name in enumerate(self._class_names)
            if len(own := scores[labels == label])
        }
        if self._own:
            warnings += self._add_threshold(self._own, weights, metrics)
        metrics |= {name: float(values.mean()) for name, values in self._table.items()}
        require_known("metric", self._asked or (), metrics)
        names = list(self._prepared.names(self._split))
        record: dict[str, Any] = {"split": self._split_name, "normal": self._normal}
        record["trained_on"] = int(np.sum(~self._unseen))
        record["worst"] = [[names[x.row], self._class_names[self._labels[x.row]], x.score] for x in worst]
        chosen = {name: metrics[name] for name in self._asked or metrics}
        result = Result.of(
            int(weights[STEP]), checkpoint, self.conditions, chosen, Scores({}, per_class, warnings, record)
        )
        if worst and not self.run.bundle:
            with contextlib.suppress(RunError):  # Storing the scores reports a run that is read-only.
                files.write_bytes(ScoreBook(self.run.folder).sheet_path(result), _sheet(worst))
        return result

    def write_examples(self, weights: Weights, path: str) -> None:
        table = self._table or self._scan(weights, self._prepared, self._split)[0]
        per_example.write_table(path, self._prepared.names(self._split), [table])

    def _open_data(self, request: Request) -> tuple[Prepared, str]:
        settings = self.run.experiment.data
        if request.data:
            prepared = self.run.data(request.data, labelled=True)
        elif settings.keep_classes:
            prepared = prepare(settings.replace(keep_classes=()))
        else:
            prepared = self.run.own_data()
        without_test = EVERY_SPLIT if request.data or settings.keep_classes else "validation"
        return prepared, request.split or ("test" if "test" in prepared.counts else without_test)

    def _require_trained_on_normal(self, own: Prepared) -> None:
        """Classes that the scored data does not know, such as the days of production, may all be good."""
        names = own.spec.class_names
        learnt = [names[x] for x in np.unique(own.labels_of("train"))] if names else []
        others = [
            x for x in learnt if x != self._normal and (self._normal in names or x in self._class_names)
        ]
        if others:
            raise UserError(
                f"The run was trained on the classes {some_of(learnt)}, so it has learnt {some_of(others)} as good. "
                f"Train a new one on the good examples alone, with "
                f"{shlex.quote(f'--set=data.keep_classes={self._normal}')}."
            )

    def _scan(self, weights: Weights, prepared: Prepared, split: str) -> tuple[Arrays, list[_Worst]]:
        """Every example's scores, and the pictures that score highest."""
        experiment, model = self.run.experiment, self.run.setup.model
        setup = dataclasses.replace(self.run.setup, evaluates=True)
        runner = self._runner(setup, weights, self._request.batch_size or experiment.batch_size)
        batches = runner.examples(prepared, split, experiment.metric_fn, ("mse",))
        stored = (
            x
            for batch in prepared.read(split, _READ_ROWS)
            for x in inference.in_eight_bits(prepared.spec, batch)["image"]
        )
        parts: list[Arrays] = []
        worst: list[_Worst] = []
        row = 0
        for tensors, scores in batches:
            maps = _maps(tensors)
            if ANOMALY_SCORE not in scores and "mse" not in scores:
                raise UserError(f"--normal needs {type(model).__name__}.evaluate to give an {ANOMALY_SCORE}.")
            score = scores[ANOMALY_SCORE if ANOMALY_SCORE in scores else "mse"]
            if setup.data.field("image").standardized and maps is not None:  # Its `mse` is in raw units.
                score = maps.mean(tuple(range(1, maps.ndim)), np.float64)
            parts.append({ANOMALY_SCORE: score, **scores})  # A model's own comes later, and wins.
            if setup.data.field("image").is_picture and maps is not None:
                for score, heat in zip(parts[-1][ANOMALY_SCORE], maps, strict=True):
                    worst.append(_Worst(float(score), row, next(stored), heat))
                    row += 1
                worst = sorted(worst, key=lambda x: -x.score)[:_WORST]
        table = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        if not np.isfinite(table[ANOMALY_SCORE]).all():
            raise RunError(
                "Some anomaly scores are not finite, so they cannot be ranked. Try an earlier --checkpoint."
            )
        return table, worst

    def _absent_from(self, own: Prepared, *splits: str) -> np.ndarray:
        """For each example, whether those splits of the run's own data have no exact copy of it."""
        known = {x for split in splits for x in _hashes(own, split)}
        return np.array([x not in known for x in _hashes(self._prepared, self._split)])

    def _add_threshold(self, own: Prepared, weights: Weights, metrics: dict[str, float]) -> Iterator[str]:
        scores, held_out = self._table[ANOMALY_SCORE], np.empty(0)
        if "validation" in own.counts:
            held_out = self._scan(weights, own, "validation")[0][ANOMALY_SCORE]
            if self._normal in own.spec.class_names:
                held_out = held_out[own.labels_of("validation") == own.spec.class_names.index(self._normal)]
        if len(held_out):
            metrics["threshold"] = threshold = detection.threshold(held_out)
            metrics["true_positive_rate"] = float(
                np.mean(scores[self._unseen & ~self._is_normal] > threshold)
            )
            # On the examples that chose the threshold, the rate would be 5% whatever the model.
            if len(new := scores[self._is_normal & self._absent_from(own, "train", "validation")]):
                metrics["false_positive_rate"] = float(np.mean(new > threshold))
        if len(held_out) < _FEW_HELD_OUT:
            outcome = "may reject over 5% of good ones" if len(held_out) else "is left out"
            yield (
                f"Training held out {len(held_out)} good examples, so the threshold {outcome}. "
                f"It needs {_FEW_HELD_OUT}: train with more, or with a higher data.validation."
            )


def _hashes(prepared: Prepared, split: str) -> Iterator[bytes]:
    for batch in prepared.read(split, _READ_ROWS):
        yield from (hashlib.sha256(example.tobytes()).digest() for example in batch["image"])


def _maps(tensors: Arrays) -> np.ndarray | None:
    if "anomaly_map" in tensors or not {"real_data", "reconstruction"} <= tensors.keys():
        return tensors.get("anomaly_map")
    return np.square(tensors["real_data"] - tensors["reconstruction"]).mean(-1, keepdims=True)


def _sheet(worst: list[_Worst]) -> bytes:
    """Each picture beside its heat map. Each map is scaled to its own peak."""
    shown, maps = np.stack([x.picture for x in worst]) / np.float32(255), np.stack([x.map for x in worst])
    heat = maps / np.maximum(maps.max((1, 2, 3), keepdims=True), 1e-12)
    with files.on_this_host():
        heated = with_heat(shown, heat).numpy()
    cells = np.stack([np.broadcast_to(shown[..., :3], heated.shape), heated], 1)
    return pictures.encode_png(
        pictures.sheet(np.rint(255 * cells).astype(np.uint8).reshape(-1, *heated.shape[1:]), 6)
    )
