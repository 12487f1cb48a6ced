"""StyleGAN2's skip generator and residual discriminator, for pictures of any size."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tpugan import tpu_random
from tpugan.config import Count, NonNegative, Positive, Size, Width
from tpugan.data.spec import DataSpec
from tpugan.errors import UserError
from tpugan.layers import MinibatchDeviation, RandomLayer
from tpugan.layers.base import Composite, float32_weight
from tpugan.layers.equalized import TAPS, EqualizedConv, EqualizedDense, ModulatedConv
from tpugan.layers.resampling import upsample
from tpugan.networks.architecture import _MultiScale, crop_to, halved
from tpugan.networks.heads import ConditionalArchitecture

# A deep mapping network is unstable at the others' learning rate.
MAPPING_RATE = 0.01


class _StyleGAN2(_MultiScale):
    width: int = 512
    full_levels: Count[int] = 4


class StyleGAN2Generator(_StyleGAN2, ConditionalArchitecture):
    """Maps the latent to a style w, which modulates each convolution; every level adds to a linear output.

    Karras et al., 2020, arXiv:1912.04958. `depth` is as in `DCGANGenerator`.
    width: the channels of the `full_levels` coarsest levels, halving at each level beyond. 4 reach 32x32, and 5
        give the paper's large networks.
    mapping_layers, style_size: the mapping network's depth, and the length of w.
    constant_noise: outside training, each layer adds the same stored noise to every example, so that a style is one
        picture. Without it, an example's number and the seed decide the noise.
    clamp: limits each convolution's output to this size, as networks that were trained in float16 expect.
    """

    mapping_layers: Count[int] = 8
    style_size: Width[int] = 512
    constant_noise: bool = True
    clamp: Positive[float | None] = None

    def conditional(self, data: DataSpec) -> tf.keras.layers.Layer:
        height, width, channels = self.picture_shape(data)
        depth, widths = self.doublings(data), self.tapered(data, self.full_levels)
        grid = (halved(height, depth), halved(width, depth), widths[0])
        return SkipGenerator(
            MappingNetwork(self.style_size, self.mapping_layers, data.class_count),
            SynthesisNetwork(
                grid, widths, channels, crop_to(height, width, depth), self.constant_noise, self.clamp
            ),
        )


class StyleGAN2Discriminator(_StyleGAN2):
    """Residual blocks that mirror `StyleGAN2Generator`'s levels (Karras et al., 2020, arXiv:1912.04958).

    mapping_layers: the depth of the network that embeds a label, if the model gives it one.
    group_size: that of its `MinibatchDeviation`.
    residual: whether its blocks have skip connections. The paper's network for CIFAR-10 has none.
    frozen_layers: how many convolutions are not trained, from the picture on (Mo et al., 2020, arXiv:2002.10964).
        The first reads the picture, and each block has 3, or 2 without a skip connection.
    clamp: as for the generator.
    """

    mapping_layers: int = 8
    group_size: Size[int | None] = 4
    residual: bool = True
    frozen_layers: NonNegative[int] = 0
    clamp: Positive[float | None] = None

    def validate(self) -> None:
        super().validate()
        self.require("mapping_layers", 0 <= self.mapping_layers <= 256, "from 0 to 256")

    def __call__(self, data: DataSpec) -> tf.keras.layers.Layer:
        widths = self.tapered(data, self.full_levels)[::-1]
        network = ResidualDiscriminator(
            widths, self.group_size, self.mapping_layers, data.class_count, self.residual, self.clamp
        )
        layers = [
            network.from_picture,
            *(layer for block in network.blocks for layer in block.convolutions()),
        ]
        most = f"{len(layers)} at most, for pictures of this size"
        self.require("frozen_layers", self.frozen_layers <= len(layers), most)
        for layer in layers[: self.frozen_layers]:
            layer.trainable = False
        return network


class SkipGenerator(Composite):
    """Takes a latent, a dict for `styles`, or a dict of their result as `styles`."""

    def __init__(self, mapping: "MappingNetwork", synthesis: "SynthesisNetwork") -> None:
        super().__init__(dtype="float32")
        self.mapping, self.synthesis = mapping, synthesis

    def styles(self, inputs: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """[N, layers, style_size], from the `latent` and any `label`.

        With a `second_latent`, the layers from a `crossover` on take its style: at 0 all but the first, at 1 none.
        """
        count = len(self.synthesis.convolutions) + 1
        first = tf.stack([self.mapping(inputs)] * count, 1)
        if "second_latent" not in inputs:
            return first
        second = self.mapping({**inputs, "latent": inputs["second_latent"]})
        is_second = tf.range(count, dtype=tf.float32) > inputs["crossover"][:, None] * (count - 1)
        return tf.where(is_second[:, :, None], second[:, None], first)

    def call(self, inputs: Any, training: bool | None = None) -> tf.Tensor:
        inputs = inputs if isinstance(inputs, Mapping) else {"latent": inputs}
        styles = inputs["styles"] if "styles" in inputs else self.styles(inputs)
        return self.synthesis(styles, training=training)


class MappingNetwork(Composite):
    """Dense layers over the normalised `latent`, and with `classes` the normalised embedding of the `label`."""

    def __init__(self, size: int, depth: int, classes: int) -> None:
        super().__init__(dtype="float32")
        self.size, self.classes = size, classes
        self.embedding = EqualizedDense(size) if classes else None
        self.layers = [EqualizedDense(size, MAPPING_RATE) for _ in range(depth)]

    def call(self, inputs: Mapping[str, tf.Tensor]) -> tf.Tensor:
        parts = [inputs["latent"]] if "latent" in inputs else []
        if self.embedding is not None:
            parts.append(self.embedding(tf.one_hot(inputs["label"], self.classes)))
        values = tf.concat([x * tf.math.rsqrt(tf.reduce_mean(x * x, 1, True) + 1e-8) for x in parts], 1)
        for layer in self.layers:
            values = _activation(layer(values))
        return values


class SynthesisNetwork(Composite):
    """Style i goes to convolution i. A level's output shares the style of the convolution after it."""

    def __init__(
        self,
        grid: tuple[int, int, int],
        widths: Sequence[int],
        channels: int,
        crop: Sequence[tf.keras.layers.Layer],
        constant_noise: bool,
        clamp: float | None,
    ) -> None:
        super().__init__(autocast=False)
        self.clamp = clamp
        self.constant_initializer = tf.keras.initializers.RandomNormal(0.0, 1.0)
        self.constant = float32_weight(self, "constant", grid, self.constant_initializer)
        finer = [ModulatedConv(width, up=up) for width in widths[1:] for up in (True, False)]
        self.convolutions = [ModulatedConv(widths[0]), *finer]
        self.noises = [NoiseInput(constant_noise) for _ in self.convolutions]
        self.to_pictures = [ModulatedConv(channels, 1, demodulate=False) for _ in widths]
        self.crop = list(crop)

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        styles, picture = tf.unstack(inputs, axis=1), None
        values = tf.cast(tf.convert_to_tensor(self.constant), self.compute_dtype or tf.float32)[None]
        for index, (convolution, noise) in enumerate(zip(self.convolutions, self.noises, strict=True)):
            values = _activation(noise(convolution([values, styles[index]]), training=training), self.clamp)
            if index % 2 == 0:
                detail = self.to_pictures[index // 2]([values, styles[index + 1]])
                detail = tf.cast(_clamped(detail, self.clamp), tf.float32)
                picture = detail if picture is None else upsample(picture, TAPS) + detail
        return self.crop[0](picture) if self.crop else picture


class NoiseInput(RandomLayer):
    """Adds one normal value to all channels of a pixel, times a learned strength.

    has_constant: outside training, the values are stored ones.
    """

    def __init__(self, has_constant: bool) -> None:
        super().__init__()
        self.has_constant = has_constant
        self.strength = float32_weight(self, "strength", (), "zeros")

    def build(self, input_shape: Any) -> None:
        if self.has_constant:
            self.constant_initializer = tf.keras.initializers.RandomNormal(0.0, 1.0)
            self.constant = float32_weight(
                self, "constant", input_shape[1:3], self.constant_initializer, False
            )

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        if self.has_constant and training is not True:
            noise = tf.convert_to_tensor(self.constant)[:, :, None]
        else:
            noise = tpu_random.normal([None, *inputs.shape[1:3], 1], self.stream)
        return inputs + tf.cast(noise * tf.convert_to_tensor(self.strength), inputs.dtype)


class ResidualDiscriminator(Composite):
    """Takes pictures, or a dict of `image` and `label`. The score is then a projection on the label's embedding."""

    def __init__(
        self,
        widths: Sequence[int],
        group_size: int | None,
        mapping_layers: int,
        classes: int,
        residual: bool,
        clamp: float | None,
    ) -> None:
        super().__init__()
        self.clamp = clamp
        self.width, self.mapping_layers, self.classes = widths[-1], mapping_layers, classes
        self.from_picture = EqualizedConv(widths[0], 1)
        self.blocks = [_Block(before, after, residual, clamp) for before, after in itertools.pairwise(widths)]
        self.deviation = MinibatchDeviation(group_size)
        self.convolution = EqualizedConv(self.width, 3)
        self.dense = EqualizedDense(self.width)

    def build(self, input_shape: Any) -> None:
        is_labelled = isinstance(input_shape, Mapping)
        self.mapping = MappingNetwork(self.width, self.mapping_layers, self.classes) if is_labelled else None
        self.score = EqualizedDense(self.width if is_labelled else 1)

    def call(self, inputs: Any, training: bool | None = None) -> dict[str, tf.Tensor]:
        values = inputs if self.mapping is None else inputs["image"]
        if values.shape.rank != 4:
            raise UserError(
                f"StyleGAN2Discriminator needs pictures, not examples of shape {values.shape[1:]}."
            )
        extra = [-side % 2 ** len(self.blocks) for side in values.shape[1:3]]
        if any(extra):
            values = tf.pad(values, [(0, 0), *((x // 2, x - x // 2) for x in extra), (0, 0)])
        values = _activation(self.from_picture(values), self.clamp)
        for block in self.blocks:
            values = block(values)
        values = _activation(self.convolution(self.deviation(values, training=training)), self.clamp)
        features = _activation(self.dense(tf.reshape(values, [-1, values.shape[1:].num_elements()])))
        scores = self.score(features)
        if self.mapping is not None:
            embedded = self.mapping({"label": inputs["label"]})
            scores = tf.reduce_sum(scores * embedded, 1, keepdims=True) / math.sqrt(self.width)
        return {"scores": scores, "features": features}


class _Block(Composite):
    def __init__(self, before: int, after: int, residual: bool, clamp: float | None) -> None:
        super().__init__()
        self.clamp = clamp
        self.first = EqualizedConv(before, 3)
        self.second = EqualizedConv(after, 3, down=True)
        self.skip = EqualizedConv(after, 1, down=True, bias=None) if residual else None

    def convolutions(self) -> list[EqualizedConv]:
        return [layer for layer in (self.first, self.second, self.skip) if layer is not None]

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        values = _activation(self.second(_activation(self.first(inputs), self.clamp)), self.clamp)
        return values if self.skip is None else (self.skip(inputs) + values) * math.sqrt(0.5)


def _activation(values: tf.Tensor, clamp: float | None = None) -> tf.Tensor:
    """A leaky ReLU, scaled to keep the variance."""
    return _clamped(tf.nn.leaky_relu(values, 0.2) * math.sqrt(2), clamp)


def _clamped(values: tf.Tensor, limit: float | None) -> tf.Tensor:
    return values if limit is None else tf.clip_by_value(values, -limit, limit)
