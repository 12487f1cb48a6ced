"""The three kinds of file that hold a StyleGAN2, each brought to the names of NVlabs/stylegan2-ada-pytorch."""

import dataclasses
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tpugan.errors import UserError, brief
from tpugan.layers.equalized import TAPS
from tpugan.networks.stylegan2 import MAPPING_RATE
from tpugan.pretrained.pickles import Stored

FILTER = (np.outer(TAPS, TAPS) / sum(TAPS) ** 2).astype(np.float32)
# A pattern of names, the name that it becomes or a function of the match that gives it, and what converts the values.
Renaming = tuple[str, Any, Callable[[np.ndarray], np.ndarray]]


@dataclasses.dataclass
class Network:
    """Its tensors, less the resampling filters, and the settings that their shapes do not show.

    channel_base: a level has this many channels over its side, up to the network's width.
    """

    tensors: dict[str, np.ndarray]
    channel_base: int = 32768
    clamp: float | None = None
    mapping_rate: float = MAPPING_RATE
    group_size: int | None = 4


@dataclasses.dataclass
class Snapshot:
    """networks: any of G, G_ema and D. left_out: the names of all else that the file holds."""

    format: str
    networks: dict[str, Network]
    left_out: list[str]


def reader_of(content: Any) -> Callable[[Any, str], Snapshot] | None:
    """It takes the content, and the file's path for messages."""
    if (
        isinstance(content, tuple | list)
        and len(content) == 3
        and all(isinstance(x, Stored) for x in content)
    ):
        return _read_tensorflow
    if not isinstance(content, dict):
        return None
    if any(isinstance(content.get(name), Stored) for name in ("G", "G_ema")):
        return _read_pytorch
    generators = (content.get("g"), content.get("g_ema"), content)
    return _read_rosinality if any(isinstance(x, dict) and "input.input" in x for x in generators) else None


def require_setting(path: str, setting: str, value: Any, *known: Any) -> None:
    if value not in known:
        raise UserError(
            f"{path} has {setting}={brief(value)}, and tpugan's StyleGAN2 has only {' or '.join(map(repr, known))}."
        )


def _without_filters(tensors: Mapping[str, Any], ending: str, setting: str, path: str) -> dict[str, Any]:
    for name, values in tensors.items():
        if name.endswith(ending) and not (
            values.shape == FILTER.shape and np.allclose(values / values.sum(), FILTER)
        ):
            raise UserError(
                f"{path} has another {setting} in {name} than {list(TAPS)}, the only one that tpugan has."
            )
    return {name: values for name, values in tensors.items() if not name.endswith(ending)}


def _renamed(tensors: Mapping[str, Any], renamings: list[Renaming]) -> dict[str, np.ndarray]:
    """A name that no pattern matches stays, and is refused later."""
    renamed = {}
    for name, values in tensors.items():
        for pattern, replacement, convert in renamings:
            if re.fullmatch(pattern, name):
                name, values = (
                    re.sub(f"^{pattern}$", replacement, name),
                    convert(np.asarray(values, np.float32)),
                )
                break
        if name in renamed:
            raise ValueError(f"two tensors stand for {name}")
        renamed[name] = values
    return renamed


def layer_name(index: int) -> str:
    """That of the generator's convolution `index`. The first level has only a `conv1`."""
    return f"synthesis.b{4 << (index + 1) // 2}.conv{1 - index % 2}"


# NVIDIA's PyTorch pickles


def _read_pytorch(content: dict[str, Any], path: str) -> Snapshot:
    networks = {name: _module(content[name], name, path) for name in ("G", "G_ema", "D") if content.get(name)}
    others = [name for name, value in content.items() if name not in networks and value is not None]
    return Snapshot("NVIDIA's StyleGAN2 for PyTorch", networks, others)


def _module(network: Stored, role: str, path: str) -> Network:
    """The layers' own attributes say what was built, whatever defaults the file's code had."""
    layers = _layers(network, "", set())
    tensors = {
        prefix + name: values
        for prefix, layer in layers.items()
        for name, values in {**layer["_parameters"], **layer["_buffers"]}.items()
        if values is not None
    }
    if "synthesis.input.freqs" in tensors:
        raise UserError(f"{path} holds a StyleGAN3, whose generator tpugan lacks. It imports StyleGAN2.")
    clamps = set()
    for prefix, layer in layers.items():
        is_linear = prefix.endswith(("affine.", "embed.", "skip.", "out."))
        known: dict[str, tuple[Any, ...]] = {
            "architecture": ("resnet", "orig") if role == "D" else ("skip",),
            "activation": ("linear" if is_linear else "lrelu",),
            "use_noise": (True,),
            "num_channels": (1,),
        }
        for setting in known.keys() & layer.keys():
            require_setting(path, f"{role}.{prefix}{setting}", layer[setting], *known[setting])
        if "conv_clamp" in layer and not is_linear:
            clamps.add(layer["conv_clamp"])
    if len(clamps) > 1:
        raise UserError(f"The layers of {role} in {path} differ in conv_clamp, and tpugan's share one.")
    if role == "D" and "b4.mbstd." not in layers:
        require_setting(path, "mbstd_num_channels", 0, 1)
    given = network.state.get("_init_kwargs", {})
    return Network(
        _without_filters(tensors, "resample_filter", "resample_filter", path),
        given.get("synthesis_kwargs", given).get("channel_base", Network.channel_base),
        next(iter(clamps), None),
        layers.get("mapping.fc0.", {}).get("bias_gain", MAPPING_RATE),
        layers.get("b4.mbstd.", {}).get("group_size"),
    )


