"""The `tf.data` options of every dataset that tpugan iterates."""

import tensorflow as tf


def in_order(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """The dataset in a fixed order, with no automatic tuning or sharding."""
    options = tf.data.Options()
    # Closing an iterator waits for the autotuner's thread, which can miss the signal for a minute.
    options.autotune.enabled = False
    options.deterministic = True
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return dataset.with_options(options)
