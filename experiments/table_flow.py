"""A rectified flow over a table's rows, in a few minutes of a CPU. Its rows are more lifelike than `table_gan`'s.

tpugan-train --experiment=table_flow --data=TABLE.csv
"""

from tpugan import Data, Experiment, RectifiedFlow
from tpugan.networks import FlowTransformer
from tpugan.optimizers import Adam, CosineDecay

steps = 6000

experiment = Experiment(
    RectifiedFlow(
        network=FlowTransformer(width=256, blocks=3, expansion=1),
        optimizer=Adam(CosineDecay(3e-3, steps - 200, warmup=200), beta2=0.99),
        times="uniform",
        sampling_steps=30,
    ),
    Data("toy_points", kind="numbers", learn_label=True),
    batch_size=256,
    steps=steps,
    validate_every=2000,
    checkpoint_every=2000,
)
