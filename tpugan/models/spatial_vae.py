"""The autoencoder under latent diffusion."""

from collections.abc import Mapping
from typing import ClassVar

import tensorflow as tf

from tpugan.config import NonNegative, Size
from tpugan.data.spec import DataSpec
from tpugan.errors import UserError
from tpugan.layers.base import Stack
from tpugan.models.autoencoder import PixelLoss
from tpugan.models.capabilities import Capabilities
from tpugan.models.pipeline import Pipeline
from tpugan.models.vae import VAE
from tpugan.networks import LDMEncoder, ResidualDecoder, ResidualEncoder, VectorDecoder
from tpugan.networks.architecture import NetworkMaker


class SpatialVAE(VAE, kw_only=True):
    """A `VAE` whose code is a grid, with `latent_size` channels (Rombach et al., 2022, arXiv:2112.10752).

    Its small `beta` only keeps the code's scale in check, so the prior gives no pictures, and it makes no samples.
    encoder: gives features, which a 1x1 convolution turns into means and log-variances. `LDMEncoder` needs none.
    pipeline: what an imported model's config said of its code. Without one, or once its encoder is freed, an export
        measures the scaling factor.
    """

    encoder: NetworkMaker = ResidualEncoder(code_channels=32)
    decoder: NetworkMaker = ResidualDecoder()
    loss: PixelLoss = "l1"
    latent_size: Size[int] = 4
    beta: NonNegative[float] = 1e-6
    pipeline: Pipeline | None = None

    adjustable: ClassVar[tuple[str, ...]] = (*VAE.adjustable, "pipeline")

    generate = None  # type: ignore[assignment]

    def capabilities(self) -> Capabilities:
        return (
            super()
            .capabilities()
            .replace(generate=None, latent_size=None, realistic=True, stride=self._stride())
        )

    def make_networks(self, data: DataSpec) -> Mapping[str, tf.keras.layers.Layer]:
        if isinstance(self.decoder, VectorDecoder):
            raise UserError("A SpatialVAE's code is a grid. Use ResidualDecoder, or a VAE for a vector.")
        posterior = tf.keras.layers.Conv2D(2 * self.latent_size, 1)
        if isinstance(self.encoder, LDMEncoder):
            if self.encoder.code_channels != 2 * self.latent_size:
                raise UserError(
                    f"A latent_size of {self.latent_size} needs as many means and as many variances. "
                    f"Set model.encoder.code_channels={2 * self.latent_size}."
                )
            posterior = Stack([])
        return {**super().make_networks(data), "posterior": self._part_of_encoder(posterior)}
