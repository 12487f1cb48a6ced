"""A GAN for a few hundred to a few thousand pictures of your own, at 64x64.

tpugan-train --experiment=folder_gan --data=FOLDER

Augmentation is adaptive: it rises as the discriminator overfits, since at full strength from the start it
slows learning. Without --data it trains on 300 toy faces. With an accelerator, widen both networks:
--set=model.generator.width=64, and the same for the discriminator.
"""

from tpugan import EMA, GAN, Data, Experiment
from tpugan.augment import Adaptive, DiffAugment
from tpugan.networks import DCGANGenerator, DeviationDiscriminator
from tpugan.optimizers import Adam
from tpugan.penalties import R1

revision = 1
adam = Adam(2e-3, beta1=0.0, beta2=0.99)

experiment = Experiment(
    GAN(
        generator=DCGANGenerator(width=32),
        discriminator=DeviationDiscriminator(width=32),
        latent_size=32,
        penalties=(R1(1.0, every=8),),
        generator_optimizer=adam,
        discriminator_optimizer=adam,
        joint=True,
        augment=DiffAugment(probability=Adaptive(examples=100_000)),
        ema=EMA(0.999, ramp=0.05),
    ),
    Data("toy_faces:300", size=(64, 64), channels=3),
    batch_size=32,
    steps=20_000,
    validate_every=500,
    checkpoint_every=500,
)
