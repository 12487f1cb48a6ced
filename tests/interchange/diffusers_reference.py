"""`make references` runs this file, to record what diffusers makes of small models with random weights."""

import json
import zlib
from pathlib import Path

import numpy as np

RECORDED = Path(__file__).with_suffix(".npz")
# The second has a row and a column that fill no position of the code.
SIZES = ((8, 8), (13, 17))
_DOWN, _UP = "DownEncoderBlock2D", "UpDecoderBlock2D"
_TWO_LEVELS = {"down_block_types": [_DOWN] * 2, "up_block_types": [_UP] * 2}
CONFIGS = {
    "kl": {"_class_name": "AutoencoderKL", **_TWO_LEVELS, "block_out_channels": [32, 64]},
    "flux": {
        **{"_class_name": "AutoencoderKL", **_TWO_LEVELS, "block_out_channels": [4, 8], "norm_num_groups": 2},
        **{
            "latent_channels": 16,
            "use_quant_conv": False,
            "use_post_quant_conv": False,
            "layers_per_block": 2,
        },
        **{"scaling_factor": 0.3611, "shift_factor": 0.1159, "sample_size": 1024, "force_upcast": False},
        **{"mid_block_add_attention": False, "in_channels": 1, "out_channels": 1},
    },
    "vq": {
        **{"_class_name": "VQModel", "block_out_channels": [32, 32], "mid_block_add_attention": False},
        **{"down_block_types": [_DOWN, f"Attn{_DOWN}"], "up_block_types": [f"Attn{_UP}", _UP]},
        **{"latent_channels": 3, "vq_embed_dim": 2, "num_vq_embeddings": 12},
    },
}


def pictures(name, size):
    return np.random.RandomState(0).rand(2, *size, CONFIGS[name].get("in_channels", 3)).astype(np.float32)


def random_tensors(shapes):
    """Each depends on its name alone, and keeps its layer's outputs near 1."""
    tensors = {}
    for name, shape in shapes.items():
        noise = np.random.RandomState(zlib.crc32(name.encode())).normal(size=shape)
        is_scale = "norm" in name and name.endswith("weight")
        values = noise / np.prod(shape[1:]) ** 0.5 if len(shape) > 1 else is_scale + noise / 5
        tensors[name] = values.astype(np.float32)
    return tensors


def record():
    import diffusers
    import torch

    torch.set_grad_enabled(False)
    recorded = {}
    for name, config in CONFIGS.items():
        model = getattr(diffusers, config["_class_name"]).from_config(config).eval()
        shapes = {key: x.shape for key, x in model.state_dict().items()}
        recorded[f"{name} shapes"] = json.dumps(shapes)
        model.load_state_dict({key: torch.tensor(x) for key, x in random_tensors(shapes).items()})
        for size in SIZES:
            encoded = model.encode(torch.tensor(2 * pictures(name, size) - 1).permute(0, 3, 1, 2))
            if name == "vq":
                found = {"code": model.quantize(encoded.latents)[0]}
            else:
                found = {"code": encoded.latent_dist.mean, "variance": encoded.latent_dist.var}
            found["picture"] = (model.decode(found["code"]).sample / 2 + 0.5).clip(0, 1)
            recorded |= {f"{name} {size} {key}": x.permute(0, 2, 3, 1).numpy() for key, x in found.items()}
    np.savez_compressed(RECORDED, **recorded)


if __name__ == "__main__":
    record()
