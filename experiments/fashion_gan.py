"""A GAN tuned for a few minutes of 2 cores, on Fashion-MNIST without its labels.

tpugan-train --experiment=fashion_gan --minutes=5
"""

from tpugan import EMA, GAN, Data, Experiment
from tpugan.networks import DCGANGenerator, DeviationDiscriminator
from tpugan.optimizers import Adam
from tpugan.penalties import R1

adam = Adam(2e-3, beta1=0.0, beta2=0.99)

experiment = Experiment(
    GAN(
        generator=DCGANGenerator(width=32),
        discriminator=DeviationDiscriminator(width=32, hidden=128),
        latent_size=32,
        penalties=(R1(1.0, every=8),),
        generator_optimizer=adam,
        discriminator_optimizer=adam,
        joint=True,
        ema=EMA(0.999, ramp=0.1, statistics_every=8),
    ),
    Data("fashion_mnist", size=(28, 28), channels=1),
    batch_size=32,
    steps=100_000,
    validate_every=5000,
    checkpoint_every=5000,
    log_every=200,
)
