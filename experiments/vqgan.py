"""A VQGAN that turns a 64x64 picture into 8x8 tokens of 9 bits.

tpugan-train --experiment=vqgan --data=FOLDER
tpugan-train --experiment=vqgan --data=FOLDER --set=model.scalar_levels=[8,5,5,5] --set=model.encoder.code_channels=4

After Esser et al. (2021), with `kl_ae`'s networks and departures, but three maps in its losses. The codes are short,
are running means, and restart when unused. The second command has finite scalar quantisation in place of the codebook.
Without --data it trains on toy faces.
"""

from tpugan import VQVAE, Adversarial, Data, Experiment, Perceptual
from tpugan.networks import ProjectedDiscriminator, ResidualEncoder, UpsamplingDecoder
from tpugan.optimizers import Adam, CosineDecay

steps = 6000

experiment = Experiment(
    VQVAE(
        encoder=ResidualEncoder(width=32, depth=3, blocks=1, code_channels=8),
        decoder=UpsamplingDecoder(width=32, depth=3, blocks=1),
        loss="l1",
        codebook_size=512,
        codebook_decay=0.97,
        restart_below=0.04,
        normalize_error=False,
        perceptual=Perceptual(weight=0.1),
        adversarial=Adversarial(weight=0.5, start=300, discriminator=ProjectedDiscriminator(width=32)),
        optimizer=Adam(CosineDecay(1.5e-3, steps, warmup=100, end=5e-5), beta1=0.8, beta2=0.99),
        discriminator_optimizer=Adam(1e-3, beta1=0.5, beta2=0.99),
    ),
    Data("toy_faces", size=(64, 64), channels=3),
    batch_size=8,
    steps=steps,
)
