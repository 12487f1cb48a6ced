"""pix2pix, from outlines to faces at 32x32, in about a minute of a CPU.

tpugan-train --experiment=pix2pix [--data=FOLDER]

A folder of your own has the subfolders input and target, whose files share names.

It is tuned for speed, and is not the paper's setting: that has 256x256 pictures, jittered and mirrored, networks of
width 64, dropout, a batch of 1 and a learning rate of 2e-4. It was tuned with the simpler form of each network,
`reference=False`.
"""

from tpugan import Data, Experiment, Pix2Pix
from tpugan.networks import PatchDiscriminator, UNet
from tpugan.optimizers import Adam, LinearDecay

experiment = Experiment(
    Pix2Pix(
        generator=UNet(width=16, depth=4, reference=False),
        discriminator=PatchDiscriminator(width=8, reference=False),
        l1_weight=100.0,
        generator_optimizer=Adam(LinearDecay(2e-3, 1000, start=1000, end=1e-4), beta1=0.5),
        discriminator_optimizer=Adam(5e-4, beta1=0.5),
    ),
    Data("toy_sketches", size=(32, 32), channels=3),
    batch_size=8,
    steps=2000,
)
