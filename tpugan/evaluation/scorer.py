"""Scoring the checkpoints of one run in one way."""

import dataclasses
import functools
from collections.abc import Sequence

import tensorflow as tf

from tpugan import console
from tpugan.data import Field, Prepared, eval_stream
from tpugan.data.spec import is_picture_shape
from tpugan.data.splits import VALIDATES_ON_TEST
from tpugan.engines import inference
from tpugan.engines.engine import Cluster, Engine
from tpugan.errors import UserError, unknown_name
from tpugan.evaluation import image_sets, per_example
from tpugan.evaluation.conditions import model_hash, scoring_conditions
from tpugan.evaluation.default_features import Features
from tpugan.metrics.extractors import Extractor
from tpugan.metrics.generated import NO_SCORES, Scores, score_generated
from tpugan.metrics.lpips import LPIPS_METRIC, LPIPSScore
from tpugan.metrics.names import FD_DINOV2, GENERATED_METRICS, RECONSTRUCTION_DISTANCES, choose_metrics
from tpugan.metrics.reconstruction import RECONSTRUCTION_METRICS
from tpugan.run.scores import Result
from tpugan.run.trained import TrainedRun
from tpugan.state import STEP, Setup, State, Weights
from tpugan.steps.inference import NLL, call_metric_fn

# Samples use a fixed batch size, since rounding varies with it and can change an 8-bit pixel.
_SAMPLE_BATCH = 64
_VECTOR_METRICS = ("mse", "mae")


@dataclasses.dataclass(frozen=True)
class Request:
    """The options of `evaluate` that decide a score. None means the default."""

    split: str | None
    data: str | None
    metrics: Sequence[str] | None
    features: Features
    count: int | None
    batch_size: int | None
    normal: str | None
    lpips: LPIPSScore


