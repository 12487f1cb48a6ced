"""Brings pictures of any size to that of training, inside a graph, so that an export needs no code before it.

It does what `data/resizing.py` has Pillow do, but for rounding: Pillow's versions take the two axes in either order.
"""

import tensorflow as tf

from tpugan.data import Field
from tpugan.data.resizing import LUMA
from tpugan.data.settings import Resize


def suits(field: Field) -> bool:
    return field.is_picture and field.shape[2] in (1, 3)


def like_training(pictures: tf.Tensor, field: Field, resize: Resize) -> tf.Tensor:
    """Both are in the field's `served_range`. The pictures have 1, 3 or 4 channels."""
    (black, white), (height, width, channels) = field.served_range, field.shape
    own_height, own_width, own_channels = tf.unstack(tf.cast(tf.shape(pictures)[1:], tf.float32), 3)
    # Pillow rounds after each pass, and a picture that needs none stays as it is.
    changes = tf.reduce_any(tf.not_equal([own_height, own_width, own_channels], [*map(float, field.shape)]))
    rounds = tf.cast(changes, tf.float32) * (field.dtype == "uint8")

    def levels(values: tf.Tensor) -> tf.Tensor:
        values = tf.clip_by_value(values, 0.0, 255.0) if field.dtype == "uint8" else values
        return values + rounds * (tf.floor(values + 0.5) - values)

    values = levels((pictures - black) * (255 / (white - black)))
    last = tf.shape(values)[3] - 1
    colour = tf.gather(values, tf.minimum([0, 1, 2], last), axis=3)
    opacity = 1 - tf.cast(last == 3, tf.float32) * (1 - tf.gather(values, [last], axis=3) / 255)
    values = levels(255 + (colour - 255) * opacity)
    if channels == 1:
        values = levels(tf.reduce_sum(values * LUMA[:, 0], 3, keepdims=True))

    scales = tf.stack([height / own_height, width / own_width])
    scale = tf.reduce_max(scales) if resize == "crop" else tf.reduce_min(scales)
    down, across = (_weights(*sides, scale, resize) for sides in ((own_height, height), (own_width, width)))
    planes = levels(tf.matmul(tf.transpose(values, [0, 3, 1, 2]), across, transpose_b=True))
    planes = levels(tf.matmul(down, planes))
    covered = tf.round(tf.reduce_sum(down, 1))[:, None] * tf.round(tf.reduce_sum(across, 1))
    values = tf.transpose(planes + 255 * (1 - covered), [0, 2, 3, 1])
    return tf.reshape(black + values * ((white - black) / 255), [-1, *field.shape])


def _weights(given: tf.Tensor, wanted: int, scale: tf.Tensor, resize: Resize) -> tf.Tensor:
    """[wanted, given], for one axis. The rows of a margin are zero."""
    taken = wanted / scale if resize == "crop" else given
    made = tf.maximum(tf.round(given * scale), 1) if resize == "fit" else tf.constant(float(wanted))
    places = tf.range(wanted, dtype=tf.float32) - tf.floor((wanted - made) / 2)
    centres = (given - taken) / 2 + (places + 0.5) * (taken / made)
    # Keys's cubic, widened as the picture shrinks.
    x = tf.abs(tf.range(given) + 0.5 - centres[:, None]) / tf.maximum(taken / made, 1)
    near, far = (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2
    weights = tf.where(x < 1, near, far * tf.cast(x < 2, tf.float32))
    is_inside = tf.cast((places >= 0) & (places < made), tf.float32)[:, None]
    return is_inside * weights / tf.maximum(tf.reduce_sum(weights, 1, True), 1e-6)