def _layers(module: Stored, prefix: str, seen: set[int]) -> dict[str, dict[str, Any]]:
    """The attributes of a module and of all those inside it, by the start of their tensors' names."""
    if id(module.state) in seen:
        raise ValueError(f"the layer {prefix} is held twice")
    seen.add(id(module.state))
    layers = {prefix: module.state}
    for name, inner in module.state["_modules"].items():
        layers.update(_layers(inner, f"{prefix}{name}.", seen) if inner else {})
    return layers


# NVIDIA's TensorFlow pickles

_FIXED_ARGUMENTS = {
    **dict.fromkeys(("nonlinearity", "mapping_nonlinearity"), "lrelu"),
    **dict.fromkeys(("use_noise", "normalize_latents"), True),
    "resample_kernel": list(TAPS),
    "mbstd_num_features": 1,
}
# These are read, or show in the tensors' shapes, or leave the networks' function as it is.
_FREE_ARGUMENTS = {
    *("architecture", "conv_clamp", "fmap_base", "mapping_lrmul", "mbstd_group_size"),
    *("latent_size", "dlatent_size", "label_size", "resolution", "num_channels", "fmap_max"),
    *("mapping_layers", "mapping_fmaps", "label_fmaps"),
    *(
        "truncation_psi",
        "truncation_cutoff",
        "truncation_psi_val",
        "truncation_cutoff_val",
        "style_mixing_prob",
    ),
    *("dlatent_avg_beta", "w_avg_beta", "randomize_noise", "freeze_layers"),
    *("structure", "dtype", "num_fp16_res", "fused_modconv", "impl"),
}


def _kernel(values: np.ndarray) -> np.ndarray:
    """A bias stays as it is."""
    return values.transpose(3, 2, 0, 1) if values.ndim == 4 else values.T


_TENSORFLOW_LAYERS = {
    r"(?:mapping/)?LabelEmbed": "mapping.embed",
    r"(?:mapping/Dense|Mapping)(\d+)": r"mapping.fc\1",
    r"synthesis/(\d+)x\d+/Conv1?": r"synthesis.b\1.conv1",
    r"synthesis/(\d+)x\d+/Conv0_up": r"synthesis.b\1.conv0",
    r"synthesis/(\d+)x\d+/ToRGB": r"synthesis.b\1.torgb",
    r"(\d+)x\d+/FromRGB": r"b\1.fromrgb",
    r"(\d+)x\d+/Conv([01]?)(?:_down)?": r"b\1.conv\2",
    r"(\d+)x\d+/Skip": r"b\1.skip",
    "4x4/Dense0": "b4.fc",
    "Output": "b4.out",
}
_TENSORFLOW_LEAVES: list[Renaming] = [
    ("(?P<leaf>weight|bias|noise_strength)", r"\g<leaf>", _kernel),
    ("mod_weight", "affine.weight", _kernel),
    ("mod_bias", "affine.bias", lambda x: x + 1),
]
_TENSORFLOW: list[Renaming] = [
    ("dlatent_avg", "mapping.w_avg", np.asarray),
    ("synthesis/4x4/Const/const", "synthesis.b4.const", lambda x: x.squeeze(0)),
    (
        r"synthesis/noise(\d\d?)",
        lambda x: f"{layer_name(int(x[1]))}.noise_const",
        lambda x: x.squeeze((0, 1)),
    ),
    (r"synthesis/(\d+)x\d+/Conv0_up/weight", r"synthesis.b\1.conv0.weight", lambda x: _kernel(x[::-1, ::-1])),
    *(
        (f"{layer}/{leaf}", f"{new_layer}.{new_leaf}", convert)
        for layer, new_layer in _TENSORFLOW_LAYERS.items()
        for leaf, new_leaf, convert in _TENSORFLOW_LEAVES
    ),
]


def _read_tensorflow(content: tuple[Stored, ...], path: str) -> Snapshot:
    roles = zip(("G", "D", "G_ema"), content, strict=True)
    networks = {role: _graph(network.state, role, path) for role, network in roles}
    return Snapshot("NVIDIA's StyleGAN2 for TensorFlow", networks, [])


