"""An encoder and a decoder, trained to give back their input."""

import math
from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Literal

import tensorflow as tf

from tpugan import tpu_random
from tpugan.data.spec import DataSpec
from tpugan.errors import UserError
from tpugan.losses import mean_per_example
from tpugan.models.capabilities import Capabilities
from tpugan.models.model import Batch, Model, Objective, Tensors, require_same_shape
from tpugan.models.network import Networks
from tpugan.networks import ConvDecoder, ConvEncoder
from tpugan.networks.architecture import NetworkMaker
from tpugan.optimizers import Adam, Optimizer

PixelLoss = Literal["l2", "l1", "cross_entropy"]

# Keeps the logarithm of a saturated output finite.
_LEAST_PROBABILITY = 1e-7


class Autoencoder(Model, kw_only=True):
    """Minimises the mean error between x and decoder(encoder(x)).

    encoder, decoder: functions from the data's spec to a layer. A subclass may define them as methods.
    loss: the error of each value: squared, absolute, or binary cross-entropy.
    """

    encoder: NetworkMaker = ConvEncoder()
    decoder: NetworkMaker = ConvDecoder()
    loss: PixelLoss = "l2"
    optimizer: Optimizer = Adam(1e-4)

    shown: ClassVar[tuple[str, ...]] = ("image", "reconstruction")
    adjustable: ClassVar[tuple[str, ...]] = ("loss",)

    def capabilities(self) -> Capabilities:
        inherited = super().capabilities()
        return inherited.replace(
            encode=self.encode, decode=self.decode, reconstruction="reconstruction", features="code"
        )

    def make_networks(self, data: DataSpec) -> Mapping[str, tf.keras.layers.Layer]:
        if self.loss == "cross_entropy" and data.field("image").standardized:
            raise UserError(
                'Cross-entropy needs values from 0 to 1, and these are standardised. Set loss="l2".'
            )
        return {"encoder": self.encoder(data), "decoder": self.decoder(data)}

    def objectives(self) -> Mapping[str, Objective]:
        return {"reconstruction": Objective(("encoder", "decoder"), self.optimizer)}

    def encode(self, networks: Networks, images: tf.Tensor) -> tf.Tensor:
        return networks.encoder(images)

    def decode(self, networks: Networks, code: tf.Tensor) -> tf.Tensor:
        return networks.decoder(code)

    def reconstruction_loss(self, real: tf.Tensor, reconstruction: tf.Tensor) -> tf.Tensor:
        """The mean over each example's values. Cross-entropy needs both to lie from 0 to 1."""
        require_same_shape("decoder", reconstruction, real)
        if self.loss == "cross_entropy":
            white, black = (
                tf.math.log(tf.maximum(share, _LEAST_PROBABILITY))
                for share in (reconstruction, 1 - reconstruction)
            )
            return -mean_per_example(real * white + (1 - real) * black)
        return mean_per_example((tf.square if self.loss == "l2" else tf.abs)(reconstruction - real))

    def losses(self, networks: Networks, batch: Batch, objectives: Collection[str]) -> dict[str, Any]:
        reconstruction = self.predict(networks, batch)["reconstruction"]
        return {"reconstruction_loss": self.reconstruction_loss(batch["image"], reconstruction)}

    def sampled_loss(self, networks: Networks, batch: Batch, objective: str) -> tf.Tensor:
        if type(self).losses is not Autoencoder.losses:  # Another loss has another curvature.
            return super().sampled_loss(networks, batch, objective)
        output = self.predict(networks, batch)["reconstruction"]
        if self.loss == "cross_entropy":
            drawn = tf.cast(tpu_random.uniform(output.shape, "sampled_target") < output, tf.float32)
        else:
            drawn = tf.stop_gradient(output) + tpu_random.normal(
                output.shape, "sampled_target", stddev=math.sqrt(0.5)
            )
        # The loss is a mean over n values, whose curvature is n times the covariance of its gradient.
        return math.sqrt(output.shape[1:].num_elements()) * self.reconstruction_loss(drawn, output)

    def evaluate(self, networks: Networks, batch: Batch) -> Tensors:
        real, predictions = batch["image"], self.predict(networks, batch)
        loss = self.reconstruction_loss(real, predictions["reconstruction"])
        return {**predictions, "real_data": real, "reconstruction_loss": loss}

    def predict(self, networks: Networks, batch: Batch) -> Tensors:
        code = self.encode(networks, batch["image"])
        return {"code": code, "reconstruction": self.decode(networks, code)}
