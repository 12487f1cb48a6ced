"""A VQ-VAE that turns a 32x32 picture into 8x8 codes of 7 bits, in about a minute of a CPU.

tpugan-train --experiment=vqvae [--data=FOLDER]

The loss is that of van den Oord et al. (2017), with running means for the codes. Unused codes restart.
`vqgan` is the recipe for photographs.
"""

from tpugan import VQVAE, Data, Experiment
from tpugan.networks import ResidualDecoder, ResidualEncoder
from tpugan.optimizers import Adam, CosineDecay

experiment = Experiment(
    VQVAE(
        encoder=ResidualEncoder(width=24, depth=2, blocks=1, code_channels=8),
        decoder=ResidualDecoder(width=24, depth=2, blocks=1),
        codebook_size=128,
        codebook_decay=0.95,
        commitment=0.25,
        optimizer=Adam(CosineDecay(3e-3, 1500, warmup=100, end=1e-4)),
    ),
    Data("toy_faces", size=(32, 32), channels=3),
    batch_size=16,
    steps=1500,
)
