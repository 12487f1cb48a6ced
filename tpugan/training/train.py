"""`tpugan.train`: start a run, or carry on with the one in the model directory."""

import contextlib
import dataclasses
import os
from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from tpugan import console, files
from tpugan.data import Data, prepare
from tpugan.engines.gpu import gpu_settings
from tpugan.engines.placement import Placement
from tpugan.engines.selection import open_cluster
from tpugan.errors import UserError
from tpugan.experiment import Experiment, Recipe, load_recipe
from tpugan.run.checkpoints import Checkpoints
from tpugan.run.lock import training_lock
from tpugan.run.record import RECORD_FILE, Record, require_usable
from tpugan.run.resuming import check_resumable, check_same_variables
from tpugan.run.warm_start import WARM_START_FILE, WarmStart, warm_started
from tpugan.state import STEP, State, Weights, with_data_weights
from tpugan.tracebacks import describe_error
from tpugan.training.job import Job
from tpugan.training.loop import TrainingLoop
from tpugan.training.plan import describe_plan
from tpugan.training.stopping import StopRequests


@dataclasses.dataclass(frozen=True)
class TrainResult:
    """What `train` returns.

    seconds_per_step: the median after warm-up. None if there was nothing left to train.
    stopped_by: "steps", "minutes", "SIGINT", "SIGTERM" or "SIGHUP".
    metrics: those of the last validation.
    warm_start: what was copied and skipped, if this call began from another run's weights.
    """

    step: int
    seconds_per_step: float | None
    model_dir: str
    stopped_by: str = "steps"
    metrics: dict[str, float] = dataclasses.field(default_factory=dict)
    warm_start: WarmStart | None = None


def train(
    experiment: str | os.PathLike[str] | Experiment | None = None,
    *,
    model_dir: str | os.PathLike[str] | None = None,
    data: str | Data | None = None,
    steps: int | None = None,
    epochs: float | None = None,
    minutes: float | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    overrides: Iterable[str] = (),
    warm_start: str | os.PathLike[str] | None = None,
    trust_code: bool = False,
    **placement: Any,
) -> TrainResult:
    """Trains up to a total number of steps, so the same call resumes.

    experiment: a built-in name, a file or an `Experiment`. Without one, the run in `model_dir` goes on.
    data, steps, epochs, batch_size, seed, overrides: change the experiment. Overrides are `KEY=VALUE` strings.
    minutes: saves and stops after this long.
    warm_start: a run whose weights this one begins with, where they fit, if it has no checkpoint yet.
    trust_code: runs the code in a model directory that someone else trained.
    placement: `engine`, `replicas`, `tpu`, `tpu_zone`, `gcp_project`, `iterations_per_loop`, `xla` and
        `deterministic`.
    """
    if minutes is not None and not minutes > 0:
        raise UserError(f"--minutes must be above 0, not {minutes}.")
    where = Placement(**placement)
    cluster = open_cluster(where)
    recipe = _find_recipe(experiment, model_dir, trust_code)
    folder = files.absolute(model_dir or os.path.join("runs", recipe.name))
    require_usable(folder)
    if experiment and recipe.revision:
        recipe = _at_stored_revision(recipe, folder, trust_code, cluster.is_chief)
    changed = recipe.experiment.overridden(
        data=data, steps=steps, epochs=epochs, batch_size=batch_size, seed=seed, overrides=overrides
    )
    changed.require_even_shards(cluster.replicas)
    if folder == changed.data.located().source:
        raise UserError(
            f"{folder} holds the data, and the run's files would join it. Choose another --model_dir."
        )
    prepared = prepare(changed.data)
    with gpu_settings(where), training_lock(folder) if cluster.is_chief else contextlib.nullcontext():
        recipe = dataclasses.replace(recipe, experiment=changed)
        return _train(Job(changed, prepared, cluster, folder), recipe, minutes, warm_start)


def _find_recipe(experiment: Any, model_dir: str | os.PathLike[str] | None, trust_code: bool) -> Recipe:
    if experiment:
        return load_recipe(experiment)
    if not model_dir:
        raise UserError("Give --experiment (see --list), or the --model_dir of a run to continue.")
    folder = files.absolute(model_dir)
    return Record.read(folder).recipe(folder, trust_code)


