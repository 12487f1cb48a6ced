"""Random weights under the published names of VGG-16 and LPIPS, and LPIPS in NumPy as its paper has it."""

import numpy as np
from pretrained.resnet_by_hand import windows
from safetensors.numpy import save_file
from torch_files import Tensor, torch_legacy

# A number is a convolution and its ReLU. Those that LPIPS does not see are narrow, to be quick.
LAYERS = (8, 64, "pool", 8, 128, "pool", 8, 8, 256, "pool", 8, 8, 512, "pool", 8, 8, 512, "pool")


def random_lpips(folder, seed=0):
    """Writes `vgg` and `learned` in the folder, and returns their distance between batches from 0 to 1."""
    random, arrays, learned, inputs, index = np.random.RandomState(seed), {}, [], 3, 0
    for layer in LAYERS:
        if layer == "pool":
            learned.append(random.uniform(0, 1, inputs).astype(np.float32))
        else:
            arrays[f"features.{index}.weight"] = random.normal(0, (4 * inputs) ** -0.5, (layer, inputs, 3, 3))
            arrays[f"features.{index}.bias"] = random.normal(0, 0.1, layer)
            inputs = layer
        index += 1 if layer == "pool" else 2
    save_file({name: x.astype(np.float32) for name, x in arrays.items()}, folder / "vgg")
    stored = {f"lin{i}.model.1.weight": Tensor(x.reshape(1, -1, 1, 1)) for i, x in enumerate(learned)}
    (folder / "learned").write_bytes(torch_legacy(stored))

    def unit_maps(pictures):
        values, parts = (
            (2 * pictures - 1 - [-0.030, -0.088, -0.188]) / [0.458, 0.448, 0.450],
            [*arrays.values()],
        )
        for layer in LAYERS:
            if layer == "pool":
                yield values / (np.linalg.norm(values, axis=-1, keepdims=True) + 1e-10)
                n, rows, columns, channels = values.shape
                even = values[:, : rows // 2 * 2, : columns // 2 * 2]
                values = even.reshape(n, rows // 2, 2, columns // 2, 2, channels).max((2, 4))
            else:
                convolved = np.tensordot(windows(values, 3, 1), parts.pop(0), ([3, 4, 5], [1, 2, 3]))
                values = np.maximum(convolved + parts.pop(0), 0)

    def distance(first, second):
        maps = zip(unit_maps(first), unit_maps(second), learned, strict=True)
        return sum(((a - b) ** 2 @ weights).mean((1, 2)) for a, b, weights in maps)

    return distance
