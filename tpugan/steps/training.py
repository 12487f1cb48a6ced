"""The train step: sub-steps in order, each reduced over the global batch in one place."""

import collections
import functools
import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tpugan import step_context
from tpugan.data.sources.base import some_of
from tpugan.errors import UserError
from tpugan.layers.keras_stand_ins import added_losses
from tpugan.models import keras_terms
from tpugan.models.model import Model
from tpugan.models.network import Network
from tpugan.run.migrations import as_written_for
from tpugan.state import State
from tpugan.step_context import Replicas
from tpugan.steps.batches import Features, model_batch, require_per_example, row_count, split_parts
from tpugan.steps.logs import SCALAR, as_log
from tpugan.steps.stray_noise import stateful_noise

# By objective and variable path.
_Gradients = dict[tuple[str, str], tf.Tensor]
# Distinguishes the keys of an updater's statistics from those of gradients.
_STATISTIC = "statistic"


def due_at(model: Model, step: int) -> frozenset[int]:
    """The periods that are due in the next step, once `step` steps have finished."""
    return frozenset(period for period in _periods(model) if step % period == 0)


def due_sets(model: Model) -> list[frozenset[int]]:
    """Every value that `due_at` can take, the largest first."""
    periods = sorted(_periods(model))
    groups = (group for size in range(len(periods) + 1) for group in itertools.combinations(periods, size))
    possible = {due_at(model, math.lcm(*group)) for group in groups}
    return sorted(possible, key=lambda due: (-len(due), sorted(due)))


def train_step(
    state: State, features: Features, replicas: Replicas, due: frozenset[int]
) -> dict[str, tf.Tensor]:
    """Runs one step on this shard's rows and returns its logs, whose scalars cover the global batch.

    Call it inside a `tf.function`, which is what makes each update wait for the one before.
    """
    reached: set[str] = set()
    logs = _step(state, features, replicas, due, reached)
    fullest, *others = due_sets(state.setup.model)
    if due == fullest and _untrained(state, reached):
        for other in others:  # Traced and never run, to see whether the weights belong to other steps.
            step = functools.partial(_step, state, features, Replicas(), other, reached)
            tf.function(lambda step=step: step(), autograph=False).get_concrete_function()
        if problem := _untrained(state, reached):
            state.report(problem)
    if tf.inside_function() and (problem := stateful_noise(tf.compat.v1.get_default_graph())):
        state.report_noise(problem)
    return logs


def _untrained(state: State, reached: Collection[str]) -> str | None:
    """Describes what an objective lists and no gradient reaches."""
    model = state.setup.model
    for name in dict.fromkeys(itertools.chain(*model.schedule())):
        missed = [x.name for x in _networks_of(state, name) if not (x.layer.built or x.weights)]
        missed += [path for path in state.updaters[name].variables if path not in reached]
        if missed:
            return (
                f"No gradient of '{name}_loss' reaches {some_of(missed)}, which would never be trained. Use it in "
                "that loss, take its network out of the objective, or set its layer's `trainable` to False."
            )
    return None


def _step(
    state: State, features: Features, replicas: Replicas, due: frozenset[int], reached: set[str]
) -> dict[str, tf.Tensor]:
    """Adds the path of each variable that gets a gradient to `reached`."""
    model = state.setup.model
    parts = split_parts(features, state.setup.parts)
    logs: dict[str, tf.Tensor] = {}
    scalars = collections.defaultdict(list)
    with (
        as_written_for(state.setup.written_for),
        step_context.changed(
            step=tf.convert_to_tensor(state.step),
            replicas=replicas,
            training=True,
            due={period: period in due for period in _periods(model)},
        ),
    ):
        for index, objectives in enumerate(model.schedule()):
            microbatches = parts[index * model.accumulate : (index + 1) * model.accumulate]
            for name, value in _sub_step(state, objectives, microbatches, reached).items():
                if name.startswith(SCALAR):
                    scalars[name].append(value)
                else:
                    logs[name] = value
        with model_batch(state, parts[-1], state.setup.seed, "after_step") as batch:
            model.after_step(state.networks, batch)
    state.step.assign_add(1)
    return {**logs, **{name: tf.reduce_mean(values) for name, values in scalars.items()}}


def _periods(model: Model) -> set[int]:
    optimizers = (objective.optimizer for objective in model.objectives().values())
    return set(model.periods()).union(*(optimizer.periods() for optimizer in optimizers)) - {1}


