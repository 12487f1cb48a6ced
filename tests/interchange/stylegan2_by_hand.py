"""A StyleGAN2 at 16x16 under NVIDIA's names: its tensors, its outputs in NumPy, and its three kinds of file."""

import re

import numpy as np
from methods.test_stylegan2 import FILTER, activation, correlate, with_zeros
from torch_files import Call, Tensor, plain_pickle, torch_legacy, torch_zip

LATENT, STYLE = 3, 5
WIDTHS = {4: 4, 8: 4, 16: 2}
LAYERS = [(4, "conv1"), (8, "conv0"), (8, "conv1"), (16, "conv0"), (16, "conv1")]


def _drawn(shapes, filters, seed):
    random = np.random.default_rng(seed)
    scale = lambda name: 100 if "mapping.fc" in name else 0.2 if "torgb" in name else 1  # noqa: E731
    tensors = {name: np.array(random.normal(size=x) * scale(name), np.float32) for name, x in shapes.items()}
    return {**tensors, **{f"{name}.resample_filter": FILTER.astype(np.float32) for name in filters}}


def _layer(name, *shape):
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


def generator(seed, classes=0):
    shapes = {"synthesis.b4.const": (4, 4, 4), "mapping.w_avg": (STYLE,)}
    shapes |= _layer("mapping.embed", STYLE, classes) if classes else {}
    shapes |= _layer("mapping.fc0", STYLE, LATENT + STYLE * bool(classes)) | _layer(
        "mapping.fc1", STYLE, STYLE
    )
    for side, conv in LAYERS:
        name, before = f"synthesis.b{side}.{conv}", WIDTHS[side // 2 if conv == "conv0" else side]
        shapes |= _layer(name, WIDTHS[side], before, 3, 3) | _layer(f"{name}.affine", before, STYLE)
        shapes |= {f"{name}.noise_const": (side, side), f"{name}.noise_strength": ()}
    for side, width in WIDTHS.items():
        shapes |= _layer(f"synthesis.b{side}.torgb", 3, width, 1, 1)
        shapes |= _layer(f"synthesis.b{side}.torgb.affine", width, STYLE)
    filters = [*(f"synthesis.b{side}.{conv}" for side, conv in LAYERS), *(f"synthesis.b{x}" for x in WIDTHS)]
    return _drawn(shapes, filters, seed)


def discriminator(classes=0, residual=True):
    shapes = _layer("b16.fromrgb", 2, 3, 1, 1) | _layer("b4.conv", 4, 5, 3, 3) | _layer("b4.fc", 4, 64)
    shapes |= _layer("b4.out", 4 if classes else 1, 4) | (
        _layer("mapping.embed", 4, classes) if classes else {}
    )
    filters = ["b16.fromrgb", "b4.conv"]
    for side in (16, 8):
        shapes |= _layer(f"b{side}.conv0", WIDTHS[side], WIDTHS[side], 3, 3)
        shapes |= _layer(f"b{side}.conv1", 4, WIDTHS[side], 3, 3)
        shapes |= {f"b{side}.skip.weight": (4, WIDTHS[side], 1, 1)} if residual else {}
        filters += [f"b{side}", f"b{side}.conv0", f"b{side}.conv1", *[f"b{side}.skip"] * residual]
    return _drawn(shapes, filters, 9)


# Outputs


def _dense(tensors, name, x, rate=1):
    weight = tensors[f"{name}.weight"]
    return rate * (x @ weight.T / np.sqrt(weight.shape[1]) + tensors[f"{name}.bias"])


def _kernel(tensors, name):
    weight = tensors[f"{name}.weight"].astype(float)
    return np.einsum("oiyx->yxio", weight) / np.sqrt(weight[0].size)


def _normalised(x):
    return x / np.sqrt(np.mean(x**2, -1, keepdims=True))


def _embedded(tensors, label):
    return _normalised(
        _dense(tensors, "mapping.embed", np.eye(tensors["mapping.embed.weight"].shape[1])[label])
    )


def style(tensors, latent, label=None):
    x = _normalised(latent) if label is None else np.append(_normalised(latent), _embedded(tensors, label))
    for name in ("mapping.fc0", "mapping.fc1"):
        x = activation(_dense(tensors, name, x, 0.01))
    return x


def picture(tensors, style, clamp=np.inf):
    x, result = np.moveaxis(tensors["synthesis.b4.const"], 0, 2), np.zeros((2, 2, 3))

    def modulated(name):
        return _kernel(tensors, name) * _dense(tensors, f"{name}.affine", style)[:, None]

    for side, conv in LAYERS:
        kernel = modulated(name := f"synthesis.b{side}.{conv}")
        kernel /= np.sqrt(np.sum(kernel**2, (0, 1, 2)))
        if conv == "conv0":
            x = correlate(correlate(with_zeros(x), 4 * FILTER, (3, 2)), kernel[::-1, ::-1])
        else:
            x = correlate(x, kernel, (1, 1))
        noise = tensors[f"{name}.noise_const"][..., None] * tensors[f"{name}.noise_strength"]
        x = activation(x + noise + tensors[f"{name}.bias"]).clip(-clamp, clamp)
        if conv == "conv1":
            detail = correlate(x, modulated(name := f"synthesis.b{side}.torgb")) + tensors[f"{name}.bias"]
            result = correlate(with_zeros(result), 4 * FILTER, (2, 1)) + detail.clip(-clamp, clamp)
    return result


def score(tensors, x, label=None, clamp=np.inf):
    """With a minibatch deviation of 0."""

    def layer(name, x, padding=0):
        x = correlate(x, _kernel(tensors, name), (padding, padding)) + tensors[f"{name}.bias"]
        return activation(x).clip(-clamp, clamp)

    x = layer("b16.fromrgb", x)
    for block in ("b16", "b8"):
        y = layer(f"{block}.conv1", correlate(layer(f"{block}.conv0", x, 1), FILTER, (2, 2)))[::2, ::2]
        if f"{block}.skip.weight" in tensors:
            y = (
                y + correlate(correlate(x, FILTER, (1, 1))[::2, ::2], _kernel(tensors, f"{block}.skip"))
            ) / 2**0.5
        x = y
    x = layer("b4.conv", np.dstack([x, np.zeros((4, 4))]), 1)
    x = _dense(tensors, "b4.out", activation(_dense(tensors, "b4.fc", np.moveaxis(x, 2, 0).ravel())))
    return x[0] if label is None else x @ _embedded(tensors, label) / 2


# Files


def module(tensors, attributes, prefix=""):
    """attributes: by the start of a layer's names. Its source code must never run."""
    inner = {
        name.partition(".")[0]
        for name in (*tensors, *(x[len(prefix) :] for x in attributes if x.startswith(prefix)))
        if "." in name
    }
    own = {}
    for name, values in ((name, x) for name, x in tensors.items() if "." not in name):
        stored = Call("torch.storage._load_from_bytes", torch_legacy(Tensor(values)))
        own[name] = Call("torch._utils._rebuild_parameter", stored, False, {})
    children = {
        child: module(
            {
                name.removeprefix(f"{child}."): x
                for name, x in tensors.items()
                if name.startswith(f"{child}.")
            },
            attributes,
            f"{prefix}{child}.",
        )
        for child in sorted(inner)
    }
    state = {
        "_parameters": own,
        "_buffers": {"absent": None},
        "_modules": children,
        **attributes.get(prefix, {}),
    }
    meta = {"class_name": "Layer", "module_src": "raise SystemExit", "state": state}
    return Call("torch_utils.persistence._reconstruct_persistent_obj", meta)


def pytorch_file(networks, clamp=None, attributes=(), **others):
    content = {}
    for role, tensors in networks.items():
        own = {"b4.mbstd.": {"group_size": 2, "num_channels": 1}} if role == "D" else {}
        own["b4.conv." if role == "D" else "synthesis.b4.conv1."] = {
            "conv_clamp": clamp,
            "activation": "lrelu",
        }
        content[role] = module(tensors, {**own, **dict(attributes).get(role, {})})
    return plain_pickle({**content, **others})


def _tensorflow_variables(tensors):
    for name, x in tensors.items():
        *_, layer, leaf = name.replace(".affine.", ".mod_").split(".")
        side = re.search(r"b(\d+)\.", name)
        is_generator = name.startswith("synthesis") or "mapping.w_avg" in tensors
        if leaf.endswith("weight"):
            x = x.T if x.ndim == 2 else np.einsum("oiyx->yxio", x)
            x = x[::-1, ::-1] if x.ndim == 4 and is_generator and layer == "conv0" else x
        if leaf == "w_avg":
            yield "dlatent_avg", x
        elif leaf == "const":
            yield "synthesis/4x4/Const/const", x[None]
        elif leaf == "noise_const":
            yield f"synthesis/noise{LAYERS.index((int(side[1]), layer))}", x[None, None]
        elif name.startswith("mapping"):
            yield (
                "mapping/" * is_generator
                + f"{layer.replace('embed', 'LabelEmbed').replace('fc', 'Dense')}/{leaf}",
                x,
            )
        elif leaf != "resample_filter":
            scopes = {"torgb": "ToRGB", "fromrgb": "FromRGB", "skip": "Skip", "conv": "Conv", "fc": "Dense0"}
            scopes["conv0"] = "Conv0_up" if is_generator else "Conv0"
            scopes["conv1"] = "Conv" if side[1] == "4" else "Conv1" if is_generator else "Conv1_down"
            scope = "Output" if layer == "out" else f"{side[1]}x{side[1]}/{scopes[layer]}"
            yield "synthesis/" * is_generator + f"{scope}/{leaf}", x - 1 if leaf == "mod_bias" else x[()]


def tensorflow_file(networks, function="G_main", **arguments):
    def network(function, variables, **parts):
        state = {"build_func_name": function, "static_kwargs": arguments, "components": parts}
        return Call("dnnlib.tflib.network.Network", state={**state, "variables": list(variables.items())})

    def with_parts(tensors):
        variables = dict(_tensorflow_variables(tensors))
        parts = {
            part: network(
                part, {name.partition("/")[2]: x for name, x in variables.items() if name.startswith(part)}
            )
            for part in ("mapping", "synthesis")
        }
        return network(function, {"dlatent_avg": variables["dlatent_avg"], "lod": np.float32(0)}, **parts)

    judge = network("D_main", dict(_tensorflow_variables(networks["D"])))
    return plain_pickle((with_parts(networks["G"]), judge, with_parts(networks["G_ema"])))


def _rosinality_generator(tensors):
    state = {
        "input.input": tensors["synthesis.b4.const"][None],
        "convs.0.conv.blur.kernel": np.float32(4 * FILTER),
    }
    state |= {f"style.{i + 1}.{x}": tensors[f"mapping.fc{i}.{x}"] for i in (0, 1) for x in ("weight", "bias")}
    styled = dict(zip(["conv1", *(f"convs.{i}" for i in range(4))], LAYERS, strict=True))
    outputs = {"to_rgb1": (4, "torgb"), "to_rgbs.0": (8, "torgb"), "to_rgbs.1": (16, "torgb")}
    for index, (name, (side, layer)) in enumerate({**styled, **outputs}.items()):
        own = {x.removeprefix(f"synthesis.b{side}.{layer}."): values for x, values in tensors.items()}
        state[f"{name}.conv.weight"] = own["weight"][None]
        state |= {f"{name}.conv.modulation.{x}": own[f"affine.{x}"] for x in ("weight", "bias")}
        if layer == "torgb":
            state[f"{name}.bias"] = own["bias"].reshape(1, 3, 1, 1)
        else:
            state |= {
                f"{name}.activate.bias": own["bias"],
                f"{name}.noise.weight": own["noise_strength"][None],
            }
            state[f"noises.noise_{index}"] = own["noise_const"][None, None]
    return state


def _rosinality_discriminator(tensors):
    state = {
        f"final_linear.{i}.{x}": tensors[f"b4.{name}.{x}"]
        for i, name in enumerate(("fc", "out"))
        for x in ("weight", "bias")
    }
    layers = {"convs.0": ("b16.fromrgb", 0), "final_conv": ("b4.conv", 0)}
    for block, side in ((1, 16), (2, 8)):
        layers |= {f"convs.{block}.conv{i + 1}": (f"b{side}.conv{i}", i) for i in (0, 1)}
        state[f"convs.{block}.skip.1.weight"] = tensors[f"b{side}.skip.weight"]
    for name, (layer, place) in layers.items():
        state |= {
            f"{name}.{place + i}.{x}": tensors[f"{layer}.{x}"] for i, x in enumerate(("weight", "bias"))
        }
    return state


def rosinality_file(networks, **others):
    convert = {"G": _rosinality_generator, "G_ema": _rosinality_generator, "D": _rosinality_discriminator}
    states = {
        role.lower(): {name: Tensor(x) for name, x in convert[role](tensors).items()}
        for role, tensors in networks.items()
    }
    return torch_zip({**states, **others})
