"""Every loss with a batch statistic, penalty, layer and kind of block is in one of these.

SNGAN's networks are made of BigGAN's blocks.
"""

from tpugan import EMA, GAN, ConditionalGAN, Data
from tpugan.augment import Adaptive, DiffAugment
from tpugan.losses import Hinge, Minimax, Relativistic, RelativisticAverage
from tpugan.networks import (
    BigGANDiscriminator,
    BigGANGenerator,
    DCGANDiscriminator,
    DCGANGenerator,
    R3GANDiscriminator,
    R3GANGenerator,
    SpectralDiscriminator,
)
from tpugan.penalties import DRAGAN, R1, R2, LeCam, WeightClipping

LABELLED = Data("toy_faces:64", size=(8, 8), channels=3, label="hair")
SMALL = {"latent_size": 4, "joint": True}

CASES = {
    "batch_statistics_augmented": {
        "model": GAN(
            generator=DCGANGenerator(width=4),
            discriminator=SpectralDiscriminator(width=4, depth=2, noise=0.1, minibatch_deviation=True),
            loss=RelativisticAverage(),
            penalties=[LeCam(decay=0.5, reference=True), R1()],
            feature_matching=1.0,
            augment=DiffAugment(
                ("flip", "color", "translation", "cutout"), Adaptive(target=-0.9, examples=20)
            ),
            ema=EMA(0.9, ramp=0.5),
            **SMALL,
        ),
    },
    "auxiliary_classifier_clipped": {
        "model": ConditionalGAN(
            generator=DCGANGenerator(width=4),
            discriminator=DCGANDiscriminator(width=4),
            loss=Minimax(real_label=0.9),
            penalties=[DRAGAN(weight=1, reference=True), WeightClipping(every=2, limit=0.1)],
            classifier=1.0,
            ema=EMA(0.5, start=2, statistics_every=2),
            **SMALL,
        ),
        "data": LABELLED,
    },
    "biggan": {
        "model": ConditionalGAN(
            generator=BigGANGenerator(width=2, attention=None),
            discriminator=BigGANDiscriminator(width=2),
            loss=Hinge(),
            **SMALL,
        ),
        "data": LABELLED,
        "learning_rate": 0.2,  # Attention starts switched off.
    },
    "r3gan": {
        "model": ConditionalGAN(
            generator=R3GANGenerator(width=4, blocks=1, group_size=4, reference=True),
            discriminator=R3GANDiscriminator(width=4, blocks=1, group_size=4, reference=True),
            loss=Relativistic(),
            penalties=[R1(), R2(), LeCam(decay=0.5, reference=True)],
            **SMALL,
        ),
        "data": LABELLED,
        "learning_rate": 0.3,  # Each residual branch starts at zero.
    },
}