class Scorer:
    """Its constructor checks the request against the run. The engine starts only when a score is needed."""

    sample_metrics: Sequence[str] = GENERATED_METRICS

    def __init__(self, run: TrainedRun, cluster: Cluster, request: Request) -> None:
        self.run = run
        self._cluster = cluster
        self._request = request
        self._engines: dict[tuple[bool, ...], Engine] = {}
        self._has_checked_names = False
        self._notes: list[str] = []
        self._cost = ""
        # These hold for this call, whether its scores are computed or found, and are not stored.
        self.warnings: list[str] = []

        self._all_splits, self._split_name = self._open_data(request)
        _require_same_examples(run, self._all_splits, request.data)
        self._prepared, self._split = _chosen_split(self._all_splits, self._split_name)
        self._examples = self._prepared.counts[self._split]
        self._real_count, self._count = self._examples, request.count or self._examples
        # What samples are compared with: the data, its split, and the name of that.
        self._real = self._prepared, self._split, self._split_name
        # Only scores of the split that training validates on mark the best checkpoint, unless --best_by is given.
        held_out = inference.held_out_split(self._all_splits)
        self.ranks_by_default = (
            request.data is None and self._split_name != image_sets.EVERY_SPLIT and self._split == held_out
        )

        self._sampler, asked = self._sampling_setup(), request.metrics
        of_sets = {*(self.sample_metrics if self._sampler else ()), *RECONSTRUCTION_DISTANCES}
        self._mean_names = asked and [name for name in asked if name not in of_sets]
        if run.left_out:
            self._mean_names = self._means_of_bundle()
        estimates = NLL in (asked or ()) and run.setup.capabilities.log_likelihood is not None
        self._setup = dataclasses.replace(run.setup, estimates_likelihood=estimates)
        self._metric_fn = self._with_lpips if LPIPS_METRIC in (asked or ()) else run.experiment.metric_fn
        self._distance: str | None = None
        self._sample_names: Sequence[str] = ()
        self._extractor: Extractor | None = None
        if self._sampler:
            self._plan_sample_scores(self._sampler)
        self._plan_reconstruction_distance()
        if not (self._sampler or self._distance) and (request.features.named or request.count):
            raise UserError(f"{self._no_samples()}, so leave out --features and --count.")
        if run.setup.capabilities.sample and not (
            self._sampler or is_picture_shape(run.setup.data.image_shape)
        ):
            self.warnings.append(
                "Only pictures and tables are compared with real ones, so these means do not judge the samples."
            )
        self.conditions = scoring_conditions(
            model_hash(run.folder, run.record, run.experiment) + "".join(request.lpips.hashes.values()),
            self._prepared,
            self._split_name,
            self._examples,
            [
                *(["every mean"] if self._mean_names is None else self._mean_names),
                *self._sample_names,
                *filter(None, [self._distance]),
            ],
            self._extractor,
            self._count,
            self._real_count,
            self._real[2],
        )

    def __call__(self, weights: Weights, checkpoint: str | None) -> Result:
        means, scores = self._means(weights), self._sample_scores(weights)
        other = self._reconstruction_distance(weights)
        warnings = list(dict.fromkeys([*self._notes, *scores.warnings, *other.warnings]))
        record = {**other.record, **scores.record, "split": self._split_name}
        if scores.record:
            record["real_split"] = self._real[2]
        scores = Scores({**scores.metrics, **other.metrics}, scores.per_class, warnings, record)
        return Result.of(int(weights[STEP]), checkpoint, self.conditions, means, scores)

    def write_examples(self, weights: Weights, path: str) -> None:
        """The scores that are means over the examples, for each of them."""
        names, experiment = self._mean_names, self.run.experiment
        if names == []:
            raise UserError("Those --metrics compare whole sets, so --per_example has no score to write.")
        setup = dataclasses.replace(self._setup, evaluates=True)
        runner = self._runner(setup, weights, self._request.batch_size or experiment.batch_size)
        batches = runner.examples(self._prepared, self._split, self._metric_fn, self._reconstruction_names())
        chosen = ({name: scores[name] for name in names or scores} for _, scores in batches)
        per_example.write_table(path, self._prepared.names(self._split), chosen)

    def close(self) -> None:
        for engine in self._engines.values():
            engine.close()

    def _open_data(self, request: Request) -> tuple[Prepared, str]:
        """Every split, and the name of the one to score."""
        if not request.data:
            return self.run.own_data(), request.split or "validation"
        prepared, run = self.run.data(request.data), self.run
        was_trained_on = (
            prepared.fingerprint == run.record.data_fingerprint
            or run.settings_for(request.data).source == run.experiment.data.located().source
        )
        return prepared, request.split or ("validation" if was_trained_on else image_sets.EVERY_SPLIT)

    def _sampling_setup(self) -> Setup | None:
        return image_sets.sampling_setup(self.run.setup)

    def _sample_runner(self, setup: Setup, weights: Weights) -> inference.Inference:
        return self._runner(setup, weights, min(_SAMPLE_BATCH, self.run.experiment.batch_size))

    def _runner(self, setup: Setup, weights: Weights, batch_size: int) -> inference.Inference:
        if (kind := (setup.generates, setup.evaluates, setup.estimates_likelihood)) not in self._engines:
            self._engines[kind] = self._cluster.engine(setup, training=False)
        if self.run.left_out:
            # An engine wants every variable, though no score that is asked for reads these.
            weights = {**State.initial(self.run.setup, training=False).read(), **weights}
        self._engines[kind].load(weights)
        return inference.Inference(setup, self._cluster, self._engines[kind], batch_size)

    def _means_of_bundle(self) -> list[str]:
        """A loss may read a network that the bundle lacks, so only reconstructions are scored."""
        can, data = self.run.setup.capabilities, self.run.setup.data
        known = (*RECONSTRUCTION_METRICS, LPIPS_METRIC, NLL) if can.reconstruction else ()
        if refused := [name for name in self._mean_names or () if name not in known]:
            raise UserError(
                f"This bundle leaves out the {' and '.join(self.run.left_out)}, so it has no {refused[0]!r}. "
                "Leave out --metrics to see its scores, or score the run itself."
            )
        if self._mean_names is not None or not known:
            return list(self._mean_names or ())
        return list(RECONSTRUCTION_METRICS if data.field("image").is_picture else _VECTOR_METRICS)

    def _plan_sample_scores(self, setup: Setup) -> None:
        request, sampler = self._request, setup.capabilities
        asked = request.metrics and [name for name in request.metrics if name in GENERATED_METRICS]
        if asked == []:
            return
        if self._count > self._examples and not sampler.sample:
            raise UserError(
                f"This model makes one sample from each example, so --count can be {self._examples} at most."
            )
        if sampler.sample:
            self._choose_real(asked)
        if min(self._real_count, self._count) < 2:
            cause = (
                "Scores of samples compare distributions, so they need at least 2 images a side, and there "
                f"are {self._real_count} real and {self._count} generated."
            )
            if asked or request.features.named or request.count:
                raise UserError(f"{cause} Use a larger --split, --data or --count.")
            self._notes.append(f"{cause} They are left out.")
            return
        field = self._prepared.spec.field(image_sets.real_field(self._prepared, setup))
        extractor = self._choose_features(field)
        self._training = self._training_data() if asked is None or "copies" in asked else None
        self._sample_names = choose_metrics(
            asked,
            extractor,
            has_training=self._training is not None,
            has_labels=sampler.is_conditional,
        )

    def _choose_real(self, asked: Sequence[str] | None) -> None:
        """For a model that draws from noise: how many samples, and which real examples to compare them with."""
        self._count = self._request.count or max(self._examples, image_sets.ENOUGH_PICTURES)
        has_few = self._split == "validation" and self._examples < image_sets.ENOUGH_PICTURES
        if not self._request.split and (has_few or FD_DINOV2 in (asked or ())):
            prepared, name = image_sets.all_real(self._all_splits)
            self._real, self._real_count = (prepared, "train", name), prepared.counts["train"]

    def _plan_reconstruction_distance(self) -> None:
        request, can, field = self._request, self.run.setup.capabilities, self._prepared.spec.field("image")
        asked = [name for name in request.metrics or () if name in RECONSTRUCTION_DISTANCES]
        # Beside samples, --features and --count are about those.
        is_implied = can.realistic or (not self._sampler and bool(request.features.named or request.count))
        if not (can.reconstruction and is_picture_shape(field.shape)):
            if asked:
                raise self._unknown(asked[0], ())
            return
        if not (asked or (is_implied and request.metrics is None and self._examples > 1)):
            return
        if self._count > self._examples and not self._sample_names:
            raise UserError(
                f"Each example has one reconstruction, so --count can be {self._examples} at most."
            )
        names = [name.removeprefix("reconstruction_") for name in asked] or ["frechet_distance"]
        self._distance = f"reconstruction_{choose_metrics(names, self._choose_features(field))[0]}"

    def _choose_features(self, field: Field) -> Extractor:
        if self._extractor is None:
            request = self._request
            asked = request.metrics and [x for x in request.metrics if x not in (self._mean_names or ())]
            every_real = self._real[1] == "train" and request.split != "train"
            choice = request.features.choose(
                field, asked, self._real_count, self._count, request.count, every_real
            )
            self._extractor, self._real_count, self._count = choice.extractor, choice.real_count, choice.count
            self._cost = choice.cost
            self.warnings += choice.warnings
        return self._extractor

    def _training_data(self) -> Prepared | None:
        try:
            return self._all_splits if self._request.data is None else self.run.own_data()
        except UserError as error:
            self._notes.append(f"The samples were not checked for copies of the training examples. {error}")
            return None

    def _reconstruction_names(self) -> list[str]:
        possible = RECONSTRUCTION_METRICS if len(self.run.setup.data.image_shape) == 3 else _VECTOR_METRICS
        return [name for name in possible if self._mean_names is None or name in self._mean_names]

    def _with_lpips(self, tensors: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """The experiment's metrics and LPIPS, unless the run has a metric of its own by that name."""
        own = call_metric_fn(self.run.experiment.metric_fn, tensors)
        pair = inference.reconstructed_pictures(self.run.setup, tensors)
        if pair is None or LPIPS_METRIC in map(str.lower, [*own, *tensors]):
            return own
        return {**own, LPIPS_METRIC: self._request.lpips.open()(*pair)}

    def _means(self, weights: Weights) -> dict[str, float]:
        names, experiment = self._mean_names, self.run.experiment
        if names == []:
            return {}
        batch_size = self._request.batch_size or experiment.batch_size
        runner = self._runner(self._setup, weights, batch_size)
        reconstruction = self._reconstruction_names()

        def means(limit: int | None) -> dict[str, float]:
            found, _ = runner.means(self._prepared, self._split, self._metric_fn, reconstruction, limit)
            if missing := [name for name in names or () if name not in found]:
                raise self._unknown(missing[0], list(found))
            return found

        # The metrics' names are known only once the model runs, so check them on one batch first.
        if names and not self._has_checked_names and self._examples > 10 * batch_size:
            means(batch_size)
        self._has_checked_names = True
        found = means(None)
        return found if names is None else {name: found[name] for name in names}

    def _sample_scores(self, weights: Weights) -> Scores:
        if not (self._extractor and self._sampler and self._sample_names):
            return NO_SCORES
        self._say_cost()
        setup, count, training = self._sampler, self._count, self._training
        runner = self._sample_runner(setup, weights)
        prepared, split, name = self._real
        stream = image_sets.sample_stream(setup, prepared, split, self._real_count, count)
        images = functools.partial(image_sets.stored_images, setup=setup)
        return score_generated(
            dataclasses.replace(images(prepared, split, self._real_count), split=name),
            image_sets.generated_images(setup, lambda: runner.predictions(stream, count), count),
            self._extractor,
            # A score that cannot be computed is an error if it was named, and is otherwise left out.
            self._request.metrics and self._sample_names,
            training=images(training, "train", training.counts["train"]) if training else None,
        )

    def _reconstruction_distance(self, weights: Weights) -> Scores:
        if not (self._extractor and self._distance):
            return NO_SCORES
        self._say_cost()
        setup, count = self.run.setup, min(self._count, self._examples)
        name = self._distance.removeprefix("reconstruction_")
        runner = self._sample_runner(setup, weights)
        stream = functools.partial(eval_stream, self._prepared, self._split, limit=count)
        predictions = functools.partial(runner.predictions, stream, count)
        real = image_sets.stored_images(
            self._prepared, self._split, min(self._real_count, self._examples), setup, "image"
        )
        scores = score_generated(
            dataclasses.replace(real, split=self._split_name),
            image_sets.generated_images(setup, predictions, count, setup.capabilities.reconstruction),
            self._extractor,
            [name],
        )
        return dataclasses.replace(scores, metrics={self._distance: scores.metrics[name]})

    def _say_cost(self) -> None:
        if self._cost:
            console.say(self._cost)
            self._cost = ""

    def _unknown(self, name: str, found: Sequence[str]) -> UserError:
        if name == NLL:
            return UserError(
                "The metric 'nll' is for a VAE with a built-in loss, or a model that declares log_likelihood."
            )
        if name in ("auroc", "pixel_auroc"):
            return UserError(f"The metric {name!r} needs --normal, the class of the good examples.")
        if (
            f"reconstruction_{name}" in RECONSTRUCTION_DISTANCES
            and self.run.setup.capabilities.reconstruction
        ):
            return UserError(
                f"{self._no_samples()}. For its reconstructions, ask for 'reconstruction_{name}'."
            )
        if name in GENERATED_METRICS:
            return UserError(
                f"{self._no_samples()}, so it has no {name!r}. Leave out --metrics to see its own."
            )
        if name in (*RECONSTRUCTION_METRICS, LPIPS_METRIC, *RECONSTRUCTION_DISTANCES):
            return UserError(
                f"The metric {name!r} needs reconstructed pictures, which this model does not make. "
                "Leave out --metrics to see its own."
            )
        return unknown_name(
            "metric", name, [*found, *(self.sample_metrics if self._sampler else RECONSTRUCTION_METRICS)]
        )

    def _no_samples(self) -> str:
        return f"This {type(self.run.setup.model).__name__} generates no pictures"


def _chosen_split(prepared: Prepared, split: str) -> tuple[Prepared, str]:
    if split == image_sets.EVERY_SPLIT:
        return image_sets.as_one_split(prepared, prepared.counts), "train"
    if split == "test" and VALIDATES_ON_TEST in prepared.notes:
        return prepared, "validation"
    if split not in prepared.counts:
        other = inference.held_out_split(prepared)
        count = prepared.counts[other]
        kind = (
            f"{other} examples that it has" if other != "train" else "examples that it has, all for training"
        )
        raise UserError(
            f"The data has no {split} examples. Pass --split={other} to score the {count:,} {kind}."
        )
    return prepared, split


def _require_same_examples(run: TrainedRun, prepared: Prepared, source: str | None) -> None:
    wanted, found = run.setup.data, prepared.spec
    for field in wanted.fields:
        if field.name != "label" and not field.fits(other := found.field(field.name)):
            raise UserError(
                f"The run's {field.name} has {field.description}, and that of {source} has {other.description}. "
                "Give --data like the training data."
            )
    if run.setup.capabilities.takes_labels and found.class_names != wanted.class_names:
        names = [", ".join(spec.class_names[:10]) or "none" for spec in (wanted, found)]
        raise UserError(
            f"The run has {wanted.class_count} classes ({names[0]}), and {source} has {found.class_count} "
            f"({names[1]}). Give --data with the same classes."
        )
