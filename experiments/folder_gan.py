"""A GAN for a few hundred to a few thousand pictures of your own, at 64x64. It needs no download.

tpugan-train --experiment=folder_gan --data=FOLDER

`photo_gan` makes better photographs. Here paired latents give the layout and the colours, and a discriminator on
patches gives the detail. Augmentation is adaptive: it rises as the discriminator overfits, since at full strength from
the start it slows learning. Without --data it trains on 300 toy faces. The settings for an accelerator have not been
trained with.
"""

from tpugan import EMA, GAN, Data, Experiment, Pairing
from tpugan.augment import Adaptive, DiffAugment
from tpugan.losses import Hinge
from tpugan.networks import ModulatedGenerator, PatchDiscriminator
from tpugan.optimizers import Adam

adam = Adam(1e-3, beta1=0.0, beta2=0.99)

experiment = Experiment(
    GAN(
        generator=ModulatedGenerator(width=256),
        discriminator=PatchDiscriminator(width=24, reference=False),
        latent_size=32,
        loss=Hinge(),
        generator_optimizer=adam,
        discriminator_optimizer=adam,
        joint=True,
        augment=DiffAugment(probability=Adaptive(examples=100_000)),
        ema=EMA(0.999, ramp=0.1, statistics_every=8),
        pairing=Pairing(weight=10),
    ),
    Data("toy_faces:300", size=(64, 64), channels=3),
    batch_size=8,
    steps=20_000,
    validate_every=2000,
    checkpoint_every=2000,
    on_accelerator=("batch_size=32", "model.generator.width=512", "model.discriminator.width=64"),
)
