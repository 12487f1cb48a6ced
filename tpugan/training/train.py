"""`tpugan.train`: start a run, or carry on with the one in the model directory."""

import contextlib
import dataclasses
import os
from collections.abc import Iterable, Sequence
from typing import Any

from tpugan import console, files
from tpugan.data import Data, Prepared, prepare
from tpugan.data.checksums import refusing_damage
from tpugan.data.preparation import is_current, reopen
from tpugan.engines.debug import DebugCluster
from tpugan.engines.engine import Cluster
from tpugan.engines.gpu import gpu_settings
from tpugan.engines.placement import Placement
from tpugan.engines.selection import open_cluster
from tpugan.errors import UserError, brief
from tpugan.experiment import Experiment, Recipe, load_recipe, recipe_name
from tpugan.pretrained.network import pinned
from tpugan.run.branching import Source
from tpugan.run.checkpoints import Checkpoints
from tpugan.run.lock import training_lock
from tpugan.run.logs import last_validation
from tpugan.run.loop_state import LoopState
from tpugan.run.record import RECORD_FILE, Record, require_usable
from tpugan.run.warm_start import WarmStart
from tpugan.shapes import has_shape
from tpugan.training.callbacks import Callback
from tpugan.training.job import Job
from tpugan.training.loop import TrainingLoop, tidy_finished_run
from tpugan.training.plan import describe_plan
from tpugan.training.start import find_start
from tpugan.training.stopping import StopRequests
from tpugan.training.validation import lacks_validation


