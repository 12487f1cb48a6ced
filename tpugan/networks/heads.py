"""Wrappers that give a generator labels, and a discriminator labels and further outputs."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tpugan.data.spec import DataSpec
from tpugan.errors import UserError
from tpugan.layers import Projection, SpectralDense
from tpugan.layers.base import Composite, Stack
from tpugan.layers.conditioning import one_hot
from tpugan.layers.paths import Layer
from tpugan.networks.architecture import Architecture

layers = tf.keras.layers


class ConditionalArchitecture(Architecture):
    """A generator that has its own conditioning on labels."""

    def __call__(self, data: DataSpec) -> Layer:
        return self.conditional(data.replace(class_names=()))

    def conditional(self, data: DataSpec) -> Layer:
        """The network that takes a dict of `latent` and `label`."""
        raise NotImplementedError


def is_stack(network: Layer) -> bool:
    return isinstance(network, tf.keras.Sequential | Stack)


def linear(units: int, variance: float = 1.0) -> Layer:
    """A dense layer with no bias, whose weights start normal with `variance` over the number of inputs."""
    initializer = tf.keras.initializers.VarianceScaling(variance, distribution="untruncated_normal")
    return layers.Dense(units, use_bias=False, kernel_initializer=initializer)


class EmbeddingStack(Stack):
    """A stack that is to take any labels through a learned embedding, as R3GAN's networks do."""


class LabelledGenerator(Composite):
    """Appends the one-hot label to the latent vector, or for an `EmbeddingStack` an embedding of the latent's length.

    The others have none, since under Adam a wide one can grow so fast that the generator learns to ignore the latent.
    """

    def __init__(self, body: Layer, classes: int) -> None:
        super().__init__()
        self.body = body
        self.classes = classes

    def build(self, input_shape: Any) -> None:
        embeds = isinstance(self.body, EmbeddingStack)
        self.embedding = linear(input_shape["latent"][-1]) if embeds else None

    def call(self, inputs: Mapping[str, tf.Tensor], training: bool | None = None) -> tf.Tensor:
        label = one_hot(inputs["label"], self.classes, inputs["latent"].dtype)
        if self.embedding is not None:
            label = self.embedding(label)
        if inputs["latent"].shape.rank == 3:  # One for each layer.
            label = tf.stack([label] * inputs["latent"].shape[1], 1)
        return self.body(tf.concat([inputs["latent"], label], -1), training=training)


class _Bilinear(Composite):
    """W h . V c, for inputs [features h, condition c]. Both vectors have the length of h."""

    def build(self, input_shape: Any) -> None:
        width = input_shape[0][-1]
        self.linear, self.embedding = linear(width), linear(width, variance=1 / width)

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        features, condition = inputs
        return tf.reduce_sum(self.linear(features) * self.embedding(condition), -1, keepdims=True)


class Heads(Composite):
    """Returns a stack's output as `scores`, and the input of its last layer as `features`.

    With `classes` it takes a dict of `image` and `label`. `projection` then adds the label's projection to the scores,
    and `classifier` adds the output `class_logits`. In an `EmbeddingStack` the projection replaces the last layer.
    """

    def __init__(
        self, stack: Layer, classes: int = 0, projection: bool = False, classifier: bool = False
    ) -> None:
        super().__init__()
        *body, last = stack.layers
        spectral = isinstance(last, SpectralDense)
        if classes and not (spectral or isinstance(last, layers.Dense)):
            raise UserError(
                f"To take labels, a Sequential discriminator must end in a dense layer, not {type(last).__name__}. "
                "End it so, or make it a layer that takes a dict of `image` and `label`."
            )
        self.body, self.classes = Stack(body), classes
        self.projection: Layer | None
        if projection and isinstance(stack, EmbeddingStack):
            self.score, self.projection = None, _Bilinear()
        else:
            self.score, self.projection = last, Projection(spectral) if projection else None
        self.classifier = (SpectralDense if spectral else layers.Dense)(classes) if classifier else None

    def call(self, inputs: Any, training: bool | None = None) -> dict[str, tf.Tensor]:
        features = self.body(inputs["image"] if self.classes else inputs, training=training)
        terms = [] if self.score is None else [self.score(features, training=training)]
        if self.projection is not None:
            condition = tf.one_hot(inputs["label"], self.classes)
            terms.append(self.projection([features, condition], training=training))
        outputs = {"features": features, "scores": sum(terms[1:], terms[0])}
        if self.classifier is not None:
            outputs["class_logits"] = self.classifier(features, training=training)
        return outputs
