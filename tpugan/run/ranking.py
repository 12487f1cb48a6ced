"""Which metric decides the best checkpoint, and in which direction."""

from collections.abc import Collection
from typing import NamedTuple

from tpugan.errors import UserError
from tpugan.experiment import Experiment
from tpugan.metrics.extractors.dinov2 import QUICK
from tpugan.metrics.names import FD_DINOV2, HIGHER_IS_BETTER, LOWER_IS_BETTER

# Noise, blur or a collapse scores well on these, so they rank checkpoints only if `best_by` names one.
_NOT_FOR_RANKING = ("copies", "density", "diversity", "precision", "recall", "sliced_wasserstein")
# What training's log calls the Fréchet distance by learned features.
LOGGED_DISTANCE = f"{QUICK}_distance"


class Criterion(NamedTuple):
    metric: str
    higher: bool


def higher_is_better(metric: str) -> bool | None:
    """None if the direction is unknown."""
    if metric in HIGHER_IS_BETTER or metric.endswith("accuracy"):
        return True
    return False if metric in LOWER_IS_BETTER or metric.endswith("_loss") else None


def parse_criterion(text: str) -> Criterion:
    """From `NAME`, `max:NAME` or `min:NAME`."""
    direction, _, metric = text.strip().lower().rpartition(":")
    metric = "frechet_distance" if metric == LOGGED_DISTANCE else metric
    higher = {"max": True, "min": False, "": higher_is_better(metric)}.get(direction)
    if higher is None or not metric:
        name = metric or "NAME"
        raise UserError(
            f"best_by={text!r} does not say which way is better. Write it as max:{name} or min:{name}."
        )
    return Criterion(metric, higher)


def run_criterion(experiment: Experiment, names: Collection[str]) -> Criterion | None:
    """The experiment's `best_by` if that is among these metrics, or else the first that measures quality."""
    if experiment.best_by and (criterion := parse_criterion(experiment.best_by)).metric in names:
        return criterion
    objectives = experiment.model.objectives()
    # Adversarial losses say nothing of quality, so a loss counts only when it is the model's only one.
    own_loss = [f"{name}_loss" for name in objectives] if len(objectives) == 1 else []
    others = [name for name in names if not name.endswith("_loss") and name not in _NOT_FOR_RANKING]
    for name in (
        FD_DINOV2,
        "fid",
        "frechet_distance",
        "pair_distance",
        "accuracy",
        *own_loss,
        "mse",
        *others,
    ):
        if name in names and (higher := higher_is_better(name)) is not None:
            return Criterion(name, higher)
    return None
