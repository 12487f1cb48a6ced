"""DINOv2's class token as features."""

import json
import os
import re

import tensorflow as tf

from tpugan import files
from tpugan.errors import UserError
from tpugan.metrics.extractors.extractor import Extractor, hash_files
from tpugan.metrics.extractors.imagenet_input import SIDE, on_squares, resize_method
from tpugan.pretrained import weights
from tpugan.pretrained.dinov2 import VisionTransformer

DEFAULT_REPOSITORY = weights.RELEASES["dinov2"].repository
LARGE_REPOSITORY = weights.RELEASES["dinov2_large"].repository
# The published models, by their number of features.
VARIANTS = {384: "ViT-S", 768: "ViT-B", 1024: "ViT-L", 1536: "ViT-g"}
# A fifth of the work: 7x7 patches in place of 16x16.
QUICK, QUICK_SIDE = "dinov2_98px", 98
_FILES = ("config.json", weights.WEIGHTS_FILE)


def open_dinov2(source: str, name: str = "dinov2", side: int = SIDE) -> Extractor:
    """`source` is a folder or a Hugging Face repository; the small model if empty."""
    source = source or DEFAULT_REPOSITORY
    paths = _locate(source)
    with weights.loading(source, "dinov2"):
        config = json.loads(files.read_bytes(paths[0]))
        if config["model_type"] != "dinov2":
            raise ValueError(f"it is of type {config['model_type']!r}")
        function = on_squares(VisionTransformer(config, weights.read(paths[1])[0]).class_token, side)
    return Extractor(name, hash_files(paths), resize_method(side), function, batch_size=8)


def labelled(name: str, feature_count: int | None) -> str:
    """An extractor's name, with the size of the model if it is DINOv2: each size has distances of its own."""
    variant = name in ("dinov2", QUICK) and VARIANTS.get(feature_count or 0)
    return f"{name} {variant}" if variant else name


def _locate(source: str) -> list[str]:
    folder = files.absolute(source)
    if tf.io.gfile.exists(folder) or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", source):
        paths = [os.path.join(folder, name) for name in _FILES]
        if not (tf.io.gfile.isdir(folder) and all(map(tf.io.gfile.exists, paths))):
            raise UserError(
                f"{folder} is not a folder with {' and '.join(_FILES)}. "
                f"Name such a folder, or a Hugging Face repository like {DEFAULT_REPOSITORY}."
            )
        return paths
    advice = "Check the name, or download the model elsewhere and name it as --features=dinov2:FOLDER."
    return [weights.download(source, name, advice) for name in _FILES]
