"""The inputs of DINOv2's tests. `make references` runs this file, to record what transformers makes of them."""

import json
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import save_file

RECORDED = Path(__file__).with_suffix(".npz")
IMAGES = np.random.RandomState(0).randint(0, 256, (3, 20, 30, 3)).astype(np.uint8)
IMAGES[1] = np.sort(IMAGES[1], axis=0)
IMAGES[2, 5:15, 8:20] = (200, 30, 30)


def tiny_model(folder, gated=False, **changes):
    config = {
        "model_type": "dinov2",
        "hidden_size": 12,
        "num_attention_heads": 2,
        "num_hidden_layers": 2,
        "mlp_ratio": 2,
        "patch_size": 56,
        "image_size": 392,
        "layer_norm_eps": 1e-6,
        "use_swiglu_ffn": gated,
    }
    shapes = {
        "embeddings.cls_token": (1, 1, 12),
        "embeddings.mask_token": (1, 12),
        "embeddings.position_embeddings": (1, 50, 12),
    }
    layers = {"embeddings.patch_embeddings.projection": (12, 3, 56, 56), "layernorm": (12,)}
    mlp = {"weights_in": (32, 12), "weights_out": (12, 16)} if gated else {"fc1": (24, 12), "fc2": (12, 24)}
    for layer in ("encoder.layer.0", "encoder.layer.1"):
        shapes |= {f"{layer}.layer_scale{index}.lambda1": (12,) for index in (1, 2)}
        layers |= {f"{layer}.norm{index}": (12,) for index in (1, 2)}
        layers |= {f"{layer}.mlp.{name}": shape for name, shape in mlp.items()}
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layers[f"{layer}.attention.{name}"] = (12, 12)
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    random = np.random.RandomState(0)
    weights = {
        name: random.normal(0, 0.01 if len(shape) == 4 else 0.7, shape) for name, shape in shapes.items()
    }
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config | changes))
    single = {name: value.astype(np.float32) for name, value in weights.items()}
    save_file(single, folder / "model.safetensors", metadata={"format": "pt"})
    return str(folder)


def source_of(name, folder):
    return "facebook/dinov2-small" if name == "small" else tiny_model(folder / name, gated=name == "gated")


def record():
    import torch
    from transformers import Dinov2Model

    squares = [Image.fromarray(image).resize((224, 224), Image.Resampling.BICUBIC) for image in IMAGES]
    pixels = (np.array(squares) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    inputs, features = torch.tensor(pixels, dtype=torch.float32).permute(0, 3, 1, 2), {}
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        for name in ("plain", "gated", "small"):
            model = Dinov2Model.from_pretrained(source_of(name, Path(folder))).eval()
            features[name] = model(inputs).pooler_output.numpy()
    np.savez(RECORDED, **features)


if __name__ == "__main__":
    record()
