"""A dense autoencoder for a table, or for signals, in under a minute of a CPU.

tpugan-train --experiment=table_ae --data=TABLE.csv [--set=model.encoder.code_size=8]
"""

from tpugan import Autoencoder, Data, Experiment
from tpugan.networks import DenseDecoder, DenseEncoder
from tpugan.optimizers import Adam, CosineDecay

experiment = Experiment(
    Autoencoder(
        encoder=DenseEncoder((128, 128), code_size=2, activation="swish"),
        decoder=DenseDecoder((128, 128), activation="swish"),
        optimizer=Adam(CosineDecay(5e-3, 5000, warmup=100, end=1e-5)),
    ),
    Data("toy_points", kind="numbers"),
    batch_size=128,
    steps=5000,
)
