"""Checks that a model keeps the same-run promise. Call `check_model` on your own subclass, at a tiny size."""

import functools
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tpugan.checking.trials import Trial, with_sgd
from tpugan.console import counted
from tpugan.data import Data, eval_stream, prepare
from tpugan.engines.codes import training_data
from tpugan.engines.gpu import gpu_settings
from tpugan.engines.hardware import jax_obstacle
from tpugan.engines.inference import Inference, held_out_split
from tpugan.engines.placement import Placement
from tpugan.engines.selection import open_cluster
from tpugan.errors import require_known
from tpugan.experiment import Experiment
from tpugan.models import Model
from tpugan.run.frozen_runs import opened, with_frozen_weights
from tpugan.state import Setup, State, Weights, with_data_weights
from tpugan.tf_private import has_estimator

__all__ = ["check_model"]

# The rounding noise in a weight that starts at zero and whose true gradient is zero.
_NOISE_FLOOR = 1e-7
# Starting weights are changed by this fraction to see what rounding does, and runs may differ by so many times that.
_NUDGE, _MARGIN = 1e-6, 5
ONE_REPLICA = Placement(engine="distribute", replicas=1, tpu="")


class Outputs(NamedTuple):
    predictions: Weights
    # Of what the model evaluates.
    means: dict[str, float]

    def arrays(self) -> Weights:
        # One array, so that a mean which happens to be near zero is held to the scale of the others.
        return {**self.predictions, "the evaluation's means": np.array(list(self.means.values()))}


class Outcome(NamedTuple):
    """A run's weights at its start, after one step and at its end, and what the model then gives."""

    start: Weights
    after_one: Weights
    end: Weights
    outputs: Outputs

    def stages(self) -> list[Weights]:
        return [self.end, self.outputs.arrays(), self.after_one]


def check_model(
    model: Model,
    data: Data | None = None,
    *,
    batch_size: int = 8,
    steps: int = 3,
    replicas: Sequence[int] = (4,),
    tolerance: float = 1e-4,
    learning_rate: float = 0.01,
    engines: Sequence[str] | None = None,
) -> None:
    """Raises AssertionError unless the model trains alike on every engine and shard count, resumes exactly,
    and evaluates and predicts alike at any batch size.

    Adam and RMSProp are replaced by SGD, since they magnify rounding. So does a deep network with ReLUs or batch
    norm. If runs differ, the check therefore measures how far a nudge to the sixth digit of the starting weights moves
    each variable, and allows five times that, after the first step and at the end.

    data: by default, toy faces at 8x8.
    replicas: the counts to compare with one replica.
    tolerance: for each variable, as a fraction of its largest value.
    learning_rate: that of the SGD.
    engines: those to compare with one replica of `distribute`. By default, all that can run here.
    """
    data = data or Data("toy_faces:64", size=(8, 8), channels=3)
    places = [ONE_REPLICA, *placements(replicas, engines)]
    compared_runs(with_sgd(model, learning_rate), data, places, batch_size, steps, tolerance, nudges=2)


def placements(replicas: Sequence[int], engines: Sequence[Any] | None = None) -> list[Placement]:
    """Those that `check_model` compares with one replica of `distribute`."""
    if engines is None:
        engines = ["distribute", *(["estimator"] if has_estimator() else [] if jax_obstacle() else ["jax"])]
    several = [count for count in replicas if count != 1]
    counts: dict[str, Sequence[int | None]] = {
        "distribute": several,
        "estimator": [None],
        "jax": [1, *several],
    }
    require_known("engine", engines, counts)
    return [Placement(engine=name, replicas=count, tpu="") for name in engines for count in counts[name]]


def compared_runs(
    model: Model,
    data: Data,
    places: Sequence[Placement],
    batch_size: int,
    steps: int,
    tolerance: float,
    nudges: int = 0,
) -> list[Outcome]:
    """The run in each place. Raises AssertionError if one differs from the first."""
    for placement in sorted(places, key=lambda placement: -(placement.replicas or 1)):
        open_cluster(placement)  # Devices can be made only before any op runs.
    experiment = opened(Experiment(model, data))
    model, prepared = experiment.model, prepare(experiment.data)
    initial = State.initial(Setup(model, prepared.spec, seed=1, strict=True))
    start = with_frozen_weights(initial.read(), model)
    with tempfile.TemporaryDirectory() as folder:
        examples = training_data(initial.setup, start, prepared, open_cluster(places[0]), folder)
        trial = Trial(initial.setup, prepared, batch_size, examples)
        return _compared(
            trial, initial, with_data_weights(start, model, examples), places, steps, tolerance, nudges
        )


