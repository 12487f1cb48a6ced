"""Pictures as the pretrained networks take them for a score."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf
from PIL import Image

from tpugan.metrics.pixels import with_channels
from tpugan.pretrained.network import normalised

SIDE = 224


def resize_method(side: int = SIDE) -> str:
    return f"Pillow bicubic to {side}x{side}"


def on_squares(
    features: Callable[[tf.Tensor], tf.Tensor], side: int = SIDE
) -> Callable[[np.ndarray], dict[str, tf.Tensor]]:
    """An extractor's function. `features` is traced now, so that unfit weights fail now."""
    traced = tf.function(features, autograph=False).get_concrete_function(
        tf.TensorSpec((None, side, side, 3))
    )

    def function(images: np.ndarray) -> dict[str, tf.Tensor]:
        colour = np.rint(with_channels(images, 3)).astype(np.uint8)
        squares = [Image.fromarray(image).resize((side, side), Image.Resampling.BICUBIC) for image in colour]
        return {"features": traced(normalised(np.array(squares, np.float32), (0, 255)))}

    return function
