"""`tpugan.import_model`: a published model as an ordinary run, ready to use and to fine-tune."""

import dataclasses
import os
from types import ModuleType

import numpy as np

from tpugan import files
from tpugan.errors import UserError
from tpugan.experiment import Recipe
from tpugan.interchange import diffusers, ldm, stylegan2
from tpugan.interchange.imported import Imported
from tpugan.interchange.source import Published, open_published
from tpugan.run.checkpoints import Checkpoints
from tpugan.run.record import RECORD_FILE, Origin, Record, require_usable
from tpugan.state import STEP, State, Weights

# Each has `recognizes(published) -> bool` and `read(published) -> Imported`.
READERS: tuple[ModuleType, ...] = (diffusers, ldm, stylegan2)
_KNOWN = "diffusers' AutoencoderKL and VQModel, LDM's autoencoders, and NVIDIA's and rosinality's StyleGAN2"


@dataclasses.dataclass(frozen=True)
class Import:
    """What `import_model` wrote.

    model: the name of its class.
    parameters: how many values were read.
    origin: the `source`, its `file`, `format`, `sha256`, `revision` and `license`.
    """

    model_dir: str
    model: str
    parameters: int
    origin: Origin
    notes: list[str]


def import_model(source: str | os.PathLike[str], model_dir: str | os.PathLike[str]) -> Import:
    """Makes a run from a published model. It needs no PyTorch, and runs no code from the file.

    source: a file, a folder, or `OWNER/NAME` on Hugging Face, with any `@REVISION` and `/FILE` or `/FOLDER` after it.
    model_dir: a new or empty folder.
    """
    folder = files.absolute(model_dir)
    require_usable(folder)
    earlier = _earlier_import(folder)
    published = open_published(source)
    if earlier and earlier["sha256"] != published.sha256:
        raise UserError(f"{folder} holds an import of {earlier['source']}. Choose another --model_dir.")
    imported = _read(published)
    origin = Origin(
        source=published.source,
        file=published.file,
        format=imported.format,
        sha256=published.sha256,
        revision=published.revision,
        license=published.license,
    )
    del published  # A large model is then held twice at most.
    experiment = imported.experiment
    state = State.initial(experiment.setup(imported.spec), training=False)
    weights = _completed(imported, state, origin["file"])
    if not earlier:
        recipe = Recipe(
            imported.name, experiment, planned_steps=None if experiment.epochs else experiment.steps
        )
        record = Record.without_data(recipe, imported.spec).starting_at(0, None, state.capabilities)
        with files.writing_folder(folder) as partial:
            dataclasses.replace(record, origin=origin).write(partial, None)
            Checkpoints(partial).write(weights)
    parameters = sum(values.size for values in imported.weights.values())
    return Import(folder, type(experiment.model).__name__, parameters, origin, list(imported.notes))


def _earlier_import(folder: str) -> Origin | None:
    """The same command may be repeated, as a notebook's cell is. Anything else in the folder is refused."""
    if not (names := files.names_in(folder)):
        return None
    record = Record.read(folder) if RECORD_FILE in names else None
    if not (record and record.origin and record.lacks_data and Checkpoints(folder).steps() == [0]):
        raise UserError(f"{folder} already holds {names[0]}. Import into a new or empty --model_dir.")
    return record.origin


def _read(published: Published) -> Imported:
    for reader in READERS:
        if reader.recognizes(published):
            return reader.read(published)
    kind = published.config and published.config.get("_class_name")
    found = f"is a {kind}" if kind else "holds no model that tpugan knows"
    raise UserError(f"{published.path} {found}. tpugan imports {_KNOWN}.")


def _completed(imported: Imported, state: State, file: str) -> Weights:
    """Every variable, once those of the file are known to fit the networks."""
    for name, values in imported.weights.items():
        wanted = list(state.variables[name].shape)
        if list(values.shape) != wanted:
            raise UserError(
                f"{file} gives {name} the shape {list(values.shape)}, and its settings ask for {wanted}."
            )
        if not np.isfinite(values).all():
            raise UserError(f"{file} gives {name} values that are not finite.")
    others = {name: x for name, x in state.variables.items() if name not in imported.weights}
    assert all(name.startswith((STEP, *imported.fresh)) for name in others), list(others)
    return {**{name: np.array(x.numpy()) for name, x in others.items()}, **imported.weights}
