"""Makes a trained autoencoder generate, by a rectified flow over its codes.

tpugan-train --experiment=latent_flow --set=model.autoencoder=RUN
tpugan-train --experiment=latent_flow --set=model.autoencoder=RUN --data=FOLDER --set=model.conditional=true

The autoencoder is by default `runs/kl_ae`, and the data is by default that run's. It is latent diffusion (Rombach et
al., 2022) with the objective of Esser et al. (2024), and a transformer small enough for a CPU. The settings for an
accelerator have not been trained with.
"""

from tpugan import Data, Experiment, Frozen, RectifiedFlow
from tpugan.networks import FlowTransformer
from tpugan.optimizers import Adam, CosineDecay

steps = 12_000

experiment = Experiment(
    RectifiedFlow(
        autoencoder=Frozen("runs/kl_ae"),
        network=FlowTransformer(width=128, blocks=4),
        optimizer=Adam(CosineDecay(2e-3, steps - 200, warmup=200), beta2=0.99),
    ),
    Data(Frozen.DATA),
    batch_size=64,
    steps=steps,
    validate_every=2000,
    validation_examples=256,
    checkpoint_every=2000,
    on_accelerator=(
        "batch_size=256",
        "steps=100000",
        "model.optimizer.learning_rate.peak=4e-4",
        "model.optimizer.learning_rate.steps=99800",
        "model.network=FlowTransformer(width=384, blocks=12, expansion=4)",
    ),
)
