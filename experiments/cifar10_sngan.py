"""Miyato et al.'s SNGAN ResNet on CIFAR-10, without labels. For an accelerator.

tpugan-check --experiment=cifar10_sngan --tpu_type=v2-8
tpugan-train --experiment=cifar10_sngan

The networks and settings are those of sn_cifar10_unconditional.yml in pfnet-research/sngan_projection. It departs
thus:

- The generator's batch is 64 like the discriminator's, not 128, and its update ends a step instead of starting it.
- The reference adds uniform noise of one grey level to real pictures.
- The reference also advances the discriminator's power iteration in the generator's update.

It has not been trained to the end, and claims no score.
"""

from tpugan import GAN, Data, Experiment
from tpugan.losses import Hinge
from tpugan.networks import SNGANDiscriminator, SNGANGenerator
from tpugan.optimizers import Adam, LinearDecay

adam = Adam(LinearDecay(2e-4, steps=50_000), beta1=0.0, beta2=0.9)


experiment = Experiment(
    GAN(
        generator=SNGANGenerator(width=256),
        discriminator=SNGANDiscriminator(width=128),
        latent_size=128,
        loss=Hinge(),
        generator_optimizer=adam,
        discriminator_optimizer=adam,
        discriminator_steps=5,
    ),
    Data("cifar10", size=(32, 32), channels=3, validation="test"),
    batch_size=64,
    steps=50_000,
    validate_every=2500,
    checkpoint_every=2500,
)
