"""Huang et al.'s R3GAN on CIFAR-10, with labels. For an accelerator.

tpugan-check --experiment=cifar10_r3gan --tpu_type=v4-32
tpugan-train --experiment=cifar10_r3gan

The networks, loss, mirroring, learning rate and gamma follow the CIFAR10 preset of brownvc/R3GAN. It departs thus:

- Over its first 20 million images the preset also moves beta2 from 0.9 to 0.99 and the chance of augmenting from 0
  to 0.55. Ours holds the last value of each. The average's half-life rises along a line, not a cosine.
- The preset applies ADA's colour transforms at half that chance, and adds a cutout.
- The preset keeps the 4x4 levels in float32. Ours computes in bfloat16 throughout.

Its length is of our choosing. It has not been trained to the end, and claims no score.
"""

from tpugan import EMA, ConditionalGAN, Data, Experiment
from tpugan.augment import ADA
from tpugan.losses import Relativistic
from tpugan.networks import R3GANDiscriminator, R3GANGenerator
from tpugan.optimizers import Adam, CosineDecay
from tpugan.penalties import R1, R2

BATCH = 512
BURN_IN = 20_000_000 // BATCH
adam = Adam(CosineDecay(2e-4, BURN_IN, end=5e-5), beta1=0.0, beta2=0.99)
gamma = CosineDecay(0.05, BURN_IN, end=0.005)


experiment = Experiment(
    ConditionalGAN(
        generator=R3GANGenerator(width=768, blocks=2, group_size=16),
        discriminator=R3GANDiscriminator(width=768, blocks=2, group_size=16),
        latent_size=64,
        loss=Relativistic(),
        penalties=(R1(gamma), R2(gamma)),
        generator_optimizer=adam,
        discriminator_optimizer=adam,
        augment=ADA(probability=0.55),
        ema=EMA(0.5 ** (BATCH / 5_000_000), ramp=0.25),  # A half-life of 5 million images.
    ),
    Data("cifar10", size=(32, 32), channels=3, validation="test", mirror=True),
    batch_size=BATCH,
    steps=400_000,
    precision="bfloat16",
    validate_every=5000,
    checkpoint_every=5000,
)
