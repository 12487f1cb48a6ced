import functools

import pytest
from tiny import small_gan
from using import runs

from tpugan import models
from tpugan.models.averaging import EMA
from tpugan.networks import DCGANDiscriminator, DCGANGenerator, LeNet
from tpugan.networks.patch import PatchDiscriminator
from tpugan.networks.residual_coders import (
    ResidualDecoder,
    ResidualEncoder,
    ResidualTranslator,
    VectorDecoder,
)
from tpugan.networks.unet import UNet

_CODERS = {"encoder": ResidualEncoder(width=4), "decoder": ResidualDecoder(width=4)}
_JUDGE = PatchDiscriminator(width=4)

# By name: the arguments of `save_run`.
RUNS = {
    "dense_gan": lambda: (runs.DenseGAN(),),
    "dense_autoencoder": lambda: (runs.DenseAutoencoder(),),
    "points_gan": lambda: (runs.DenseGAN(), runs.points()),
    "points_autoencoder": lambda: (runs.DenseAutoencoder(), runs.points()),
    "own_noise": lambda: (runs.OwnNoiseGAN(),),
    "grainy": lambda: (runs.GrainyGAN(),),
    "bessel": lambda: (runs.BesselGAN(),),
    "classifier": lambda: (models.Classifier(body=LeNet(2, 8)), runs.pets()),
    "averaged": lambda: (small_gan(ema=EMA()),),
    "conditional": lambda: (
        models.ConditionalGAN(
            generator=DCGANGenerator(4), discriminator=DCGANDiscriminator(4), latent_size=4, ema=EMA()
        ),
        runs.pets(),
    ),
    "vae": lambda: (models.VAE(encoder=_CODERS["encoder"], decoder=VectorDecoder(width=4), latent_size=4),),
    "vqvae": lambda: (models.VQVAE(**_CODERS, codebook_size=8),),
    "denoiser": lambda: (models.DenoisingAutoencoder(**_CODERS),),
    "pix2pix": lambda: (models.Pix2Pix(generator=UNet(width=4), discriminator=_JUDGE), runs.pairs()),
    "cyclegan": lambda: (
        models.CycleGAN(generator=ResidualTranslator(width=4, blocks=1), discriminator=_JUDGE),
        runs.pairs(),
    ),
}


@pytest.fixture(scope="session")
def run(shared):
    """Gives the model directory of one of RUNS, which is made once."""
    return functools.cache(lambda name: shared(name, lambda folder: runs.save_run(folder, *RUNS[name]())))
