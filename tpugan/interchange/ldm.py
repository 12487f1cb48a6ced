"""The single files of LDM, VQGAN, Stable Diffusion and FLUX.1: an autoencoder alone, or inside a whole checkpoint.

They have no config, so the settings come from the tensors' names and shapes.
"""

import collections
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tpugan.errors import UserError, brief
from tpugan.interchange import autoencoders
from tpugan.interchange.autoencoders import LatentModel
from tpugan.interchange.imported import Imported
from tpugan.interchange.names import to_ours
from tpugan.interchange.source import Published
from tpugan.models import Pipeline
from tpugan.networks import LDMDecoder, LDMEncoder
from tpugan.pretrained.weights import require_read

# What the autoencoder's names start with.
_PREFIXES = ("first_stage_model.", "vae.", "")
_MARK = "encoder.down.0.block.0.conv1.weight"
_CODEBOOK = "quantize.embedding.weight"
# The discriminator and LPIPS that it was trained with, and the state of an average.
_OF_TRAINING = ("loss.", "model_ema.")
_GROUPS = 32


def recognizes(published: Published) -> bool:
    return any(prefix + _MARK in _state_dict(published) for prefix in _PREFIXES)


def read(published: Published) -> Imported:
    stored, path = _state_dict(published), published.path
    prefix = next(x for x in _PREFIXES if x + _MARK in stored)
    training = tuple(prefix + x for x in _OF_TRAINING)
    own = {name for name in stored if name.startswith(prefix) and not name.startswith(training)}
    tensors = {name.removeprefix(prefix): stored[name] for name in own}
    # LDM stores the factor only if it measured it.
    factor = stored.get("scale_factor") if prefix else None
    scaling_factor = float(factor.item()) if isinstance(factor, np.ndarray) and factor.size == 1 else None
    model = _model_of(tensors, Pipeline(scaling_factor), path)
    weights = to_ours(autoencoders.table(model, for_ldm=True), tensors, path)
    used = {*own, "scale_factor"} if scaling_factor else own
    notes = _left_out(name for name in stored if name not in used)
    if "state_dict" in published.content and (others := [x for x in published.content if x != "state_dict"]):
        notes.append(f"Left out what the checkpoint holds beside its state_dict: {brief(others)}.")
    if scaling_factor is None:
        notes.append(
            "The file states no scaling factor. For an export that a pipeline can use, fine-tune with "
            "--set=model.pipeline.scaling_factor=NUMBER, and any shift_factor."
        )
    format = "an LDM checkpoint" if prefix else "LDM's autoencoder"
    return autoencoders.imported(format, model, tensors["encoder.conv_in.weight"].shape[1], weights, notes)


def _state_dict(published: Published) -> dict[str, Any]:
    content = published.content
    content = content.get("state_dict", content) if isinstance(content, dict) else None
    return {str(name): x for name, x in content.items()} if isinstance(content, dict) else {}


def _left_out(names: Iterable[str]) -> list[str]:
    groups = collections.Counter(name.partition(".")[0] for name in names)
    listed = ", ".join(f"{count:,} of {brief(group)}" for group, count in groups.most_common())
    return [f"Left out tensors that encoding and decoding do not use: {listed}."] if groups else []


def _model_of(tensors: Mapping[str, Any], pipeline: Pipeline, path: str) -> LatentModel:
    def shape(name: str) -> tuple[int, ...]:
        require_read(tensors.get(name), path)
        if not (isinstance(tensors.get(name), np.ndarray) and tensors[name].ndim > 1):
            raise UserError(f"{path} lacks the kernel {name}, so it is not a whole model.")
        return tensors[name].shape

    def count(pattern: str) -> int:
        return next(i for i in itertools.count() if pattern.format(i) not in tensors)

    def settings(network: str, way: str) -> dict[str, Any]:
        levels = range(count(f"{network}.{way}.{{}}.block.0.conv1.weight") or 1)
        return {
            "widths": [shape(f"{network}.{way}.{i}.block.0.conv1.weight")[0] for i in levels],
            "blocks": count(f"{network}.{way}.0.block.{{}}.conv1.weight") - (network == "decoder"),
            "groups": _GROUPS,
            "attention": f"{network}.mid.attn_1.norm.weight" in tensors,
            "attention_levels": [i for i in levels if f"{network}.{way}.{i}.attn.0.norm.weight" in tensors],
        }

    def quant_conv(name: str) -> dict[str, Any]:
        if name not in tensors:
            return {"quant_conv": False}
        given, taken = shape(name)[:2]
        inner = taken if name == "quant_conv.weight" else given
        return {"inner_channels": None if given == taken else inner}

    last = "quant_conv.weight" if "quant_conv.weight" in tensors else "encoder.conv_out.weight"
    encoder = {
        **settings("encoder", "down"),
        **quant_conv("quant_conv.weight"),
        "code_channels": shape(last)[0],
    }
    decoder = {**settings("decoder", "up"), **quant_conv("post_quant_conv.weight")}
    shape("encoder.conv_in.weight")
    codebook_size = shape(_CODEBOOK)[0] if _CODEBOOK in tensors else None
    try:
        return autoencoders.model_to_tune(
            LDMEncoder(**encoder), LDMDecoder(**decoder), codebook_size, pipeline=pipeline
        )
    except UserError as error:
        raise UserError(f"{path} does not fit tpugan's networks: {error}") from error
