"""A SAGAN of TF-GAN's own layers, with labels among the generator's inputs and in its outputs."""

import tensorflow as tf
from tfgan.v1_script import LABELS, NOISE, PICTURES, fixed

v1 = tf.compat.v1


def fixed_initializers(getter, name, *arguments, **options):
    """So that both libraries start alike, and attention matters from the first step."""
    is_statistic = "moving_" in name
    return getter(name, *arguments, **{**options, **({} if is_statistic else {"initializer": fixed})})


def networks(rounds):
    """`rounds` of power iteration in each pass."""
    import tensorflow_gan
    from tensorflow_gan.examples.self_attention_estimator import ops

    def normalised(name):
        getter = tensorflow_gan.features.spectral_normalization_custom_getter(power_iteration_rounds=rounds)
        return v1.variable_scope(name, custom_getter=getter)

    def generator_fn(inputs, mode):
        with v1.variable_scope("net", custom_getter=fixed_initializers):
            with normalised("first"):
                x = tf.reshape(v1.layers.dense(inputs["noise"], 32, use_bias=False), [-1, 2, 2, 8])
            x = tf.tanh(tensorflow_gan.tpu.batch_norm(x, mode == "train", tf.one_hot(inputs["labels"], 3)))
            x = ops.sn_non_local_block_sim(x, mode == "train")
            return {
                "images": v1.layers.conv2d_transpose(x, 1, 2, 2, activation=tf.tanh),
                "labels": inputs["labels"],
            }

    def discriminator_fn(data, _):
        with v1.variable_scope("net", custom_getter=fixed_initializers), normalised("all"):
            x = v1.layers.conv2d(data["images"], 4, 2, activation=tf.tanh, kernel_regularizer=tf.nn.l2_loss)
            features = tf.reduce_mean(x, [1, 2])
            embedding = tf.gather(v1.get_variable("embedding", [3, 4]), data["labels"])
            return v1.layers.dense(features, 1) + tf.reduce_sum(features * embedding, 1, keepdims=True)

    return {"generator_fn": generator_fn, "discriminator_fn": discriminator_fn}


def input_fn(params):
    rows = {"noise": NOISE, "labels": LABELS}, {"images": PICTURES, "labels": LABELS}
    return tf.data.Dataset.from_tensor_slices(rows).batch(params["batch_size"], drop_remainder=True)
