"""The folder, the experiment and the data that a call of `train` means, given what is already stored."""

import dataclasses
import os
from typing import Any

from tpugan import console, files
from tpugan.data import Data, Prepared, prepare
from tpugan.data.preparation import renewal, reopen
from tpugan.engines.engine import Cluster
from tpugan.errors import UserError
from tpugan.experiment import Recipe, load_recipe, recipe_name
from tpugan.run.branching import Source
from tpugan.run.checkpoints import Checkpoints
from tpugan.run.code import CODE_FILE
from tpugan.run.record import RECORD_FILE, Record, require_usable
from tpugan.run.script_code import script_file


def find_folder(experiment: Any, model_dir: str | os.PathLike[str] | None, source: Source | None) -> str:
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


def stored_record(folder: str) -> Record | None:
    has_begun = Checkpoints(folder).steps() and files.is_file(os.path.join(folder, RECORD_FILE))
    return Record.read(folder) if has_begun else None


def find_recipe(
    experiment: Any, folder: str, source: Source | None, cluster: Cluster, trust_code: bool
) -> tuple[Recipe, Record | None]:
    """What to train, before the flags change it, and the record of the run or the parent that it goes on from."""
    stored = stored_record(folder)
    if stored and stored.lacks_data:
        raise UserError(
            f"{folder} holds a model that was trained elsewhere, and stays as it is. Fine-tune it with "
            f"--branch_from={folder} --data=FOLDER and a new --model_dir."
        )
    earlier = stored or (stored_record(source.folder) if source else None)
    if not experiment:
        origin = source.folder if source and not stored else folder
        recipe = Record.read(origin).recipe(origin, trust_code)
    elif stored and stored.is_built_in and stored.name == experiment:
        recipe = _own_recipe(stored, folder, trust_code)
        if cluster.is_chief:
            console.say(f"{folder} goes on with its own settings and data, and the flags given here.")
    else:
        # A branch with other code than its parent's was written against today's defaults.
        is_old_code = stored or (source and _is_file_of(experiment, source.folder))
        recipe = load_recipe(experiment, earlier.written_for if earlier and is_old_code else None)
        recipe = dataclasses.replace(recipe, file=recipe.file or script_file(recipe.experiment))
    return _sized(recipe, cluster, stored, earlier) if recipe.experiment.on_accelerator else recipe, earlier


def _is_file_of(experiment: Any, folder: str) -> bool:
    if not isinstance(experiment, str | os.PathLike):
        return False
    paths = files.absolute(experiment), os.path.join(folder, CODE_FILE)
    return all(map(files.is_file, paths)) and len(set(map(files.read_bytes, paths))) == 1


def _own_recipe(stored: Record, folder: str, trust_code: bool) -> Recipe:
    """A run of a built-in experiment goes on from its record, whatever that experiment has since become."""
    recipe, built_in = stored.recipe(folder, trust_code), load_recipe(stored.name).experiment
    # The stored length is that of the last call, which may have been a short trial.
    steps = stored.planned_steps or built_in.steps
    experiment = recipe.experiment.replace(steps=steps, epochs=built_in.epochs)
    return dataclasses.replace(recipe, experiment=experiment, planned_steps=steps)


def find_data(data: Data, earlier: Record | None, is_named: bool) -> Prepared:
    """A run keeps its examples, and so does a branch that keeps its parent's data.

    is_named: whether the call asks for the source as it is now, so that files which have changed must be read.
    """
    if earlier and earlier.lacks_data and data.source == earlier.experiment["data"]["source"]:
        raise UserError("The model to fine-tune came without its data. Give it yours with --data.")
    own = None
    if earlier and earlier.has_data(data):
        own = reopen(data, earlier.data_fingerprint, earlier.prepared_path)
    if not own:
        prepared = prepare(data)
    elif not (prepare_anew := renewal(own, data)):
        prepared = own
    elif is_named:
        prepared = prepare_anew()
    else:
        note = f"The files of {data.source} have changed, and the run keeps the examples that it began with."
        prepared = dataclasses.replace(own, notes=(*own.notes, note))
    if not earlier or prepared.fingerprint != earlier.data_fingerprint:
        return prepared
    # The networks are built from the spec, and another cache of the same examples may say more or less of them.
    # Only a table's headers are taken from that, since they are no part of the fingerprint.
    fields = tuple(
        was.replace(columns=now.columns, table=now.table) if now.columns not in ((), was.columns) else was
        for was, now in zip(earlier.spec.fields, prepared.spec.fields, strict=True)
    )
    return dataclasses.replace(prepared, spec=earlier.spec.replace(fields=fields))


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