def _sub_step(
    state: State, objectives: Sequence[str], parts: Sequence[Features], reached: set[str]
) -> dict[str, tf.Tensor]:
    model, replicas = state.setup.model, step_context.current().replicas
    learning = frozenset(network for name in objectives for network in model.objectives()[name].networks)
    # What this shard adds to each gradient, statistic and logged scalar.
    partial_sums: dict[Any, tf.Tensor] = {}
    fraction = 1 / (replicas.count * len(parts))
    for features in parts:
        # Waiting for the last part's gradients frees its activations first.
        with tf.control_dependencies(list(partial_sums.values())):
            features = {name: tf.identity(values) for name, values in features.items()}
        statistics = _statistics(state, objectives, features, fraction)
        with step_context.changed(learning=learning):
            gradients, logs = _gradients(state, objectives, features, fraction)
        reached.update(path for _, path in gradients)
        scalars = {name: value for name, value in logs.items() if name.startswith(SCALAR)}
        for key, value in (*gradients.items(), *statistics.items(), *scalars.items()):
            partial_sums[key] = partial_sums[key] + value if key in partial_sums else value
    totals = dict(zip(partial_sums, replicas.sum(list(partial_sums.values())), strict=True))
    for objective in objectives:
        if measured := {key[2]: totals[key] for key in statistics if key[1] == objective}:
            state.updaters[objective].update_statistics(measured)
        state.updaters[objective].apply({key[1]: totals[key] for key in gradients if key[0] == objective})
        keras_terms.apply_constraints(_networks_of(state, objective))
        model.after_update(state.networks, objective)
    return {name: totals.get(name, value) for name, value in logs.items()}


def _networks_of(state: State, objective: str) -> list[Network]:
    return [state.networks[name] for name in state.setup.model.objectives()[objective].networks]


def _statistics(
    state: State, objectives: Sequence[str], features: Features, fraction: float
) -> dict[tuple[str, str, Any], tf.Tensor]:
    """The updaters' statistics, such as K-FAC's covariances, for rows that make up `fraction` of the batch."""
    model = state.setup.model

    def extra_pass(objective: str, sampled: bool) -> tf.Tensor:
        with (
            step_context.changed(learning=frozenset(), updates_state=False, records_layers=True),
            model_batch(state, features, state.setup.seed, "train") as batch,
        ):
            if not sampled:
                results = model.losses(state.networks, batch, objectives)
                return _checked_loss(model, results, objective, features)
            losses = model.sampled_loss(state.networks, batch, objective)
        require_per_example("loss", "sampled_loss", losses, row_count(features))
        return losses

    return {
        (_STATISTIC, objective, key): value * fraction
        for objective in objectives
        for key, value in state.updaters[objective].measure(functools.partial(extra_pass, objective)).items()
    }


def _checked_loss(model: Model, results: Any, objective: str, features: Features) -> tf.Tensor:
    name = f"{objective}_loss"
    if not isinstance(results, Mapping) or name not in results:
        raise UserError(f"{type(model).__name__}.losses must return a dict that has {name!r}.")
    require_per_example("loss", name, results[name], row_count(features))
    return results[name]


def _gradients(
    state: State, objectives: Sequence[str], features: Features, fraction: float
) -> tuple[_Gradients, dict[str, tf.Tensor]]:
    """Gradients and logs for rows that make up `fraction` of the update's batch."""
    model = state.setup.model
    with (
        model_batch(state, features, state.setup.seed, "train") as batch,
        tf.GradientTape(persistent=len(objectives) > 1, watch_accessed_variables=False) as tape,
    ):
        for objective in objectives:
            tape.watch(list(state.updaters[objective].variables.values()))
        with added_losses() as added:
            results = model.losses(state.networks, batch, objectives)
        for objective in objectives:
            loss = _checked_loss(model, results, objective, features)
            if terms := keras_terms.regularization(_networks_of(state, objective), added):
                extra = tf.add_n(terms)
                results = {**results, f"{objective}_loss": loss + extra, f"{objective}_regularization": extra}
        logs = dict(as_log(model, name, value, fraction) for name, value in results.items())

    gradients = {}
    for objective in objectives:
        variables = state.updaters[objective].variables
        found = tape.gradient(logs[f"{SCALAR}{objective}_loss"], variables)
        if all(gradient is None for gradient in found.values()):
            raise UserError(f"'{objective}_loss' does not depend on any weight that its objective trains.")
        for path, gradient in found.items():
            if gradient is not None:
                gradients[objective, path] = tf.convert_to_tensor(gradient)  # An embedding's is sparse.
    return gradients, logs
