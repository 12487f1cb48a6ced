"""A VQ-VAE with a vector for its code and a discriminator, which leaves `normalize_error` unsaid."""

from blends import PATCHES

import tpugan
from tpugan.networks import ConvDecoder, ConvEncoder
from tpugan.optimizers import SGD

model = tpugan.VQVAE(
    encoder=ConvEncoder(2, 1, code_size=3),
    decoder=lambda data: ConvDecoder(2, 1, code_size=3)(data),
    optimizer=SGD(0.5),
    codebook_size=4,
    adversarial_weight=0.5,
    adversarial_start=1,
    discriminator=PATCHES,
    discriminator_optimizer=SGD(0.05),
)
experiment = tpugan.Experiment(
    model,
    tpugan.Data("toy_faces:60", size=(8, 8)),
    batch_size=8,
    validate_every=1,
    checkpoint_every=1,
    keep_checkpoints=1,
    best_by="max:mse",
)
