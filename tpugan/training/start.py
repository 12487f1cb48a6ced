"""Where a run starts: from its seed, its own checkpoint, or another run's weights or whole state."""

import dataclasses
import os

import tensorflow as tf

from tpugan import files
from tpugan.errors import UserError
from tpugan.experiment import Recipe
from tpugan.models.carrying import refitted
from tpugan.models.frozen import frozen_settings
from tpugan.report import REPORT_FILE
from tpugan.run.branching import Source, branched
from tpugan.run.bundles import THRESHOLD_FILE
from tpugan.run.checkpoints import Checkpoints
from tpugan.run.code import CODE_FILE, RunCode
from tpugan.run.frozen_runs import copies_in, with_frozen_weights
from tpugan.run.logs import METRICS_FILE, PREVIEW_FILE, read_metrics, sheet_paths
from tpugan.run.loop_state import LoopState
from tpugan.run.record import RECORD_FILE, Change, Origin, Parent, Record
from tpugan.run.resuming import changes_at, changes_scores, check_resumable, check_same_variables
from tpugan.run.warm_start import WARM_START_FILE, WarmStart, warm_started
from tpugan.state import STEP, State, Weights, with_data_weights
from tpugan.tracebacks import describe_error
from tpugan.training.job import Job


@dataclasses.dataclass
class Start:
    """earlier: the record of the run that it goes on from. is_stored: whether the run has these weights already."""

    state: State
    weights: Weights
    earlier: Record | None = None
    is_stored: bool = False
    changes: list[Change] = dataclasses.field(default_factory=list)
    loop: LoopState = dataclasses.field(default_factory=LoopState)
    warm: WarmStart | None = None
    parent: Parent | None = None
    notes: list[str] = dataclasses.field(default_factory=list)

    @property
    def step(self) -> int:
        return int(self.weights[STEP])

    def write(self, job: Job, recipe: Recipe) -> None:
        checkpoints = Checkpoints(job.folder)
        checkpoints.clean_up(self.step)
        record = dataclasses.replace(
            Record.of(recipe, job.prepared), parent=self.parent, origin=self._origin(job)
        )
        is_same_model = not any(changes_scores(x, job.experiment.model) for x in self.changes)
        scored = self.earlier.scored_model if self.earlier and self.is_stored and is_same_model else None
        if scored != record.experiment["model"]:
            record = dataclasses.replace(record, scored_as=scored)
        record.starting_at(self.step, self.earlier, self.state.capabilities, self.changes).write(
            job.folder, recipe.file
        )
        if self.warm:
            self.warm.write(job.folder)
        if (self.warm or self.parent or frozen_settings(job.experiment.model)) and not self.is_stored:
            # From here on the run can resume without the other, and without the flag.
            checkpoints.write(self.weights, self.loop)

    def _origin(self, job: Job) -> Origin | None:
        """A licence holds for all that is trained from the weights, or holds them."""
        if self.earlier:
            return self.earlier.origin
        sources = [x.source for x in (self.warm, *frozen_settings(job.experiment.model).values()) if x]
        folders = [Source.named(source).folder for source in sources]
        if frozen_settings(job.experiment.model):  # It may be beginning again, when the source has gone.
            folders += [job.folder] * (not all(map(tf.io.gfile.exists, folders)))
        origins = (Record.read(x).origin for x in folders if files.is_file(os.path.join(x, RECORD_FILE)))
        return next(filter(None, origins), None)


def find_start(
    job: Job, recipe: Recipe, warm_start: str | os.PathLike[str] | None, branch_from: Source | None
) -> Start:
    folder, steps = job.folder, Checkpoints(job.folder).steps()
    # A run that holds only the weights that it was given may begin again, with a smaller batch for instance.
    was_warm = files.is_file(f"{folder}/{WARM_START_FILE}")
    restarts = steps == [0] and (warm_start if was_warm else _began_with_frozen_run(job))
    if restarts or not (steps or tf.io.gfile.exists(os.path.join(folder, "checkpoint"))):
        _require_no_foreign_files(folder, recipe)
        return _branch(job, recipe, branch_from) if branch_from else _begin(job, warm_start)
    if not tf.io.gfile.exists(os.path.join(folder, RECORD_FILE)):
        raise UserError(
            f"{folder} holds checkpoints that tpugan-train did not write. Choose another --model_dir."
        )
    earlier = Record.read(folder)
    read_metrics(folder)  # Refuses a damaged file before anything is changed.
    if branch_from:
        _require_branch_of(branch_from, earlier.parent, folder)
    if branch_from and earlier.parent and steps == [earlier.parent["step"]]:
        return dataclasses.replace(_branch(job, recipe, Source(folder)), parent=earlier.parent)
    if (weights := Checkpoints(folder).read_latest()) is None:
        return _begin(job, warm_start)
    if warm_start:
        job.say(f"{folder} has a checkpoint of its own, so --warm_start is not used.")
    step = int(weights[STEP])
    changes = _changes(job, recipe, step, earlier, folder)
    check_resumable(changes, earlier, job.experiment, folder)
    state = _initial_state(job, strict=False)
    check_same_variables(weights, state.variables, folder)
    loop = LoopState.read(Checkpoints(folder).prefix(step))
    return Start(state, weights, earlier, True, changes, loop, parent=earlier.parent)


