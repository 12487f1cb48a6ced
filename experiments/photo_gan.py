"""The GAN for a folder of photographs, from 64 to 256 pixels a side.

tpugan-train --experiment=photo_gan --data=FOLDER --minutes=12
tpugan-train --experiment=photo_gan --data=FOLDER --set=data.size=256x256

Projected GAN (Sauer et al., 2021), tuned for minutes of a CPU. The paper uses four maps of EfficientNet-Lite0 at 224
pixels or more, FastGAN's generator, alternating updates at a rate of 2e-4, and all of DiffAugment. Ours uses three maps
of ResNet-18 at the pictures' own size, a self-modulated generator with paired latents, joint updates at higher rates,
and translation alone. The settings for an accelerator have not been trained with. `photo_cgan` takes classes.
"""

from tpugan import EMA, GAN, Data, Experiment, Pairing
from tpugan.augment import DiffAugment
from tpugan.losses import Hinge
from tpugan.networks import ModulatedGenerator, ProjectedDiscriminator
from tpugan.optimizers import Adam

experiment = Experiment(
    GAN(
        generator=ModulatedGenerator(width=256),
        discriminator=ProjectedDiscriminator(width=64),
        latent_size=32,
        loss=Hinge(),
        generator_optimizer=Adam(1.5e-3, beta1=0.0, beta2=0.99),
        discriminator_optimizer=Adam(2e-3, beta1=0.0, beta2=0.99),
        joint=True,
        augment=DiffAugment(("translation",)),
        ema=EMA(0.999, ramp=0.05, statistics_every=8),
        pairing=Pairing(components=24, weight=20),
    ),
    Data("toy_faces:300", size=(64, 64), channels=3),
    batch_size=8,
    steps=100_000,
    validate_every=2000,
    checkpoint_every=2000,
    on_accelerator=("batch_size=64", "model.generator.width=1024", "model.discriminator.width=128"),
)
