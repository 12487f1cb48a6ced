"""A rectified flow over a table's rows, in minutes of a CPU. Its rows are more lifelike than `table_gan`'s.

tpugan-train --experiment=table_flow --data=TABLE.csv

Its length is in epochs, since a flow that sees each row many more times starts to copy it. The rate never decays and
the weights are averaged, so a large table can be stopped at any time with --minutes.
"""

from tpugan import EMA, Data, Experiment, RectifiedFlow
from tpugan.networks import FlowTransformer
from tpugan.optimizers import Adam

experiment = Experiment(
    RectifiedFlow(
        network=FlowTransformer(width=256, blocks=3, expansion=1),
        optimizer=Adam(1.5e-3, beta2=0.99),
        times="uniform",
        sampling_steps=30,
        ema=EMA(0.999, ramp=0.1),
    ),
    Data("toy_points", kind="numbers", learn_label=True),
    batch_size=256,
    epochs=150,
    validate_every=2000,
    checkpoint_every=2000,
)