def _began_with_frozen_run(job: Job) -> bool:
    has_record = frozen_settings(job.experiment.model) and files.is_file(
        os.path.join(job.folder, RECORD_FILE)
    )
    return bool(has_record) and not Record.read(job.folder).parent


def _require_no_foreign_files(folder: str, recipe: Recipe) -> None:
    """A run that saved no checkpoint may begin again. Any other file with one of a run's names is the user's."""
    if files.is_file(os.path.join(folder, RECORD_FILE)):
        Record.read(folder)
        return
    paths = [
        os.path.join(folder, name)
        for name in (METRICS_FILE, REPORT_FILE, WARM_START_FILE, CODE_FILE, THRESHOLD_FILE, PREVIEW_FILE)
    ]
    for path in filter(files.is_file, [*paths, *sheet_paths(folder).values()]):
        if not (recipe.file and files.read_bytes(path) == recipe.file.code):
            raise UserError(f"A run would overwrite {path}. Move it, or choose another --model_dir.")


def _require_branch_of(source: Source, parent: Parent | None, folder: str) -> None:
    if not parent or parent["model_dir"] != source.folder:
        raise UserError(
            f"{folder} holds a run that is no branch of {source.folder}. Choose another --model_dir."
        )
    if source.step not in (None, parent["step"]):
        raise UserError(
            f"{folder} holds a branch from step {parent['step']:,} of {source.folder}, and not from step "
            f"{source.step:,}. Choose another --model_dir."
        )


def _begin(job: Job, warm_start: str | os.PathLike[str] | None) -> Start:
    state = _initial_state(job, strict=True)
    weights, warm = (
        warm_started(state.setup, state.read(), warm_start) if warm_start else (state.read(), None)
    )
    model, checkpoints, copies = job.experiment.model, Checkpoints(job.folder), {}
    if frozen_settings(model) and checkpoints.steps() == [0]:
        copies = copies_in(Record.read(job.folder), checkpoints.read(0), model)
    return Start(
        state, _with_data_weights(job, state, with_frozen_weights(weights, model, copies)), warm=warm
    )


def _with_data_weights(job: Job, state: State, weights: Weights) -> Weights:
    return with_data_weights(weights, job.experiment.model, job.training_data(state.setup, weights))


def _branch(job: Job, recipe: Recipe, source: Source) -> Start:
    earlier, stored = Record.read(source.folder), source.weights("--branch_from")
    step, state = int(stored[STEP]), _initial_state(job, strict=True)
    changes, model = _changes(job, recipe, step, earlier, source.folder), job.experiment.model
    # The parent has its own copy of each frozen run, unless the branch names another.
    copies = copies_in(earlier, stored, model)
    others = frozen_settings(model).keys() - copies
    initial = _with_data_weights(job, state, with_frozen_weights(state.read(), model, copies))
    stored = {name: x for name, x in stored.items() if name.partition("/")[0] not in others}
    stored |= {name: x for name, x in initial.items() if name.partition("/")[0] in others}
    stored, notes = refitted(initial, stored, model.carry_over(job.prepared.spec, initial, stored))
    weights, more_notes = branched(initial, stored)
    notes += more_notes
    # The parent's statistics are of other data, or of other codes.
    if others or earlier.data_fingerprint != job.prepared.fingerprint:
        weights = _with_data_weights(job, state, weights)
    theirs = LoopState.read(Checkpoints(source.folder).prefix(step))
    parent = Parent(model_dir=source.folder, step=step)
    return Start(
        state, weights, earlier, False, changes, LoopState(theirs.sums, theirs.counts), None, parent, notes
    )


def _changes(job: Job, recipe: Recipe, step: int, earlier: Record, folder: str) -> list[Change]:
    try:
        before = earlier.stored_code(folder)
    except UserError:  # A copy is missing, and is about to be written again.
        before = RunCode()
    codes = before, RunCode.of(recipe.file)
    return changes_at(step, earlier, Record.of(recipe, job.prepared), recipe.experiment, codes)


def _initial_state(job: Job, strict: bool) -> State:
    try:
        return State.initial(dataclasses.replace(job.experiment.setup(job.prepared.spec), strict=strict))
    except UserError as error:
        if job.prepared.notes:  # They often say why the data is not what the model needs.
            error.args = (" ".join([str(error), *job.prepared.notes]),)
        raise
    except Exception as error:  # Mismatched layers fail inside Keras, outside the user's code.
        raise UserError(f"The networks cannot be built. {describe_error(error)}") from error
