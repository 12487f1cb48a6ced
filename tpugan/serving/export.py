"""`tpugan.export`: a checkpoint's functions as a SavedModel or an ONNX file, which run without tpugan."""

import contextlib
import dataclasses
import os
import re
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tpugan import files, tf_private
from tpugan.errors import UserError, require_known
from tpugan.models.model import Tensors
from tpugan.run.trained import TrainedRun
from tpugan.serving import onnx_export
from tpugan.serving.runner import Runner
from tpugan.serving.signatures import INDEX, SEED, Specs, trace

FORMAT = 1
FORMATS = ("saved_model", "onnx")
DESCRIPTION_FILE = "assets.extra/tpugan.json"
# The first that a model has is its default.
_SIGNATURES = (
    *("generate", "sample", "detect", "reconstruct", "translate", "encode", "decode"),
    *("tokenize", "detokenize", "styles", "synthesize"),
)
_OWN_FILES = re.compile(
    rf"(saved_model|fingerprint)\.pb|variables/variables\.(index|data-\d+-of-\d+)|{DESCRIPTION_FILE}"
)


@dataclasses.dataclass(frozen=True)
class Export:
    """What `export` wrote. `signatures` has the dtype and shape of each one's `inputs` and `outputs`."""

    step: int
    out: str
    format: str
    signatures: dict[str, dict[str, Any]]


def export(
    model_dir: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    format: str | None = None,
    signature: str | None = None,
    checkpoint: str | int = "latest",
    trust_code: bool = False,
) -> Export:
    """Writes the folder of a SavedModel, or an ONNX file if `format` or the ending of `out` says so.

    signature: the only one to export. By default a SavedModel holds all, and an ONNX file the first.
    checkpoint, trust_code: as for `load`.
    """
    out = files.absolute(out)
    format = format or ("onnx" if out.lower().endswith(".onnx") else "saved_model")
    require_known("format", [format], FORMATS)
    (onnx_export.check_ready if format == "onnx" else _check_out_folder)(out)
    runner = Runner(TrainedRun(model_dir, trust_code), checkpoint)
    names = [name for name in _SIGNATURES if name in runner.signatures]
    names = [name for name in names if name != "generate" or runner.signatures[name].reads("latent")]
    if signature is not None:
        require_known("signature", [signature], (*names, "predict"))
    names = [signature] if signature else (names[:1] if format == "onnx" else names) or ["predict"]
    described = {name: _describe(runner, name) for name in names}
    image = runner.setup.data.field("image")
    description = {
        "format": FORMAT,
        "model": runner.model_name,
        "step": runner.step,
        "class_names": list(runner.setup.data.class_names),
        **{key: list(value) for key, value in (("range", image.range), ("columns", image.columns)) if value},
        "signatures": described,
    }
    if format == "onnx":
        onnx_export.write(out, runner, names[0], _with_named_inputs(runner, names[0]), description)
    else:
        _write_saved_model(out, runner, names, description)
    return Export(runner.step, out, format, described)


def _inputs(runner: Runner, name: str) -> Specs:
    inputs = runner.signatures[name].inputs
    return {"index": INDEX, "seed": SEED, **inputs} if name == "sample" or not inputs else inputs


def _describe(runner: Runner, name: str) -> dict[str, Any]:
    specs = {"inputs": _inputs(runner, name), "outputs": runner.signatures[name].outputs}
    return {
        side: {key: {"dtype": x.dtype.name, "shape": x.shape.as_list()} for key, x in tensors.items()}
        for side, tensors in specs.items()
    }


def _with_named_inputs(runner: Runner, name: str) -> Callable[..., Tensors]:
    """Where the caller gives no index and seed, any noise is that of `tpugan.load`'s defaults."""
    function = runner.signatures[name].function

    def call(**inputs: tf.Tensor) -> Tensors:
        if "index" in inputs:
            index, seed = inputs.pop("index"), inputs.pop("seed")
        else:
            index = tf.range(tf.shape(next(iter(inputs.values())), tf.int64)[0])
            seed = tf.constant(runner.setup.seed, tf.int64)
        return function(inputs, index, seed)

    call.__name__ = name
    return call


def _write_saved_model(out: str, runner: Runner, names: list[str], description: dict[str, Any]) -> None:
    signatures = {name: trace(_with_named_inputs(runner, name), **_inputs(runner, name)) for name in names}
    paths = {id(variable): path for path, variable in runner.state.variables.items()}
    used = {id(x): x for name in names for x in runner.signatures[name].function.variables}
    # Attach only the variables in use, which leaves out a discriminator and unaveraged weights.
    root = tf.Module()
    root.weights = {paths.get(key, f"other/{i}"): variable for i, (key, variable) in enumerate(used.items())}
    for index, variable in enumerate(used.values()):
        # Keras 3 names a variable after its layer's class, and the saver refuses a name like `_Block`'s.
        tf_private.rename(variable, f"variable_{index}")
    out = os.path.realpath(out) if files.is_local(out) else out
    partial, earlier = files.partial_path(out), files.partial_path(out)
    with files.reporting_write_failure(out):
        try:
            tf.saved_model.save(
                root,
                partial,
                {**signatures, tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY: signatures[names[0]]},
                tf.saved_model.SaveOptions(experimental_custom_gradients=False),
            )
            files.write_json(os.path.join(partial, DESCRIPTION_FILE), description)
            if tf.io.gfile.exists(out):
                tf.io.gfile.rename(out, earlier)
            tf.io.gfile.rename(partial, out)
        finally:
            if tf.io.gfile.exists(earlier) and not tf.io.gfile.exists(out):
                tf.io.gfile.rename(earlier, out)
            for folder in (partial, earlier):
                with contextlib.suppress(tf.errors.OpError):
                    tf.io.gfile.rmtree(folder)


def _check_out_folder(out: str) -> None:
    files.require_folder(out, "--out")
    walked = tf.io.gfile.walk(out) if tf.io.gfile.exists(out) else ()
    found = [os.path.relpath(f"{folder}/{name}", out) for folder, _, names in walked for name in names]
    for name in found:
        if DESCRIPTION_FILE not in found or not _OWN_FILES.fullmatch(name):
            raise UserError(
                f"{out} holds {name}, which tpugan-export did not write. Choose a new or empty folder."
            )
