"""Converts images to the channels and size that a score or a network needs."""

import numpy as np
import tensorflow as tf

_LUMA = (0.299, 0.587, 0.114)


def with_channels(images: tf.Tensor, channels: int) -> tf.Tensor:
    """Images on a scale of 0 to 255, as float32 with 1, 3 or 4 channels. Transparency is laid over white."""
    images = tf.cast(images, tf.float32)
    if images.shape[-1] == channels:
        return images
    if images.shape[-1] == 4:
        opacity = images[..., 3:] / 255
        return with_channels(images[..., :3] * opacity + 255 * (1 - opacity), channels)
    if channels == 1:
        return tf.reduce_sum(images * np.array(_LUMA, np.float32), axis=-1, keepdims=True)
    colour = tf.tile(images, (1, 1, 1, 3 // images.shape[-1]))
    return colour if channels == 3 else tf.pad(colour, ((0, 0), (0, 0), (0, 0), (0, 1)), constant_values=255)


def resized(images: tf.Tensor, height: int, width: int) -> tf.Tensor:
    """Antialiased bilinear resizing of float images, with no crop."""
    if (images.shape[1], images.shape[2]) == (height, width):
        return images
    return tf.image.resize(images, (height, width), antialias=True)


def shrunk(images: tf.Tensor, longest: int) -> tf.Tensor:
    """Shrinks each side that is over `longest`."""
    return resized(images, min(images.shape[1], longest), min(images.shape[2], longest))
