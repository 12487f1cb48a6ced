from tpugan import Adversarial, Data
from tpugan.models import VAE, VQVAE, CycleGAN, DenoisingAutoencoder, Pix2Pix
from tpugan.models.noise import Gaussian, Mixed, Poisson
from tpugan.networks.patch import PatchDiscriminator
from tpugan.networks.residual_coders import (
    ResidualDecoder,
    ResidualEncoder,
    ResidualTranslator,
    VectorDecoder,
)
from tpugan.networks.unet import UNet

SKETCHES = Data("toy_sketches:64", size=(8, 6), channels=3)
ENCODER, DECODER = ResidualEncoder(4, 1, blocks=0, code_channels=3), ResidualDecoder(4, 1, blocks=0)
NOISE = Mixed((Gaussian((0.05, 0.2), proportion=0.5), Poisson((3, 30))))

CASES = {
    "denoising": {
        "model": DenoisingAutoencoder(encoder=ENCODER, decoder=DECODER, noise=NOISE),
        "learning_rate": 0.1,
    },
    "vae": {"model": VAE(encoder=ENCODER, decoder=VectorDecoder(4, 1), latent_size=3, beta=2, beta_warmup=2)},
    "vqvae_adversarial": {
        "model": VQVAE(
            encoder=ENCODER,
            decoder=DECODER,
            normalize_error=True,
            codebook_size=6,
            # Codes both restart and are averaged within three steps.
            codebook_decay=0.5,
            restart_below=0.4,
            adversarial=Adversarial(
                start=1, adaptive=False, discriminator=PatchDiscriminator(2, reference=False)
            ),
        )
    },
    "pix2pix": {
        "model": Pix2Pix(
            generator=UNet(2, 2, dropout=0.3, reference=True),
            discriminator=PatchDiscriminator(2, norm="batch", reference=True),
            l1_weight=5,
        ),
        "data": SKETCHES,
    },
    "cyclegan": {
        "model": CycleGAN(
            generator=ResidualTranslator(2, 1, blocks=0, reference=True),
            discriminator=PatchDiscriminator(2, norm="none", reference=True),
            identity_weight=0,
        ),
        "data": SKETCHES,
        "learning_rate": 1e-3,
    },
}