def _graph(state: dict[str, Any], role: str, path: str) -> Network:
    given, function = state["static_kwargs"], state["build_func_name"]
    functions, architectures = (
        (("D_main", "D_stylegan2"), ("resnet", "orig")) if role == "D" else (("G_main",), ("skip",))
    )
    require_setting(path, f"{role}.build_func_name", function, *functions)
    require_setting(path, f"{role}.architecture", given.get("architecture", architectures[0]), *architectures)
    for name in sorted(given.keys() - _FREE_ARGUMENTS):
        if name not in _FIXED_ARGUMENTS:
            raise UserError(
                f"{path} has {role}.{name}={brief(given[name])}, a setting that tpugan's StyleGAN2 lacks."
            )
        require_setting(path, f"{role}.{name}", given[name], _FIXED_ARGUMENTS[name])
    variables = dict(state["variables"])
    for name, part in state["components"].items():
        variables.update({f"{name}/{inner}": values for inner, values in part.state["variables"]})
    # NVlabs/stylegan2 conditions otherwise than its successors.
    if "mapping/LabelConcat/weight" in variables:
        raise UserError(
            f"{path} has a label_size with LabelConcat, and tpugan takes labels only as StyleGAN2-ADA does."
        )
    # What is left of progressive growing: 0 is the full size.
    require_setting(path, f"{role}.lod", float(variables.pop("lod", 0)), 0)
    return Network(
        _renamed(variables, _TENSORFLOW),
        2 * given.get("fmap_base", 16384),
        given.get("conv_clamp"),
        given.get("mapping_lrmul", 0.1 if role == "D" else MAPPING_RATE),
        given.get("mbstd_group_size", 4 if function == "D_stylegan2" else None),
    )


# rosinality/stylegan2-pytorch

_ROSINALITY_LEAVES: list[Renaming] = [
    ("conv.weight", "weight", lambda x: x.squeeze(0)),
    ("conv.modulation.weight", "affine.weight", np.asarray),
    ("conv.modulation.bias", "affine.bias", np.asarray),
    ("noise.weight", "noise_strength", lambda x: x.reshape(())),
    ("(?:activate.)?bias", "bias", np.ravel),
]


def _read_rosinality(content: dict[str, Any], path: str) -> Snapshot:
    content = {"g_ema": content} if "input.input" in content else content
    arguments = getattr(content.get("args"), "state", {})
    require_setting(path, "arch", arguments.get("arch", "stylegan2"), "stylegan2")
    networks, roles = {}, {"g": "G", "g_ema": "G_ema", "d": "D"}
    for key in filter(content.get, roles):
        tensors = _without_filters(content[key], ".kernel", "blur_kernel", path)
        renamings = _rosinality_discriminator(tensors) if key == "d" else _rosinality_generator(tensors)
        networks[roles[key]] = Network(
            _renamed(tensors, renamings), 16384 * arguments.get("channel_multiplier", 2)
        )
    if "latent_avg" in content:
        (networks.get("G_ema") or networks["G"]).tensors["mapping.w_avg"] = content["latent_avg"].ravel()
    others = [name for name in content if name not in (*roles, "latent_avg")]
    return Snapshot("rosinality's StyleGAN2", networks, others)


def _rosinality_generator(tensors: Mapping[str, Any]) -> list[Renaming]:
    finer = range(sum(bool(re.fullmatch(r"to_rgbs\.\d\.bias", name)) for name in tensors))
    layers = {
        "conv1": layer_name(0),
        **{f"convs.{index}": layer_name(index + 1) for index in range(2 * len(finer))},
        "to_rgb1": "synthesis.b4.torgb",
        **{f"to_rgbs.{level}": f"synthesis.b{8 << level}.torgb" for level in finer},
    }
    return [
        (r"style.(\d+).(\w+)", lambda x: f"mapping.fc{int(x[1]) - 1}.{x[2]}", np.asarray),
        ("input.input", "synthesis.b4.const", lambda x: x.squeeze(0)),
        (
            r"noises.noise_(\d\d?)",
            lambda x: f"{layer_name(int(x[1]))}.noise_const",
            lambda x: x.squeeze((0, 1)),
        ),
        *(
            (f"{layer}.{leaf}", f"{new_layer}.{new_leaf}", convert)
            for layer, new_layer in layers.items()
            for leaf, new_leaf, convert in _ROSINALITY_LEAVES
        ),
    ]


def _rosinality_discriminator(tensors: Mapping[str, Any]) -> list[Renaming]:
    """Each of its layers is a sequence: any filter, the convolution, and the bias."""
    blocks = sum(bool(re.fullmatch(r"convs\.\d\.skip\.1\.weight", name)) for name in tensors)
    layers = {
        "convs.0": f"b{4 << blocks}.fromrgb",
        **{
            f"convs.{block + 1}.{theirs}": f"b{4 << blocks - block}.{name}"
            for block in range(blocks)
            for theirs, name in (("conv1", "conv0"), ("conv2", "conv1"), ("skip", "skip"))
        },
        "final_conv": "b4.conv",
    }
    return [
        *((rf"{layer}.\d.(weight|bias)", rf"{name}.\1", np.asarray) for layer, name in layers.items()),
        (r"final_linear.0.(\w+)", r"b4.fc.\1", np.asarray),
        (r"final_linear.1.(\w+)", r"b4.out.\1", np.asarray),
    ]
