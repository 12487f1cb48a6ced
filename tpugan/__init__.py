"""GANs and autoencoders that give the same run on any number of shards, interrupted or not."""

import importlib
import os
import platform
from typing import Any

# TensorFlow reads this once, as it is imported, and leaves oneDNN off on older x86 processors.
if platform.machine().lower() in ("x86_64", "amd64"):
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

# Names load on first use, so that `--help` imports no TensorFlow.
_HOMES = {
    "UserError": "errors",
    "RunError": "errors",
    "Data": "data",
    "DataSpec": "data",
    "Model": "models",
    "Objective": "models",
    "Histogram": "models",
    "Images": "models",
    "GAN": "models",
    "ConditionalGAN": "models",
    "EMA": "models",
    "Autoencoder": "models",
    "DenoisingAutoencoder": "models",
    "VAE": "models",
    "VQVAE": "models",
    "Pix2Pix": "models",
    "CycleGAN": "models",
    "Classifier": "models",
    "NextFrame": "models",
    "current_step": "step_context",
    "is_due": "step_context",
    "Experiment": "experiment",
    "make_model_fn": "engines.model_fn",
    "train": "training.train",
    "evaluate": "evaluation.evaluate",
    "sample": "sampling.sample",
    "prepare_data": "data.inspection",
    "check": "checking.check",
    "load": "serving.loading",
    "export": "serving.export",
}
_MODULES = (
    "augment",
    "data",
    "layers",
    "losses",
    "metrics",
    "networks",
    "optimizers",
    "penalties",
    "spark",
    "testing",
    "tpu_random",
)

# Not for `import *`: of `models` only `noise` is public, and `tfgan` imports only with TensorFlow 2.15.
_BY_NAME_ONLY = ("models", "tfgan")

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"tpugan.{_HOMES[name]}"), name)
    if name in (*_MODULES, *_BY_NAME_ONLY):
        return importlib.import_module(f"tpugan.{name}")
    raise AttributeError(f"module 'tpugan' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
