"""The variational autoencoder."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar

import tensorflow as tf

from tpugan import step_context, tpu_random
from tpugan.config import NonNegative, Size
from tpugan.data.spec import DataSpec
from tpugan.layers.base import Stack
from tpugan.models.autoencoder import Autoencoder, PixelLoss
from tpugan.models.capabilities import Capabilities
from tpugan.models.model import Batch, Objective, Tensors, latent_of, one_prediction
from tpugan.models.network import Networks
from tpugan.networks import ResidualEncoder, VectorDecoder
from tpugan.networks.architecture import NetworkMaker
from tpugan.optimizers import Adam, Optimizer

# Keeps the variance finite when early updates overshoot.
_LOG_VARIANCE_RANGE = (-30.0, 20.0)


class VAE(Autoencoder, kw_only=True):
    """Minimises the error summed over an example + beta KL(q(z|x) || N(0, I)) (Kingma and Welling, 2014,
    arXiv:1312.6114; beta is from Higgins et al., 2017).

    encoder: returns features of any shape, which a dense layer turns into the mean and variance of z.
    decoder: takes a vector of `latent_size`.
    beta_warmup: the steps over which beta rises from 0.
    """

    encoder: NetworkMaker = ResidualEncoder()
    decoder: NetworkMaker = VectorDecoder()
    loss: PixelLoss = "cross_entropy"
    optimizer: Optimizer = Adam(1e-3)
    latent_size: Size[int] = 16
    beta: NonNegative[float] = 1.0
    beta_warmup: NonNegative[int] = 0

    adjustable: ClassVar[tuple[str, ...]] = ("loss", "beta", "beta_warmup")

    def capabilities(self) -> Capabilities:
        generate = one_prediction(self.generate, "generated_data")
        return super().capabilities().replace(generate=generate, latent_size=self.latent_size)

    def make_networks(self, data: DataSpec) -> Mapping[str, tf.keras.layers.Layer]:
        posterior = Stack([tf.keras.layers.Flatten(), tf.keras.layers.Dense(2 * self.latent_size)])
        return {**super().make_networks(data), "posterior": posterior}

    def objectives(self) -> Mapping[str, Objective]:
        return {"autoencoder": Objective(("encoder", "posterior", "decoder"), self.optimizer)}

    def posterior(self, networks: Networks, images: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The mean of each picture's code, and the logarithm of its variance."""
        mean, log_variance = tf.split(networks.posterior(networks.encoder(images)), 2, axis=-1)
        return mean, tf.clip_by_value(log_variance, *_LOG_VARIANCE_RANGE)

    def encode(self, networks: Networks, images: tf.Tensor) -> tf.Tensor:
        return self.posterior(networks, images)[0]

    def generate(self, networks: Networks, batch: Batch) -> Tensors:
        """New pictures, from the batch's `latent` or else from the prior."""
        return {"generated_data": self.decode(networks, latent_of(batch, self.latent_size))}

    def losses(self, networks: Networks, batch: Batch, objectives: Collection[str]) -> dict[str, Any]:
        real = batch["image"]
        mean, log_variance = self.posterior(networks, real)
        code = mean + tf.exp(log_variance / 2) * tpu_random.normal(mean.shape, "code")
        loss = self.reconstruction_loss(real, self.decode(networks, code)) * real.shape[1:].num_elements()
        divergence = tf.reduce_sum(tf.square(mean) + tf.exp(log_variance) - 1 - log_variance, -1) / 2
        beta = self.beta
        if self.beta_warmup and step_context.current().training:
            beta *= tf.minimum(tf.cast(step_context.current_step(), tf.float32) / self.beta_warmup, 1.0)
        return {"autoencoder_loss": loss + beta * divergence, "reconstruction_loss": loss, "kl": divergence}

    def evaluate(self, networks: Networks, batch: Batch) -> Tensors:
        """The losses are those of a drawn code; the reconstruction is that of its mean."""
        with tpu_random.scope("mean"):
            predictions = self.predict(networks, batch)
        return {**predictions, "real_data": batch["image"], **self.losses(networks, batch, ("autoencoder",))}
