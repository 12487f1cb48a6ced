"""How a detector's map is drawn over its picture."""

from typing import Any

import tensorflow as tf

_OPACITY = 0.45


def with_heat(pictures: tf.Tensor, errors: tf.Tensor, threshold: Any = None) -> tf.Tensor:
    """Pictures from 0 to 1 in grey, which shows through a tint: yellow where `errors` near the `threshold`, and red
    at twice that. With no threshold, each picture's own peak stands in.
    """
    if threshold is None:
        threshold = tf.reduce_max(errors, (1, 2, 3), keepdims=True)
    heat = errors / tf.maximum(threshold, 1e-12)
    opacity = _OPACITY * tf.clip_by_value(4 * heat - 3, 0.0, 1.0)
    colour = tf.concat([tf.ones_like(heat), tf.clip_by_value(2 - heat, 0.0, 1.0), tf.zeros_like(heat)], -1)
    return (1 - opacity) * tf.reduce_mean(pictures[..., :3], -1, True) + opacity * colour