def _compared(
    trial: Trial,
    initial: State,
    start: Weights,
    places: Sequence[Placement],
    steps: int,
    tolerance: float,
    nudges: int,
) -> list[Outcome]:
    runs = [_run(trial, placement, start, steps, tolerance) for placement in places]
    first, last = runs[0], runs[-1]
    for objective, updater in initial.updaters.items():
        moved = any(not np.array_equal(start[path], first.end[path]) for path in updater.variables)
        _require(moved, f"Training changed no weight of the objective {objective!r}.")
    try:
        _compare(places, runs, tolerance, [{}, {}])
    except AssertionError:
        if not nudges:
            raise
        _compare(places, runs, tolerance, _rounding(trial, places[0], first, steps, nudges))
    # On the last engine, in a fresh graph, so that state which no checkpoint holds is lost.
    with gpu_settings(places[-1]), trial.engine(open_cluster(places[-1]), last.after_one) as engine:
        assert_same_weights(last.end, trial.train(engine, 1, steps), 0, "after resuming")
    return runs


def _compare(
    places: Sequence[Placement],
    runs: Sequence[Outcome],
    tolerance: float,
    allowances: Sequence[Mapping[str, float]],
) -> None:
    """Compares as many of the `stages` as there are `allowances`."""
    names = [f"{counted(x.replicas or 1, 'replica')} of the {x.engine} engine" for x in places]
    for name, run in zip(names[1:], runs[1:], strict=True):
        stages = zip(runs[0].stages(), run.stages(), (1, 10, 1), allowances, strict=False)
        for expected, actual, factor, allowed in stages:
            assert_same_weights(
                expected, actual, factor * tolerance, f"between {names[0]} and {name}", allowed
            )


def _rounding(
    trial: Trial, placement: Placement, first: Outcome, steps: int, nudges: int
) -> list[dict[str, float]]:
    """For each of the run's `stages`, how much of a difference in each array rounding can explain."""
    random, cluster = np.random.default_rng(0), open_cluster(placement)
    allowances = [dict.fromkeys(stage, 0.0) for stage in first.stages()]
    for _ in range(nudges):
        start = {
            name: np.asarray(x * random.normal(1, _NUDGE, x.shape), x.dtype) if x.dtype == np.float32 else x
            for name, x in first.start.items()
        }
        with gpu_settings(placement), trial.engine(cluster, start) as engine:
            after_one, end = trial.train(engine, 0, 1), trial.train(engine, 1, steps)
            outputs = _outputs(trial, Inference(trial.setup, cluster, engine, trial.batch_size))
        nudged = Outcome(start, after_one, end, outputs)
        for allowed, expected, actual in zip(allowances, first.stages(), nudged.stages(), strict=True):
            for name in allowed:
                allowed[name] = max(allowed[name], _MARGIN * _difference(expected[name], actual[name]))
    return allowances


def _difference(expected: np.ndarray, actual: np.ndarray) -> float:
    return np.abs(expected.astype(np.float64) - actual).max(initial=0)


def assert_same_weights(
    expected: Weights,
    actual: Weights,
    tolerance: float = 0,
    context: str = "",
    allowed: Mapping[str, float] | None = None,
) -> None:
    """Each variable must agree to `tolerance` times its largest value, plus what it is `allowed`; with 0, exactly."""
    _require(
        expected.keys() == actual.keys(), f"The names differ {context}: {expected.keys() ^ actual.keys()}"
    )
    for name, values in expected.items():
        _require(bool(np.isfinite(values).all()), f"{name} is not finite.")
        difference = _difference(values, actual[name])
        bound = tolerance and tolerance * np.abs(values).max(initial=0) + _NOISE_FLOOR
        bound += allowed[name] if allowed else 0
        _require(
            difference <= bound, f"{name} differs {context} by {difference:.3g}; the limit is {bound:.3g}."
        )


def _run(trial: Trial, placement: Placement, start: Weights, steps: int, tolerance: float) -> Outcome:
    cluster = open_cluster(placement)
    with gpu_settings(placement), trial.engine(cluster, start) as engine:
        after_one, end = trial.train(engine, 0, 1), trial.train(engine, 1, steps)
        outputs = _outputs(trial, Inference(trial.setup, cluster, engine, trial.batch_size))
        if placement.replicas == 1:
            alone = _outputs(trial, Inference(trial.setup, cluster, engine, 1))
            assert_same_weights(
                outputs.arrays(), alone.arrays(), tolerance, "between batch sizes outside training"
            )
        assert_same_weights(end, engine.weights(), 0, "after evaluating and predicting")
    return Outcome(start, after_one, end, outputs)


def _outputs(trial: Trial, inference: Inference) -> Outputs:
    split = held_out_split(trial.prepared)
    means, count = inference.means(trial.prepared, split, None, (), limit=trial.batch_size - 1)
    stream = functools.partial(eval_stream, trial.prepared, split, limit=count)
    batches = list(inference.predictions(stream, count))
    predictions = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
    return Outputs(predictions, means)


def _require(holds: bool, message: str) -> None:
    if not holds:
        raise AssertionError(message)
