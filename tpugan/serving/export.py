"""A checkpoint's functions as a SavedModel or an ONNX file, which run without tpugan."""

import dataclasses
import os
import re
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tpugan import console, files, tf_private
from tpugan.errors import UserError, require_known
from tpugan.models.model import Tensors
from tpugan.serving import any_size, onnx_export
from tpugan.serving.runner import Runner
from tpugan.serving.signatures import INDEX, SEED, Specs, trace
from tpugan.serving.thresholds import NO_THRESHOLD

FORMAT = 1
DESCRIPTION_FILE = "assets.extra/tpugan.json"
# The first that a model has is its default.
_SIGNATURES = (
    *("generate", "sample", "detect", "reconstruct", "translate", "encode", "decode"),
    *("tokenize", "detokenize", "styles", "synthesize"),
)
_OWN_FILES = re.compile(
    rf"(saved_model|fingerprint)\.pb|variables/variables\.(index|data-\d+-of-\d+)|{DESCRIPTION_FILE}"
)


def export_functions(
    runner: Runner, out: str, format: str, signature: str | None
) -> dict[str, dict[str, Any]]:
    """Returns the dtype and shape of each signature's `inputs` and `outputs`."""
    names = [name for name in _SIGNATURES if name in runner.signatures]
    names = [name for name in names if name != "generate" or runner.signatures[name].reads("latent")]
    if not runner.setup.capabilities.detect:  # A table's autoencoder is first of all that.
        names.sort(key=lambda name: name == "detect")
    if signature is not None:
        require_known("signature", [signature], (*names, "predict"))
    names = [signature] if signature else (names[:1] if format == "onnx" else names) or ["predict"]
    described = {name: _describe(runner, name) for name in names}
    image = runner.setup.data.field("image")
    threshold = runner.threshold if "detect" in names else None
    if names[0] == "detect" and not threshold:
        console.warn(NO_THRESHOLD)
    description = {
        "format": FORMAT,
        "model": runner.model_name,
        "step": runner.step,
        "class_names": list(runner.setup.data.class_names),
        **{key: list(value) for key, value in (("range", image.range), ("columns", image.columns)) if value},
        **({"table": [dataclasses.asdict(x) for x in image.typed_columns]} if image.table else {}),
        **({"threshold": threshold["threshold"]} if threshold else {}),
        "signatures": described,
    }
    if format == "onnx":
        onnx_export.write(
            out,
            runner,
            names[0],
            _with_named_inputs(runner, names[0]),
            _inputs(runner, names[0]),
            description,
        )
    else:
        _write_saved_model(out, runner, names, description)
    return described


def _takes_raw_pictures(runner: Runner, name: str) -> bool:
    return name == "detect" and any_size.suits(runner.setup.data.field("image"))


def _inputs(runner: Runner, name: str) -> Specs:
    inputs = runner.signatures[name].inputs
    if _takes_raw_pictures(runner, name):
        return {"image": tf.TensorSpec([None] * 4, name="image")}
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
        if _takes_raw_pictures(runner, name):
            field = runner.setup.data.field("image")
            inputs["image"] = any_size.like_training(inputs["image"], field, runner.run.resize)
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
    with files.writing_folder(out) as partial:
        tf.saved_model.save(
            root,
            partial,
            {**signatures, tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY: signatures[names[0]]},
            tf.saved_model.SaveOptions(experimental_custom_gradients=False),
        )
        files.write_json(os.path.join(partial, DESCRIPTION_FILE), description)


def check_out_folder(out: str) -> None:
    files.require_folder(out, "--out")
    found = files.paths_in(out)
    for name in found:
        if DESCRIPTION_FILE not in found or not _OWN_FILES.fullmatch(name):
            raise UserError(
                f"{out} holds {name}, which tpugan-export did not write. Choose a new or empty folder."
            )
