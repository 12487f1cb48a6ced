"""`tpugan.train`: start a run, or carry on with the one in the model directory."""

import contextlib
import dataclasses
import os
from collections.abc import Iterable, Sequence
from typing import Any

from tpugan import files
from tpugan.data import Data
from tpugan.data.checksums import refusing_damage
from tpugan.engines.debug import DebugCluster
from tpugan.engines.gpu import gpu_settings
from tpugan.engines.placement import Placement
from tpugan.engines.selection import open_cluster
from tpugan.errors import UserError, brief
from tpugan.experiment import Experiment, Recipe
from tpugan.metrics.detection import ENOUGH_HELD_OUT
from tpugan.pretrained.network import pinned
from tpugan.run.branching import Source
from tpugan.run.checkpoints import Checkpoints
from tpugan.run.frozen_runs import with_frozen_runs
from tpugan.run.lock import training_lock
from tpugan.run.logs import last_validation
from tpugan.run.loop_state import LoopState
from tpugan.run.trained import TrainedRun
from tpugan.run.warm_start import WarmStart
from tpugan.serving.runner import Runner
from tpugan.serving.thresholds import store_threshold
from tpugan.shapes import has_shape
from tpugan.training.callbacks import Callback
from tpugan.training.finding import find_data, find_folder, find_recipe, stored_record
from tpugan.training.job import Job
from tpugan.training.loop import TrainingLoop, tidy_finished_run
from tpugan.training.plan import describe_plan
from tpugan.training.start import find_start
from tpugan.training.stopping import StopRequests
from tpugan.training.stretching import stretched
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
    folder = find_folder(experiment, model_dir, source)
    is_new = stored_record(folder) is None
    if is_new and (named := warm_start or branch_from):  # Before a download, or an hour of preparing data.
        Source.named(named).require_checkpoint("--warm_start" if warm_start else "--branch_from")
    recipe, earlier = find_recipe(experiment, folder, source, cluster, trust_code)
    overrides = [overrides] if isinstance(overrides, str) else list(overrides)
    changed = recipe.experiment.overridden(
        data=data, steps=steps, epochs=epochs, batch_size=batch_size, seed=seed, overrides=overrides
    )
    changed.require_even_shards(cluster.replicas)
    origin = (source.folder if source and is_new else folder) if earlier else None
    whole = with_frozen_runs(dataclasses.replace(recipe, experiment=changed), trust_code, origin, overrides)
    changed = whole.experiment
    if folder == changed.data.located().source:
        raise UserError(
            f"{folder} holds the data, and the run's files would join it. Choose another --model_dir."
        )
    changed = pinned(changed)
    prepared = find_data(changed.data, earlier, is_named=bool(experiment or data or is_new))
    changed.require_bearable_input(prepared.spec)
    examples = prepared.counts["train"]
    planned = max(recipe.experiment.total_steps(examples), recipe.planned_steps or 0)
    changed, notes = stretched(changed, changed.total_steps(examples), planned)
    if changed.written_for and whole.file:
        notes.append("Your code runs with the defaults and rules that the run began with. See the changelog.")
    lock = training_lock(folder) if cluster.is_chief else contextlib.nullcontext()
    with gpu_settings(where), lock, refusing_damage():
        recipe = dataclasses.replace(whole, experiment=changed)
        return _train(
            Job(changed, prepared, cluster, folder), recipe, minutes, warm_start, source, callbacks, notes
        )


def _train(
    job: Job,
    recipe: Recipe,
    minutes: float | None,
    warm_start: str | os.PathLike[str] | None,
    source: Source | None,
    callbacks: Sequence[Callback],
    notes: Sequence[str],
) -> TrainResult:
    cluster, folder, total = job.cluster, job.folder, job.total_steps
    start = find_start(job, recipe, warm_start, source)
    step, setup, resumed, warm = start.step, start.state.setup, start.loop, start.warm
    is_detector = bool(start.state.capabilities.detect)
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
            _store_threshold(job, is_detector)
        job.say(f"{folder} is already at step {step}. Raise --steps to train on.")
        cluster.wait_for_all()
        return TrainResult(step, None, folder, metrics=last_validation(folder))
    start.notes += notes
    job.say(describe_plan(job, start))
    weights = start.weights
    examples = job.training_data(setup, weights)
    del start  # A large model is then held once, by the engine.

    with (
        StopRequests(minutes) as requests,
        contextlib.closing(cluster.engine(setup, training=True)) as engine,
    ):
        engine.load(weights)
        del weights
        loop = TrainingLoop(job, examples, engine, setup, step, resumed, callbacks)
        loop.run(requests)
        cluster.wait_for_all()  # No worker leaves while the chief still saves.
    if cluster.is_chief and not loop.stopped_by.startswith("SIG"):
        _store_threshold(job, is_detector)
    seconds = loop.progress.seconds_per_step
    return TrainResult(loop.step, seconds, folder, loop.stopped_by, last_validation(folder), warm)


def _store_threshold(job: Job, is_detector: bool) -> None:
    """By the very function that will serve, in float32, so that the run then needs none of its data."""
    if not (is_detector and Checkpoints(job.folder).steps()):
        return
    with files.on_this_host():
        runner = Runner(TrainedRun(job.folder, experiment=job.experiment), "latest")
        if not (found := runner.threshold):
            return
    store_threshold(job.folder, runner.step, found)
    few = f" With under {ENOUGH_HELD_OUT}, it may reject over 5% of good ones." * (
        found["examples"] < ENOUGH_HELD_OUT
    )
    job.say(
        f"The threshold for anomalies is {found['threshold']:.4g}, from {found['examples']:,} held-out examples.{few}"
    )
