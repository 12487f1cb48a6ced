"""TF-GAN's `TPUGANEstimator` on tpugan's step: `from tpugan import tfgan` replaces `import tensorflow_gan`.

Every name that is not defined here, such as `losses` and `GANTrainSteps`, is TF-GAN's own.
"""

# ruff: noqa: E402  The check must come before the imports that would fail.
from typing import Any

from tpugan.tfgan_loss import TFGANLoss, import_tfgan

_tensorflow_gan = import_tfgan()

from tpugan.tfgan import estimator
from tpugan.tfgan.estimator import TPUGANEstimator

__all__ = ["TFGANLoss", "TPUGANEstimator", "estimator"]


def __getattr__(name: str) -> Any:
    return getattr(_tensorflow_gan, name)
