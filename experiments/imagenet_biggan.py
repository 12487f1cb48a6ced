"""BigGAN on ImageNet at 128x128. For a TPU pod; give ImageNet, a folder for each class, as --data.

tpugan-check --experiment=imagenet_biggan --tpu_type=v3-128
tpugan-train --experiment=imagenet_biggan --data=FOLDER

The settings are those of compare_gan's biggan_imagenet128.gin, which has no orthogonal regularisation either.
Ours uses Glorot initialisation, not orthogonal, crops the centre of each picture, and keeps running
batch-norm moments for the averaged generator. It has not been trained on ImageNet, and claims no score.
"""

from tpugan import EMA, ConditionalGAN, Data, Experiment
from tpugan.losses import Hinge
from tpugan.networks import BigGANDiscriminator, BigGANGenerator
from tpugan.optimizers import Adam

experiment = Experiment(
    ConditionalGAN(
        generator=BigGANGenerator(width=96, attention=64),
        discriminator=BigGANDiscriminator(width=96, attention=64),
        latent_size=120,
        loss=Hinge(),
        generator_optimizer=Adam(1e-4, beta1=0.0),
        discriminator_optimizer=Adam(5e-4, beta1=0.0),
        discriminator_steps=2,
        ema=EMA(0.9999, start=40_000),
    ),
    Data("imagenet/train", size=(128, 128), channels=3, validation=0.005, classes=1000),
    batch_size=2048,
    steps=250_000,
    validate_every=2500,
    checkpoint_every=2500,
)
