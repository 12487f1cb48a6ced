"""A latent-diffusion autoencoder that turns a 64x64 picture into 8x8x4 numbers.

tpugan-train --experiment=kl_ae --data=FOLDER

After Rombach et al. (2022), with networks small enough for a CPU: they have no attention or normalisation. The
perceptual loss is on ResNet-18's first two maps and not LPIPS, and the discriminator judges patches of those maps and
not of pixels. Without --data it trains on toy faces.
"""

from tpugan import Adversarial, Data, Experiment, Perceptual, SpatialVAE
from tpugan.networks import ProjectedDiscriminator, ResidualEncoder, UpsamplingDecoder
from tpugan.optimizers import Adam, CosineDecay

steps = 6000

experiment = Experiment(
    SpatialVAE(
        encoder=ResidualEncoder(width=32, depth=3, blocks=1, code_channels=32),
        decoder=UpsamplingDecoder(width=32, depth=3, blocks=1),
        latent_size=4,
        perceptual=Perceptual(weight=0.04, stages=2),
        adversarial=Adversarial(
            weight=0.25, start=300, discriminator=ProjectedDiscriminator(width=32, stages=2)
        ),
        optimizer=Adam(CosineDecay(1.5e-3, steps, warmup=100, end=5e-5), beta1=0.8, beta2=0.99),
        discriminator_optimizer=Adam(1e-3, beta1=0.5, beta2=0.99),
    ),
    Data("toy_faces", size=(64, 64), channels=3),
    batch_size=8,
    steps=steps,
)
