"""The network of a rectified flow."""

import math
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from tpugan.config import Count, Positive, Width
from tpugan.data.spec import DataSpec
from tpugan.layers.base import Composite, float32_weight
from tpugan.networks.architecture import Architecture

layers = tf.keras.layers

_MOST_TOKENS = 256
_HEAD_SIZE = 32
_FREQUENCIES = np.geomspace(1, 100, 16).astype(np.float32)


class FlowTransformer(Architecture):
    """A transformer over a grid's patches, whose norms take their scale and shift from the time and the class, as in
    DiT (Peebles and Xie, 2023, arXiv:2212.09748). Anything but a grid is one token, and needs no attention.

    It takes a dict of `values`, `time` [N] and, if there are any, one-hot `classes` and a row's further
    `features`. Unlike DiT it has RMS norm,
    learned positions, no gates, and a path from input to output whose gain depends on the time.

    width, blocks: the length of a token, and the number of residual blocks.
    expansion: a block's hidden units, in widths.
    patch: its side. By default 2, or 1 for a grid with many channels, and more where that would give over 256 tokens.
    """

    width: Width[int] = 128
    blocks: Count[int] = 4
    expansion: Count[int] = 2
    patch: Positive[int | None] = None

    def __call__(self, data: DataSpec) -> tf.keras.layers.Layer:
        shape = data.image_shape
        if len(shape) != 3:
            return ConditionedTransformer(self, shape, (1, 1, math.prod(shape)), 1)
        patch = self.patch or (2 if 4 * shape[2] <= self.width // 2 else 1)
        while not self.patch and -(-shape[0] // patch) * -(-shape[1] // patch) > _MOST_TOKENS:
            patch *= 2
        return ConditionedTransformer(self, shape, shape, patch)


class ConditionedTransformer(Composite):
    """Tokens pass as the rows of one matrix, on which a dense layer is a single product."""

    def __init__(
        self, settings: FlowTransformer, shape: tuple[int, ...], grid: tuple[int, ...], patch: int
    ) -> None:
        super().__init__(autocast=False)  # The time needs more digits than bfloat16 has.
        width, (rows, columns) = settings.width, (-(-side // patch) for side in grid[:2])
        self._shape, self._grid, self._patch, self._patches = shape, grid, patch, (rows, columns)
        self._tokens, size = rows * columns, patch**2 * grid[2]
        self.embedding = layers.Dense(width)
        self.positions_initializer = tf.keras.initializers.RandomNormal(stddev=0.2)
        self.positions = float32_weight(self, "positions", (self._tokens, width), self.positions_initializer)
        self.conditioning = [layers.Dense(min(width, 128)) for _ in range(2)]
        self.blocks = [_Block(width, settings.expansion, self._tokens) for _ in range(settings.blocks)]
        self.norm = _AdaptiveNorm(width, self._tokens)
        self.head, self.gain = _zero_dense(size), _zero_dense(size)

    def call(self, inputs: Mapping[str, tf.Tensor], training: bool | None = None) -> tf.Tensor:
        angles = inputs["time"][:, None] * _FREQUENCIES
        classes = [inputs["classes"]] if "classes" in inputs else []
        condition = tf.concat([tf.sin(angles), tf.cos(angles), *classes], 1)
        for layer in self.conditioning:
            condition = tf.nn.silu(layer(condition))
        patches = self._to_patches(tf.cast(inputs["values"], condition.dtype))
        features = [tf.cast(inputs["features"], patches.dtype)] if "features" in inputs else []
        tokens = _by_example(self.embedding(tf.concat([_as_rows(patches), *features], 1)), self._tokens)
        tokens = _as_rows(tokens + tf.cast(self.positions, tokens.dtype))
        for block in self.blocks:
            tokens = block([tokens, condition])
        outputs = _by_example(self.head(self.norm([tokens, condition])), self._tokens)
        return self._from_patches(outputs + self.gain(condition)[:, None] * patches)

    def _to_patches(self, values: tf.Tensor) -> tf.Tensor:
        (rows, columns), (height, width, channels), side = self._patches, self._grid, self._patch
        values = tf.reshape(values, [-1, *self._grid])
        values = tf.pad(values, [[0, 0], [0, -height % side], [0, -width % side], [0, 0]])
        values = tf.transpose(tf.reshape(values, [-1, rows, side, columns, side * channels]), [0, 1, 3, 2, 4])
        return tf.reshape(values, [-1, self._tokens, side**2 * channels])

    def _from_patches(self, patches: tf.Tensor) -> tf.Tensor:
        (rows, columns), (height, width, channels), side = self._patches, self._grid, self._patch
        values = tf.transpose(
            tf.reshape(patches, [-1, rows, columns, side, side * channels]), [0, 1, 3, 2, 4]
        )
        values = tf.reshape(values, [-1, rows * side, columns * side, channels])
        return tf.reshape(values[:, :height, :width], [-1, *self._shape])


class _Block(Composite):
    def __init__(self, width: int, expansion: int, tokens: int) -> None:
        super().__init__()
        self.attention = _Attention(width, tokens) if tokens > 1 else None
        self.norm = _AdaptiveNorm(width, tokens)
        self.hidden, self.out = layers.Dense(expansion * width), _zero_dense(width)

    def call(self, inputs: list[tf.Tensor]) -> tf.Tensor:
        tokens, condition = inputs
        if self.attention is not None:
            tokens += self.attention([tokens, condition])
        return tokens + self.out(tf.nn.silu(self.hidden(self.norm([tokens, condition]))))


class _Attention(Composite):
    def __init__(self, width: int, tokens: int) -> None:
        super().__init__()
        self._tokens, self._heads = tokens, max(width // _HEAD_SIZE, 1)
        self._size = width // self._heads
        self.norm = _AdaptiveNorm(width, tokens)
        self.projections = [layers.Dense(self._heads * self._size, use_bias=False) for _ in range(3)]
        self.out = _zero_dense(width)

    def call(self, inputs: list[tf.Tensor]) -> tf.Tensor:
        normed = self.norm(inputs)
        queries, keys, values = (
            tf.transpose(tf.reshape(layer(normed), [-1, self._tokens, self._heads, self._size]), [0, 2, 1, 3])
            for layer in self.projections
        )
        shares = tf.nn.softmax(tf.matmul(queries, keys, transpose_b=True) / math.sqrt(self._size))
        attended = tf.transpose(tf.matmul(shares, values), [0, 2, 1, 3])
        return self.out(tf.reshape(attended, [-1, self._heads * self._size]))


class _AdaptiveNorm(Composite):
    """x / rms(x) * (1 + A c) + B c, for inputs [tokens x, condition c]."""

    def __init__(self, width: int, tokens: int) -> None:
        super().__init__()
        self._tokens = tokens
        self.scale, self.shift = _zero_dense(width), _zero_dense(width)

    def call(self, inputs: list[tf.Tensor]) -> tf.Tensor:
        tokens, condition = inputs
        normed = tokens * tf.math.rsqrt(tf.reduce_mean(tf.square(tokens), -1, True) + 1e-6)
        scale, shift = (layer(condition)[:, None] for layer in (self.scale, self.shift))
        return _as_rows(_by_example(normed, self._tokens) * (1 + scale) + shift)


def _as_rows(tokens: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tokens, [-1, tokens.shape[-1]])


def _by_example(rows: tf.Tensor, tokens: int) -> tf.Tensor:
    return tf.reshape(rows, [-1, tokens, rows.shape[-1]])


def _zero_dense(units: int) -> tf.keras.layers.Layer:
    return layers.Dense(units, kernel_initializer="zeros")
