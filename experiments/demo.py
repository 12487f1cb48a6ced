"""A small GAN on the built-in toy faces. It needs no download and a few minutes of a CPU.

tpugan-train --experiment=demo
"""

from tpugan import EMA, GAN, Data, Experiment
from tpugan.networks import DCGANGenerator, DeviationDiscriminator
from tpugan.optimizers import Adam
from tpugan.penalties import R1

adam = Adam(2e-3, beta1=0.0, beta2=0.99)

experiment = Experiment(
    GAN(
        generator=DCGANGenerator(width=24),
        discriminator=DeviationDiscriminator(width=24),
        latent_size=32,
        penalties=(R1(1.0, every=8),),
        generator_optimizer=adam,
        discriminator_optimizer=adam,
        joint=True,
        ema=EMA(0.995, ramp=0.1),
    ),
    Data("toy_faces", size=(32, 32), channels=3),
    batch_size=32,
    steps=6000,
)
