"""TF-GAN's summaries, and those of the user's functions, as logs that the step carries to the host."""

from collections.abc import Collection
from typing import Any

import tensorflow as tf
import tensorflow_gan

from tpugan.data.spec import is_picture_shape
from tpugan.models.model import Histogram, Images

v1 = tf.compat.v1
SummaryType = tensorflow_gan.estimator.SummaryType

_PICTURES = {
    SummaryType.IMAGES: ("real_data", "generated_data"),
    SummaryType.IMAGE_COMPARISON: ("generator_inputs", "generated_data", "real_data"),
}


def requested_logs(gan_model: Any, kinds: Collection[Any]) -> dict[str, Any]:
    """What `add_summaries` asks for."""
    logs: dict[str, Any] = {}
    if SummaryType.VARIABLES in kinds:
        for variable in (*gan_model.generator_variables, *gan_model.discriminator_variables):
            logs[variable.op.name] = Histogram(variable)
    for name in (name for kind in kinds for name in _PICTURES.get(kind, ())):
        value = getattr(gan_model, name)
        if tf.is_tensor(value) and value.shape.rank and is_picture_shape(value.shape[1:]):
            logs[name] = _normalised(value)
    return logs


def collected_logs() -> dict[str, Any]:
    """The scalars, histograms and images of this pass's `tf.compat.v1.summary` calls."""
    as_log = {"ScalarSummary": tf.identity, "HistogramSummary": Histogram, "ImageSummary": _normalised}
    ops = [summary.op for summary in v1.get_collection(v1.GraphKeys.SUMMARIES)]
    return {op.name: as_log[op.type](op.inputs[1]) for op in ops if op.type in as_log}


def _normalised(pictures: tf.Tensor) -> Images:
    """Scales pictures to the range 0 to 1, since a script's pixel range is unknown."""
    shifted = tf.cast(pictures, tf.float32) - tf.cast(tf.reduce_min(pictures), tf.float32)
    return Images(tf.math.divide_no_nan(shifted, tf.reduce_max(shifted)))
