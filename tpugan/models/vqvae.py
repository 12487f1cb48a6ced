"""The vector-quantised autoencoder, with an optional patch discriminator as in VQGAN."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar

import tensorflow as tf

from tpugan import step_context, tpu_random
from tpugan.config import Fraction, NonNegative, Size
from tpugan.data.spec import DataSpec
from tpugan.layers.codebook import Codebook
from tpugan.losses import Hinge, Loss, mean_per_example
from tpugan.models.autoencoder import Autoencoder
from tpugan.models.model import Batch, Objective, Tensors
from tpugan.models.network import Networks
from tpugan.networks import PatchDiscriminator, ResidualDecoder, ResidualEncoder
from tpugan.networks.architecture import NetworkMaker
from tpugan.optimizers import Adam, Optimizer


class VQVAE(Autoencoder, kw_only=True):
    """Replaces each vector z of the encoder's output by the nearest e of a codebook, and minimises the error
    + commitment * mean((z - e)^2) (van den Oord et al., 2017, arXiv:1711.00937).

    codebook_size, codebook_decay: each entry is a running mean of the vectors that chose it.
    restart_below: an entry is restarted when its use falls below this share of the average.
    adversarial_weight: above 0, adds a patch discriminator (Esser et al., 2021, arXiv:2012.09841).
    adversarial_loss, discriminator, discriminator_optimizer: as in a `GAN`.
    adversarial_start: the step from which its loss reaches the autoencoder. It learns from step 0 itself.
    """

    encoder: NetworkMaker = ResidualEncoder()
    decoder: NetworkMaker = ResidualDecoder()
    optimizer: Optimizer = Adam(1e-3)
    codebook_size: Size[int] = 256
    codebook_decay: Fraction = 0.99
    restart_below: Fraction = 0.03
    commitment: NonNegative[float] = 0.25
    adversarial_weight: NonNegative[float] = 0.0
    adversarial_start: NonNegative[int] = 0
    adversarial_loss: Loss = Hinge()
    discriminator: NetworkMaker = PatchDiscriminator(width=32)
    discriminator_optimizer: Optimizer = Adam(2e-4, beta1=0.5)

    adjustable: ClassVar[tuple[str, ...]] = (
        *("loss", "codebook_decay", "restart_below", "commitment"),
        *("adversarial_weight", "adversarial_start", "adversarial_loss"),
    )

    def make_networks(self, data: DataSpec) -> Mapping[str, tf.keras.layers.Layer]:
        networks = dict(super().make_networks(data))
        networks["codebook"] = Codebook(self.codebook_size, self.codebook_decay, self.restart_below)
        if self.adversarial_weight:
            networks["discriminator"] = self.discriminator(data)
        return networks

    def objectives(self) -> Mapping[str, Objective]:
        objectives = {"autoencoder": Objective(("encoder", "codebook", "decoder"), self.optimizer)}
        if self.adversarial_weight:
            objectives["discriminator"] = Objective(("discriminator",), self.discriminator_optimizer)
        return objectives

    def schedule(self) -> Sequence[Sequence[str]]:
        return [tuple(self.objectives())]

    def encode(self, networks: Networks, images: tf.Tensor) -> tf.Tensor:
        return networks.codebook(networks.encoder(images))[0]

    def losses(self, networks: Networks, batch: Batch, objectives: Collection[str]) -> dict[str, Any]:
        return self._reconstruct(networks, batch["image"])[0]

    def evaluate(self, networks: Networks, batch: Batch) -> Tensors:
        results, predictions = self._reconstruct(networks, batch["image"])
        return {**results, **predictions, "real_data": batch["image"]}

    def predict(self, networks: Networks, batch: Batch) -> Tensors:
        code, indices = networks.codebook(networks.encoder(batch["image"]))
        return {"code": code, "indices": indices, "reconstruction": self.decode(networks, code)}

    def _reconstruct(self, networks: Networks, real: tf.Tensor) -> tuple[dict[str, Any], dict[str, Any]]:
        """The losses and logs of one forward pass, and the predictions on the way to them."""
        encoded = networks.encoder(real)
        code, indices = networks.codebook(encoded)
        # The decoder sees the code, and its gradient goes straight through to the encoder.
        reconstruction = self.decode(networks, code + (encoded - tf.stop_gradient(encoded)))
        distance = mean_per_example(tf.square(encoded - code))
        results = {
            "reconstruction_loss": self.reconstruction_loss(real, reconstruction),
            "commitment_loss": distance,
            "codebook_perplexity": networks.codebook.layer.perplexity() * tf.ones_like(distance),
        }
        loss = results["reconstruction_loss"] + self.commitment * distance
        if self.adversarial_weight:
            results.update(self._adversarial_losses(networks, real, reconstruction))
            started = tf.cast(step_context.current_step() >= self.adversarial_start, tf.float32)
            loss += self.adversarial_weight * started * results["adversarial_loss"]
        predictions = {"code": code, "indices": indices, "reconstruction": reconstruction}
        return {"autoencoder_loss": loss, **results}, predictions

    def _adversarial_losses(
        self, networks: Networks, real: tf.Tensor, generated: tf.Tensor
    ) -> dict[str, Any]:
        scores = []
        for name, pictures in (("real", real), ("generated", generated)):
            with tpu_random.scope(name):
                scores.append(networks.discriminator(2 * self.to_unit_range(pictures) - 1))
        return {
            "adversarial_loss": mean_per_example(self.adversarial_loss.generator(*scores)),
            "discriminator_loss": mean_per_example(self.adversarial_loss.discriminator(*scores)),
        }
