"""DINOv2's class token as features."""

import json
import os
import re

import tensorflow as tf

from tpugan import files
from tpugan.errors import UserError
from tpugan.metrics.extractors.extractor import Extractor, hash_files
from tpugan.metrics.extractors.imagenet_input import RESIZE, on_squares
from tpugan.pretrained import weights
from tpugan.pretrained.dinov2 import VisionTransformer

DEFAULT_REPOSITORY = weights.RELEASES["dinov2"].repository
_FILES = ("config.json", weights.WEIGHTS_FILE)


def open_dinov2(source: str) -> Extractor:
    """`source` is a folder or a Hugging Face repository; the small model if empty."""
    source = source or DEFAULT_REPOSITORY
    paths = _locate(source)
    with weights.loading(source, "dinov2"):
        config = json.loads(files.read_bytes(paths[0]))
        if config["model_type"] != "dinov2":
            raise ValueError(f"it is of type {config['model_type']!r}")
        function = on_squares(VisionTransformer(config, weights.read(paths[1])[0]).class_token)
    return Extractor("dinov2", hash_files(paths), RESIZE, function, batch_size=8)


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