@dataclasses.dataclass(frozen=True)
class TrainResult:
    """What `train` returns.

    seconds_per_step: the median after warm-up. None if there was nothing left to train.
    stopped_by: "steps", "minutes", "callback", "SIGINT", "SIGTERM" or "SIGHUP".
    metrics: those of the run's last validation, whichever call made it.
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
    branch_from: str | os.PathLike[str] | None = None,
    callbacks: Sequence[Callback] = (),
    debug: bool = False,
    trust_code: bool = False,
    **placement: Any,
) -> TrainResult:
    """Trains up to a total number of steps, so the same call resumes.

    experiment: a built-in name, a file or an `Experiment`. Without one, the run in `model_dir` goes on.
    data, steps, epochs, batch_size, seed, overrides: change the experiment. Overrides are `KEY=VALUE` strings.
    minutes: saves and stops after this long.
    warm_start: a run whose weights this one begins with, where they fit, if it has no checkpoint yet.
    branch_from: a run, or one of its checkpoints, whose whole state and step this one begins with. Any setting
        may change. Without an `experiment`, that run's is used.
    callbacks: each hears of logs, validations and checkpoints, and may stop the run.
    debug: runs each step eagerly on one replica, whatever the placement, and traces a NaN to its source.
    trust_code: runs the code in a model directory that someone else trained.
    placement: `engine`, `replicas`, `tpu`, `tpu_zone`, `gcp_project`, `iterations_per_loop`, `xla` and
        `deterministic`.
    """
    if minutes is not None and not minutes > 0:
        raise UserError(f"--minutes must be above 0, not {minutes}.")
    if warm_start and branch_from:
        raise UserError("Give --warm_start, which takes weights alone, or --branch_from, but not both.")
    if not has_shape(callbacks, Sequence[Callback]):
        raise UserError(f"callbacks must be a list of instances of tpugan.Callback, not {brief(callbacks)}.")
    where = Placement(**placement)
    cluster = DebugCluster() if debug else open_cluster(where)
    source = Source.named(branch_from) if branch_from else None
    folder = _find_folder(experiment, model_dir, source)
    stored = _stored_record(folder)
    earlier = stored or (_stored_record(source.folder) if source else None)
    if not experiment:
        origin = source.folder if source and not stored else folder
        recipe = Record.read(origin).recipe(origin, trust_code)
    elif stored and stored.name == experiment and not stored.code_folder:
        recipe = _own_recipe(stored, folder, trust_code)
    else:
        recipe = load_recipe(experiment, earlier.written_for if earlier else None)
    if recipe.experiment.on_accelerator:
        recipe = _sized(recipe, cluster, stored, earlier)
    changed = recipe.experiment.overridden(
        data=data, steps=steps, epochs=epochs, batch_size=batch_size, seed=seed, overrides=overrides
    )
    changed.require_even_shards(cluster.replicas)
    if folder == changed.data.located().source:
        raise UserError(
            f"{folder} holds the data, and the run's files would join it. Choose another --model_dir."
        )
    changed = pinned(changed)
    prepared = _find_data(changed.data, earlier, is_named=bool(experiment or data or not stored))
    changed.require_bearable_input(prepared.spec)
    lock = training_lock(folder) if cluster.is_chief else contextlib.nullcontext()
    with gpu_settings(where), lock, refusing_damage():
        recipe = dataclasses.replace(recipe, experiment=changed)
        return _train(Job(changed, prepared, cluster, folder), recipe, minutes, warm_start, source, callbacks)


def _find_folder(experiment: Any, model_dir: str | os.PathLike[str] | None, source: Source | None) -> str:
    if not (experiment or model_dir):
        raise UserError(
            "--branch_from needs a --model_dir for the new run."
            if source
            else "Give --experiment (see --list), or the --model_dir of a run to continue."
        )
    folder = files.absolute(model_dir or os.path.join("runs", recipe_name(experiment)))
    require_usable(folder)
    if source and folder == source.folder:
        raise UserError(f"A branch leaves {folder} as it is, so give it a --model_dir of its own.")
    return folder


def _stored_record(folder: str) -> Record | None:
    has_begun = Checkpoints(folder).steps() and files.is_file(os.path.join(folder, RECORD_FILE))
    return Record.read(folder) if has_begun else None


def _own_recipe(stored: Record, folder: str, trust_code: bool) -> Recipe:
    """A run of a built-in experiment goes on from its record, whatever that experiment has since become."""
    recipe, built_in = stored.recipe(folder, trust_code), load_recipe(stored.name).experiment
    # The stored length is that of the last call, which may have been a short trial.
    steps = stored.planned_steps or built_in.steps
    experiment = recipe.experiment.replace(steps=steps, epochs=built_in.epochs)
    return dataclasses.replace(recipe, experiment=experiment, planned_steps=steps)


def _find_data(data: Data, earlier: Record | None, is_named: bool) -> Prepared:
    """A run keeps its examples, and so does a branch that keeps its parent's data.

    is_named: whether the call asks for the source as it is now, so that files which have changed must be read.
    """
    own = None
    if earlier and earlier.has_data(data):
        own = reopen(data, earlier.data_fingerprint, earlier.prepared_path)
    if own and is_current(own, data):
        return own
    if own and not is_named:
        note = f"The files of {data.source} have changed, and the run keeps the examples that it began with."
        return dataclasses.replace(own, notes=(*own.notes, note))
    return prepare(data)


def _sized(recipe: Recipe, cluster: Cluster, stored: Record | None, earlier: Record | None) -> Recipe:
    """The devices decide only when a run begins. `earlier` is the run's own record, or else its parent's."""
    here = "cpu" if cluster.kind == "CPU" else "accelerator"
    chosen = (earlier.sized_for if earlier else None) or ("cpu" if stored else here)
    if cluster.is_chief and chosen != here:
        console.say(f"The run keeps the settings that it began with, which are for the {chosen}.")
    elif cluster.is_chief and chosen == "accelerator":
        console.say(
            f"On an accelerator, {recipe.name} starts from {', '.join(recipe.experiment.on_accelerator)}."
        )
    sized = recipe.experiment.sized_for(accelerator=chosen == "accelerator")
    return dataclasses.replace(recipe, experiment=sized, sized_for=chosen)


def _train(
    job: Job,
    recipe: Recipe,
    minutes: float | None,
    warm_start: str | os.PathLike[str] | None,
    source: Source | None,
    callbacks: Sequence[Callback],
) -> TrainResult:
    cluster, folder, total = job.cluster, job.folder, job.total_steps
    start = find_start(job, recipe, warm_start, source)
    step, setup, resumed, warm = start.step, start.state.setup, start.loop, start.warm
    if cluster.total(step) != step * cluster.total(1):
        raise UserError(
            f"The workers found different checkpoints in {folder}. It must be a folder that all share."
        )
    if cluster.is_chief:
        start.write(job, recipe)
    # The last process may have been cut off after its last checkpoint.
    is_unfinished = (
        cluster.is_chief and step == total and (resumed != LoopState() or lacks_validation(job, step))
    )
    if step >= total and not cluster.total(is_unfinished):
        if cluster.is_chief and step == total:
            tidy_finished_run(job)
        job.say(f"{folder} is already at step {step}. Raise --steps to train on.")
        cluster.wait_for_all()
        return TrainResult(step, None, folder, metrics=last_validation(folder))
    job.say(describe_plan(job, start))
    weights = start.weights
    del start  # A large model is then held once, by the engine.

    with (
        StopRequests(minutes) as requests,
        contextlib.closing(cluster.engine(setup, training=True)) as engine,
    ):
        engine.load(weights)
        del weights
        loop = TrainingLoop(job, engine, setup, step, resumed, callbacks)
        loop.run(requests)
        cluster.wait_for_all()  # No worker leaves while the chief still saves.
    seconds = loop.progress.seconds_per_step
    return TrainResult(loop.step, seconds, folder, loop.stopped_by, last_validation(folder), warm)
