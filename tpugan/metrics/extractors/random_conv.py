"""The extractor that needs no download: pooled responses of a small network with fixed random filters.

The network sees the whole image at 32 pixels, for shapes and layout. Its first stages also see it at up to
128 pixels, for the blur and grain that shrinking would hide.
"""

import functools
import hashlib
import itertools
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tpugan.metrics.extractors.extractor import Extractor
from tpugan.metrics.pixels import shrunk, with_channels

NAME = "random_conv"
_WIDTHS = (3, 16, 32, 64, 128)
_OVERVIEW_SIDE = 32
_DETAIL_SIDE = 128
_DETAIL_STAGES = 2
_LAYOUT_STAGE = 2
# Brings the features near unit size, which KID's kernel assumes.
_GAIN = 10.0


@functools.cache
def open_random_conv() -> Extractor:
    filters = [_filters(inputs, outputs) for inputs, outputs in itertools.pairwise(_WIDTHS)]

    def features(images: tf.Tensor) -> dict[str, tf.Tensor]:
        detail = shrunk(with_channels(images, 3), _DETAIL_SIDE) / 127.5 - 1
        overview = shrunk(detail, _OVERVIEW_SIDE)
        maps = _stages(overview, filters)
        fine = maps[:_DETAIL_STAGES] if overview is detail else _stages(detail, filters[:_DETAIL_STAGES])
        means = [tf.reduce_mean(responses, axis=(1, 2)) for responses in (*fine, *maps)]
        quarters = tf.image.resize(maps[_LAYOUT_STAGE], (2, 2), "area")
        quarters -= tf.reduce_mean(quarters, (1, 2), keepdims=True)
        layout = tf.reshape(quarters, (-1, 4 * quarters.shape[3]))
        return {"features": _GAIN * tf.concat([*means, layout], axis=1)}

    @functools.cache
    def traced(shape: tuple[int, ...]) -> Callable[[np.ndarray], dict[str, tf.Tensor]]:
        signature = [tf.TensorSpec((None, *shape), tf.uint8)]
        return tf.function(features, input_signature=signature, autograph=False)

    weights = hashlib.sha256(b"".join(kernel.astype("<f4").tobytes() for kernel in filters)).hexdigest()
    resize = f"antialiased bilinear, down to {_OVERVIEW_SIDE} and {_DETAIL_SIDE}"
    return Extractor(NAME, weights, resize, lambda images: traced(images.shape[1:])(images), batch_size=128)


def _filters(inputs: int, outputs: int) -> np.ndarray:
    """3x3 filters from a hash, which no library's version can change."""
    stream = hashlib.shake_256(f"{NAME} {inputs} {outputs}".encode()).digest(9 * inputs * outputs)
    kernel = 2 * np.frombuffer(stream, np.uint8).astype(np.int64).reshape(3, 3, inputs, outputs) - 255
    # Half of the filters have zero mean, or flat colour would outweigh edges and texture.
    kernel[..., ::2] = 9 * kernel[..., ::2] - kernel[..., ::2].sum(axis=(0, 1))
    return (kernel * np.sqrt(2 / np.square(kernel).sum(axis=(0, 1, 2)))).astype(np.float32)


def _stages(images: tf.Tensor, filters: list[np.ndarray]) -> list[tf.Tensor]:
    maps: list[tf.Tensor] = []
    for kernel in filters:
        inputs = tf.nn.avg_pool2d(maps[-1], 2, 2, "SAME") if maps else images
        padded = tf.pad(inputs, ((0, 0), (1, 1), (1, 1), (0, 0)), "SYMMETRIC")
        maps.append(tf.nn.relu(tf.nn.conv2d(padded, kernel, 1, "VALID")))
    return maps
