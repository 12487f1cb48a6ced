"""CycleGAN, between unpaired outlines and faces at 32x32, in about a minute of a CPU.

tpugan-train --experiment=cyclegan [--data=FOLDER]

A folder of your own has the subfolders trainA and trainB.

It is tuned for speed, and is not the paper's setting: that has 256x256 pictures, jittered and mirrored, a
`ResidualTranslator` of width 64, instance norm in the discriminator, a batch of 1, a learning rate of 2e-4, and the
class's default `cycle_weight`, 5. It was tuned with the simpler form of each network, `reference=False`.
"""

from tpugan import CycleGAN, Data, Experiment
from tpugan.networks import PatchDiscriminator, UNet
from tpugan.optimizers import Adam, LinearDecay

adam = Adam(LinearDecay(2e-3, 750, start=750, end=5e-5), beta1=0.5)

experiment = Experiment(
    CycleGAN(
        generator=UNet(width=16, depth=3, norm="instance", reference=False),
        discriminator=PatchDiscriminator(width=16, norm="none", reference=False),
        cycle_weight=2.0,
        identity_weight=0.0,
        generator_optimizer=adam,
        discriminator_optimizer=adam,
    ),
    Data("toy_sketches", size=(32, 32), channels=3),
    batch_size=8,
    steps=1500,
)
