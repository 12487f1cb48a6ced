"""DINOv2's class token (Oquab et al., 2023, arXiv:2304.07193), from safetensors, in plain TensorFlow ops."""

import json
import math
import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from tpugan import files
from tpugan.errors import UserError, import_extra
from tpugan.metrics.extractors.extractor import Extractor, hash_files
from tpugan.metrics.pixels import with_channels

DEFAULT_REPOSITORY = "facebook/dinov2-small"
_FILES = ("config.json", "model.safetensors")
_SIDE = 224
_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


def open_dinov2(source: str) -> Extractor:
    """`source` is a folder or a Hugging Face repository; the small model if empty."""
    safetensors = import_extra("safetensors", "dinov2", "DINOv2")
    load = import_extra("safetensors.numpy", "dinov2", "DINOv2").load
    source = source or DEFAULT_REPOSITORY
    paths = _locate(source)
    try:
        config = json.loads(files.read_bytes(paths[0]))
        if config["model_type"] != "dinov2":
            raise ValueError(f"it is of type {config['model_type']!r}")
        network = _VisionTransformer(config, load(files.read_bytes(paths[1])))
        spec = tf.TensorSpec((None, _SIDE, _SIDE, 3))
        class_token = tf.function(network.class_token, autograph=False).get_concrete_function(spec)
    except (KeyError, TypeError, ValueError, safetensors.SafetensorError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(
            f"Could not load {source} as DINOv2: {cause}. Use a whole model like {DEFAULT_REPOSITORY}."
        ) from error

    def function(images: np.ndarray) -> dict[str, tf.Tensor]:
        colour = np.rint(with_channels(images, 3)).astype(np.uint8)
        size = (_SIDE, _SIDE)
        squares = [Image.fromarray(image).resize(size, Image.Resampling.BICUBIC) for image in colour]
        return {"features": class_token((np.array(squares, np.float32) / 255 - _MEAN) / _DEVIATION)}

    resize = f"Pillow bicubic to {_SIDE}x{_SIDE}"
    return Extractor("dinov2", hash_files(paths), resize, function, batch_size=8)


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
    hub = import_extra("huggingface_hub", "dinov2", "Downloading DINOv2")
    try:
        return [hub.hf_hub_download(source, name) for name in _FILES]
    except Exception as error:  # The hub's errors share no base across its versions.
        cause = str(error).strip().partition("\n")[0]
        raise UserError(
            f"{source} is not a folder, and Hugging Face did not give it ({cause}). "
            "Check the name, or download the model elsewhere and name it as dinov2:FOLDER."
        ) from error


class _VisionTransformer:
    """The forward pass, over weights under the names and in the layout of the published checkpoints."""

    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, np.ndarray]) -> None:
        self._config = config
        self._weights = {
            name.removeprefix("dinov2."): tf.constant(value.astype(np.float32))
            for name, value in weights.items()
        }
        self._grid = _SIDE // config["patch_size"]
        positions = self._weights["embeddings.position_embeddings"].numpy()
        self._positions = _resample_positions(positions, self._grid)

    def class_token(self, images: tf.Tensor) -> tf.Tensor:
        tokens = self._embed(images)
        for index in range(self._config["num_hidden_layers"]):
            layer = f"encoder.layer.{index}"
            attended = self._attend(self._normalize(tokens, f"{layer}.norm1"), f"{layer}.attention")
            tokens += attended * self._weights[f"{layer}.layer_scale1.lambda1"]
            mixed = self._feed_forward(self._normalize(tokens, f"{layer}.norm2"), f"{layer}.mlp")
            tokens += mixed * self._weights[f"{layer}.layer_scale2.lambda1"]
        return self._normalize(tokens[:, 0], "layernorm")

    def _embed(self, images: tf.Tensor) -> tf.Tensor:
        kernel = tf.transpose(self._weights["embeddings.patch_embeddings.projection.weight"], (2, 3, 1, 0))
        patches = tf.nn.conv2d(images, kernel, self._config["patch_size"], "VALID")
        patches += self._weights["embeddings.patch_embeddings.projection.bias"]
        patches = tf.reshape(patches, (-1, self._grid**2, kernel.shape[-1]))
        class_token = tf.tile(self._weights["embeddings.cls_token"], (tf.shape(images)[0], 1, 1))
        return tf.concat([class_token, patches], 1) + self._positions

    def _attend(self, tokens: tf.Tensor, name: str) -> tf.Tensor:
        _, length, width = tokens.shape
        heads = self._config["num_attention_heads"]
        query, key, value = (
            tf.reshape(self._linear(tokens, f"{name}.attention.{part}"), (-1, length, heads, width // heads))
            for part in ("query", "key", "value")
        )
        attention = tf.nn.softmax(tf.einsum("nqhd,nkhd->nhqk", query / math.sqrt(width // heads), key))
        gathered = tf.einsum("nhqk,nkhd->nqhd", attention, value)
        return self._linear(tf.reshape(gathered, (-1, length, width)), f"{name}.output.dense")

    def _feed_forward(self, tokens: tf.Tensor, name: str) -> tf.Tensor:
        if self._config.get("use_swiglu_ffn"):
            gate, value = tf.split(self._linear(tokens, f"{name}.weights_in"), 2, axis=-1)
            return self._linear(gate * tf.sigmoid(gate) * value, f"{name}.weights_out")
        return self._linear(tf.nn.gelu(self._linear(tokens, f"{name}.fc1")), f"{name}.fc2")

    def _linear(self, tokens: tf.Tensor, name: str) -> tf.Tensor:
        weight, bias = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        rows = tf.matmul(tf.reshape(tokens, (-1, weight.shape[1])), weight, transpose_b=True) + bias
        return tf.reshape(rows, (-1, tokens.shape[1], weight.shape[0]))

    def _normalize(self, tokens: tf.Tensor, name: str) -> tf.Tensor:
        mean, variance = tf.nn.moments(tokens, axes=[-1], keepdims=True)
        normal = (tokens - mean) * tf.math.rsqrt(variance + self._config["layer_norm_eps"])
        return normal * self._weights[f"{name}.weight"] + self._weights[f"{name}.bias"]


def _resample_positions(positions: np.ndarray, grid: int) -> np.ndarray:
    """The position embeddings for another grid, by PyTorch's bicubic kernel, which differs from TensorFlow's."""
    stored = math.isqrt(positions.shape[1] - 1)
    centres = (np.arange(grid) + 0.5) * stored / grid - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    gap = np.abs(taps - centres[:, None])
    cubic = np.where(gap <= 1, (1.25 * gap - 2.25) * gap**2 + 1, -0.75 * (gap - 1) * (gap - 2) ** 2)
    matrix = np.zeros((grid, stored))
    np.add.at(matrix, (np.arange(grid)[:, None], taps.clip(0, stored - 1)), cubic)
    patches = positions[0, 1:].reshape(stored, stored, -1)
    patches = np.einsum("ay,bx,yxd->abd", matrix, matrix, patches, optimize=True)
    return np.concatenate([positions[0, :1], patches.reshape(grid * grid, -1)]).astype(np.float32)
