"""Finds the Keras layers that make a run irreproducible."""

import tensorflow as tf

from tpugan.layers.paths import layers_by_path

_keras = tf.keras.layers
_RANDOM = (_keras.Dropout, _keras.GaussianDropout, _keras.GaussianNoise, _keras.AlphaDropout)


def shard_dependent_layers(network: tf.keras.layers.Layer, root: str) -> list[str]:
    """A message for each layer whose result depends on the number of replicas or on how often it has run."""
    problems = []
    for path, layer in layers_by_path(network, root).items():
        kind = type(layer).__name__
        if isinstance(layer, _keras.BatchNormalization) and layer.trainable:
            problems.append(
                f"{path} is Keras's {kind}, a per-shard batch norm: results change with the number of shards. "
                "Use tpugan.layers.BatchNorm."
            )
        elif isinstance(layer, _RANDOM) and getattr(layer, "rate", None) != 0:
            problems.append(
                f"{path} is Keras's {kind}, whose noise differs between runs, shards and resumes. "
                "Use tpugan.layers.Dropout, or draw from tpugan.tpu_random."
            )
    return problems
