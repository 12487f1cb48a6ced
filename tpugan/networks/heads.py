"""Wrappers that give a generator labels, and a discriminator labels and further outputs."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tpugan.data.spec import DataSpec
from tpugan.errors import UserError
from tpugan.layers import Projection, SpectralDense
from tpugan.layers.base import Composite, Stack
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


class LabelledGenerator(Composite):
    """Appends the one-hot label to the latent vector.

    A wide embedding would grow so fast under Adam that the generator would learn to ignore the latent.
    """

    def __init__(self, body: Layer, classes: int) -> None:
        super().__init__()
        self.body = body
        self.classes = classes

    def call(self, inputs: Mapping[str, tf.Tensor], training: bool | None = None) -> tf.Tensor:
        one_hot = tf.one_hot(inputs["label"], self.classes, dtype=inputs["latent"].dtype)
        return self.body(tf.concat([inputs["latent"], one_hot], 1), training=training)


class Heads(Composite):
    """Returns a stack's output as `scores`, and the input of its last layer as `features`.

    With `classes` it takes a dict of `image` and `label`. `projection` then adds the label's projection to the scores,
    and `classifier` adds the output `class_logits`.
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
        self.body, self.score, self.classes = Stack(body), last, classes
        self.projection = Projection(spectral) if projection else None
        self.classifier = (SpectralDense if spectral else layers.Dense)(classes) if classifier else None

    def call(self, inputs: Any, training: bool | None = None) -> dict[str, tf.Tensor]:
        features = self.body(inputs["image"] if self.classes else inputs, training=training)
        outputs = {"features": features, "scores": self.score(features, training=training)}
        if self.projection is not None:
            one_hot = tf.one_hot(inputs["label"], self.classes)
            outputs["scores"] += self.projection([features, one_hot], training=training)
        if self.classifier is not None:
            outputs["class_logits"] = self.classifier(features, training=training)
        return outputs