def _at_stored_revision(recipe: Recipe, folder: str, trust_code: bool, is_chief: bool) -> Recipe:
    """The same command resumes a run even after its built-in experiment has been tuned."""
    if not (Checkpoints(folder).steps() and files.is_file(os.path.join(folder, RECORD_FILE))):
        return recipe
    stored = Record.read(folder)
    if stored.name != recipe.name or stored.code_folder or stored.revision >= recipe.revision:
        return recipe
    if is_chief:
        console.say(
            f"{folder} began with an earlier {recipe.name}, and keeps its own settings. "
            "For today's, choose another --model_dir."
        )
    earlier = stored.recipe(folder, trust_code)
    # The stored length is that of the last call, which may have been a short trial.
    length = {"steps": recipe.experiment.steps, "epochs": recipe.experiment.epochs}
    return dataclasses.replace(earlier, experiment=earlier.experiment.replace(**length))


def _train(
    job: Job, recipe: Recipe, minutes: float | None, warm_start: str | os.PathLike[str] | None
) -> TrainResult:
    experiment, prepared, cluster, folder = job
    record, checkpoints = Record.of(recipe, prepared), Checkpoints(folder)
    # A warm start that is still at step 0 may be repeated, with a smaller batch for instance.
    restarts = warm_start and checkpoints.steps() == [0] and files.is_file(f"{folder}/{WARM_START_FILE}")
    stored, changes = (None, []) if restarts else _stored_weights(record, experiment, folder)
    try:
        state = State.initial(experiment.setup(prepared.spec))
    except UserError:
        raise
    except Exception as error:  # Mismatched layers fail inside Keras, outside the user's code.
        raise UserError(f"The networks cannot be built. {describe_error(error)}") from error
    weights, warm = state.read(), None
    if stored is not None:
        check_same_variables(stored, weights, folder)
        weights = stored
        if warm_start:
            job.say(f"{folder} has a checkpoint of its own, so --warm_start is not used.")
    elif warm_start:
        weights, warm = warm_started(weights, warm_start)
    if stored is None:
        weights = with_data_weights(weights, experiment.model, prepared)
    step = int(weights[STEP])
    if cluster.total(step) != step * cluster.total(1):
        raise UserError(
            f"The workers found different checkpoints in {folder}. It must be a folder that all share."
        )
    if cluster.is_chief:
        checkpoints.clean_up(step)
        earlier = None if stored is None else Record.read(folder)
        record.starting_at(step, earlier, state.capabilities).write(folder, recipe.file)
        if warm:
            warm.write(folder)
            # From here on the run can resume without the other, and without the flag.
            checkpoints.write(weights)
    if step >= record.total_steps:
        job.say(f"{folder} is already at step {step}. Raise --steps to train on.")
        return TrainResult(step, None, folder)
    job.say(describe_plan(job, state, step, changes, warm))
    setup = state.setup
    del state, stored  # A large model is then held once, by the engine.

    with (
        StopRequests(minutes) as requests,
        contextlib.closing(cluster.engine(setup, training=True)) as engine,
    ):
        engine.load(weights)
        del weights
        loop = TrainingLoop(job, engine, step)
        loop.run(requests)
        cluster.total(0)  # No worker leaves while the chief still saves.
    return TrainResult(loop.step, loop.progress.seconds_per_step, folder, loop.stopped_by, loop.metrics, warm)


def _stored_weights(record: Record, experiment: Experiment, folder: str) -> tuple[Weights | None, list[str]]:
    """The checkpoint to resume from, if any, and the permitted changes to the experiment."""
    checkpoints = Checkpoints(folder)
    if not (checkpoints.steps() or tf.io.gfile.exists(os.path.join(folder, "checkpoint"))):
        return None, []
    if not tf.io.gfile.exists(os.path.join(folder, RECORD_FILE)):
        raise UserError(
            f"{folder} holds checkpoints that tpugan-train did not write. Choose another --model_dir."
        )
    changes = check_resumable(Record.read(folder), record, experiment.model, folder)
    return checkpoints.read_latest(), changes
