"""`tpugan.sample`: write what a checkpoint makes as pictures, sheets, animations or arrays."""

import os

import numpy as np

from tpugan import files
from tpugan.errors import UserError
from tpugan.run.resuming import CODE_HASH
from tpugan.run.scores import ScoreBook, digest
from tpugan.run.trained import TrainedRun
from tpugan.run.warm_start import WARM_START_FILE
from tpugan.sampling.codes import StoredCodes
from tpugan.sampling.folder import Destination
from tpugan.sampling.from_codes import FromCodes
from tpugan.sampling.from_examples import FromExamples
from tpugan.sampling.from_noise import FromNoise
from tpugan.sampling.inputs import reading
from tpugan.sampling.projected import Projected
from tpugan.sampling.writer import Samples
from tpugan.serving.arguments import whole_number
from tpugan.serving.runner import Runner

MAX_COUNT = 1_000_000
_DEFAULT_COUNTS = {
    "each": 64,
    "grid": 64,
    "per_class": 8,
    "interpolate": 16,
    "encode": 64,
    "rollout": 16,
    "mix": 6,
}


def sample(
    model_dir: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    count: int | None = None,
    seed: int | None = None,
    label: str | int | None = None,
    truncation: float = 1.0,
    data: str | os.PathLike[str] | None = None,
    grid: bool = False,
    per_class: bool = False,
    interpolate: bool = False,
    frames: int = 96,
    encode: bool = False,
    prediction: str | None = None,
    checkpoint: str | int = "latest",
    trust_code: bool = False,
    resize: bool = False,
    mix: bool = False,
    crossover: int | None = None,
    project: bool = False,
    project_steps: int = 300,
    decode: str | os.PathLike[str] | None = None,
) -> Samples:
    """Writes one picture a sample into the folder `out`; for a table `samples.csv`, and for arrays `samples.npy`.

    count, seed, label, truncation: as for `TrainedModel.generate`. For a roll-out, `label` is the action.
    data: the pictures for a model that takes them. By default, held-out ones.
    prediction: another of the model's predictions for those pictures than the usual one.
    grid, per_class, interpolate, encode: write instead one sheet, a sheet with a row for each class, a GIF
        of a walk between latents, or the pictures' codes.
    frames: the length of that GIF, or of a next-frame model's roll-out.
    resize: brings `data` to the training size, although the model could take each picture at its own.
    mix: writes instead a sheet whose cells take the first `crossover` styles from their row, and the rest from
        their column. By default, half of each.
    project: searches for the latents of `data` for `project_steps` steps, and writes them with what they make.
    decode: an .npy or .npz file of codes or tokens, to write the pictures of.
    checkpoint, trust_code: as for `load`.
    """
    asked = {"per_class": per_class, "interpolate": interpolate, "encode": encode, "mix": mix}
    views = [name for name, wanted in asked.items() if wanted]
    if len(views) > 1 or (encode and grid):
        raise UserError(f"Give only one of --{' and --'.join([*views, 'grid'] if grid else views)}.")
    if project and (views or prediction or truncation != 1):
        other = views[0] if views else "prediction" if prediction else "truncation"
        raise UserError(f"Give only one of --project and --{other}.")
    others = {"data": data, "project": project, "prediction": prediction, "truncation": truncation != 1}
    if decode is not None and (given := [*views, *filter(others.get, others)]):
        raise UserError(f"Give only one of --decode and --{given[0]}.")
    if crossover is not None and not mix:
        raise UserError("--crossover is for --mix.")
    view = views[0] if views else "grid" if grid else "each"
    if count is not None and whole_number("--count", count, 1) > MAX_COUNT:
        raise UserError(f"--count is limited to {MAX_COUNT:,}. For more, use tpugan.load(...).generate.")
    if data and not isinstance(data, str | os.PathLike):
        raise UserError(f"`data` takes a path or a source's name, not a {type(data).__name__}.")
    files.require_folder(out := files.absolute(out), "--out")
    run = TrainedRun(model_dir, trust_code)
    if run.setup.capabilities.next_frame and view == "each" and not (prediction or decode):
        view = "rollout"
    if count is None and (not (data or decode) or view not in ("each", "encode")):
        count = _DEFAULT_COUNTS[view]
    runner = Runner(run, checkpoint)
    source = os.fspath(data) if data else None
    # Another count, or a later step of the same run, gives a new version of the same files.
    choices = [
        _identity(run),
        run.setup.seed if seed is None else seed,
        label,
        float(truncation),
        checkpoint,
        view,
    ]
    choices += [prediction, resize, crossover, project, source and run.settings_for(source).source]
    choices.append(decode and files.absolute(decode))
    destination = Destination(out, digest(*map(str, choices)), reading(run, source))
    request = (runner, destination, view, seed, label, whole_number("--frames", frames, 2))
    if decode is not None:
        with StoredCodes(files.absolute(decode)) as codes:
            return FromCodes(*request, codes, count).write()
    if project:
        steps = whole_number("--project_steps", project_steps, 1)
        return Projected(*request, run, source, count, steps).write()
    if mix and not run.setup.capabilities.styles:
        raise UserError(f"This {runner.model_name} has no styles to mix. A StyleGAN2 has.")
    if count and run.setup.capabilities.makes_samples and not (data or encode or prediction):
        return FromNoise(*request, np.arange(count), truncation, crossover).write()
    if run.setup.capabilities.sample:
        raise UserError(
            f"This {runner.model_name} draws from noise and takes no pictures. "
            "Leave out --data, --encode and --prediction, or find the pictures' latents with --project."
        )
    if per_class or mix or truncation != 1:
        raise UserError(
            "--mix, --per_class and --truncation are for new samples, not for those made from pictures."
        )
    return FromExamples(*request, run, source, count, prediction, resize).write()


def _identity(run: TrainedRun) -> str:
    """Tells runs apart wherever they lie. Training one further leaves it the same."""
    record, experiment = run.record, run.experiment
    edits = [change["was"] for change in record.changes if change["setting"] == CODE_HASH]
    first_code = edits[0] if edits else record.stored_code(run.folder).hash
    warm_start = os.path.join(run.folder, WARM_START_FILE)
    origin = record.parent or (files.is_file(warm_start) and files.read_bytes(warm_start).hex())
    # Bundles of the same settings differ only in their weights.
    bundled = ScoreBook(run.folder).checkpoint_hash(run.bundle["step"]) if run.bundle else None
    data = bundled or record.data_fingerprint or record.origin
    ours = record.name, record.scored_model, data, first_code, origin
    return digest(*ours, experiment.seed, experiment.batch_size, experiment.precision)
