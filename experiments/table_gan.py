"""A dense GAN for a table, or for signals, in about a minute of a CPU.

tpugan-train --experiment=table_gan --data=TABLE.csv
"""

from tpugan import GAN, Data, Experiment
from tpugan.losses import Relativistic
from tpugan.networks import DenseDecoder, DenseEncoder
from tpugan.optimizers import Adam, CosineDecay, ExponentialDecay
from tpugan.penalties import R1, R2

adam = Adam(CosineDecay(3e-3, 10_000), beta1=0.0, beta2=0.99)
# Strong penalties keep the rare categories, and weak ones at the end let the numbers grow sharp.
gamma = ExponentialDecay(1.0, 10_000, factor=0.02)

experiment = Experiment(
    GAN(
        generator=DenseDecoder((128, 128, 128), activation="relu"),
        discriminator=DenseEncoder((128, 128, 128), code_size=1, activation="relu"),
        latent_size=16,
        loss=Relativistic(),
        penalties=(R1(gamma), R2(gamma)),
        generator_optimizer=adam,
        discriminator_optimizer=adam,
        joint=True,
    ),
    Data("toy_points", kind="numbers", learn_label=True),
    batch_size=128,
    steps=10_000,
)
