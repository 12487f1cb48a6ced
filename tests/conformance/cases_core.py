from tiny import small_autoencoder, small_gan

from tpugan.losses import Wasserstein
from tpugan.penalties import GradientPenalty

CASES = {
    "gan": {"model": small_gan(), "replicas": 4},
    "autoencoder": {"model": small_autoencoder()},
    "lazy_penalty_accumulated": {
        "model": small_gan(loss=Wasserstein(), penalties=[GradientPenalty(every=2)], joint=True, accumulate=2)
    },
}
