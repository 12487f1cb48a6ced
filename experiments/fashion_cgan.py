"""A small class-conditional GAN on Fashion-MNIST, for a few minutes of a CPU.

tpugan-train --experiment=fashion_cgan

It is `fashion_gan` with labels: a projection discriminator, and AC-GAN's classifier beside it. The classifier keeps
similar classes apart, such as coats and pullovers. A lower weight gives a better Fréchet distance, and more mix-ups.
"""

from tpugan import EMA, ConditionalGAN, Data, Experiment
from tpugan.networks import DCGANGenerator, DeviationDiscriminator
from tpugan.optimizers import Adam
from tpugan.penalties import R1

adam = Adam(2e-3, beta1=0.0, beta2=0.99)

experiment = Experiment(
    ConditionalGAN(
        generator=DCGANGenerator(width=32),
        discriminator=DeviationDiscriminator(width=32, hidden=128),
        latent_size=32,
        penalties=(R1(1.0, every=8),),
        generator_optimizer=adam,
        discriminator_optimizer=adam,
        joint=True,
        ema=EMA(0.999, ramp=0.1, statistics_every=8),
        classifier=5.0,
    ),
    Data("fashion_mnist", size=(28, 28), channels=1),
    batch_size=32,
    steps=4500,
    validate_every=1500,
    checkpoint_every=1500,
)
