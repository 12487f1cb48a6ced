"""`tpugan.export`: a checkpoint in a format that runs or loads without tpugan."""

import dataclasses
import os
from collections.abc import Callable
from typing import Any

from tpugan import files
from tpugan.errors import UserError, require_known
from tpugan.interchange import bundle, diffusers, stylegan2
from tpugan.metrics.extractors.extractor import hash_files
from tpugan.run.trained import TrainedRun
from tpugan.serving import onnx_export
from tpugan.serving.export import check_out_folder, export_functions
from tpugan.serving.runner import Runner
from tpugan.state import STEP, Weights

# Has the hash of each file of a folder of weights, so that a later export replaces only what an earlier one wrote.
LIST_FILE = "tpugan-export.json"
# Each takes a run, the weights of one checkpoint, and the folder to fill.
WRITERS: dict[str, Callable[[TrainedRun, Weights, str], None]] = {
    "diffusers": diffusers.write,
    "stylegan2": stylegan2.write,
    "bundle": bundle.write,
}


@dataclasses.dataclass(frozen=True)
class Export:
    """What `export` wrote. `signatures` has the dtype and shape of each one's `inputs` and `outputs`."""

    step: int
    out: str
    format: str
    signatures: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)


def export(
    model_dir: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    format: str | None = None,
    signature: str | None = None,
    checkpoint: str | int = "latest",
    trust_code: bool = False,
) -> Export:
    """Writes an ONNX file, or a folder in any other format.

    format: saved_model, onnx, diffusers, stylegan2 or bundle. By default onnx if `out` ends so, or else saved_model.
    signature: the only one to export. By default a SavedModel holds all, and an ONNX file the first.
    checkpoint, trust_code: as for `load`.
    """
    out = files.absolute(out)
    format = format or ("onnx" if out.lower().endswith(".onnx") else "saved_model")
    require_known("format", [format], ["saved_model", "onnx", *WRITERS])
    if format not in WRITERS:
        (onnx_export.check_ready if format == "onnx" else check_out_folder)(out)
        runner = Runner(TrainedRun(model_dir, trust_code), checkpoint)
        return Export(runner.step, out, format, export_functions(runner, out, format, signature))
    if signature:
        raise UserError(f"--signature is for saved_model and onnx. The format {format} holds whole networks.")
    _require_earlier_export(out, format)
    run = TrainedRun(model_dir, trust_code)
    if files.is_within(run.folder, out):
        raise UserError(f"{out} holds the run that is to be exported. Choose another --out.")
    weights = run.weights(checkpoint)
    step = int(weights[STEP])
    with files.writing_folder(out) as partial:
        WRITERS[format](run, weights, partial)
        hashes = {name: _hash(partial, name) for name in files.paths_in(partial)}
        files.write_json(os.path.join(partial, LIST_FILE), {"format": format, "step": step, "files": hashes})
    return Export(step, out, format)


def _hash(folder: str, name: str) -> str:
    return hash_files([os.path.join(folder, name)])


def _require_earlier_export(out: str, format: str) -> None:
    """Or an empty folder, or none. The whole folder is replaced, so an edited model card would be lost."""
    files.require_folder(out, "--out")
    path = os.path.join(out, LIST_FILE)
    listed = files.read_json(path) if files.is_file(path) else None
    listed = listed if isinstance(listed, dict) else {}
    is_same_format = listed.get("format") == format
    hashes = listed["files"] if is_same_format and isinstance(listed.get("files"), dict) else {}
    for name in files.paths_in(out):
        is_own = name in hashes and hashes[name] == _hash(out, name)
        if not (is_own or (hashes and name == LIST_FILE)):
            cause = (
                "was changed after its export" if name in hashes else f"is no part of an export as {format}"
            )
            raise UserError(f"{name} in {out} {cause}. Choose a new or empty folder.")
