"""What the bridge does beyond agreeing with TF-GAN on a CPU."""

import collections
import importlib
import inspect
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import warm
from tfgan.v1_script import BATCH, PICTURES, estimator, fixed, input_from, weights
from tiny import HAS_ESTIMATOR

from tpugan import UserError, tpu_random
from tpugan.penalties import GradientPenalty

pytestmark = pytest.mark.filterwarnings("ignore:.*tf.layers")
v1 = tf.compat.v1


def plain_generator(inputs):
    return tf.reshape(inputs["noise"] @ v1.get_variable("w", [3, 16], initializer=fixed), [-1, 4, 4, 1])


def plain_discriminator(data, _):
    return tf.reshape(data, [-1, 16]) @ v1.get_variable("w", [16, 1], initializer=fixed)


PLAIN = {"generator_fn": plain_generator, "discriminator_fn": plain_discriminator}


@pytest.mark.both_versions
def test_without_the_old_stack_importing_the_bridge_says_what_it_needs(monkeypatch):
    if HAS_ESTIMATOR:
        monkeypatch.setattr("tpugan.tf_private.IS_2_15", False)
        monkeypatch.delitem(sys.modules, "tpugan.tfgan", raising=False)
    with pytest.raises(UserError, match=r"only with TensorFlow 2\.15 on Python 3\.10 or 3\.11") as caught:
        importlib.import_module("tpugan.tfgan")
    assert isinstance(caught.value, ImportError)


@pytest.mark.estimator
def test_the_names_and_arguments_are_tfgans(tfgan):
    import tensorflow_gan

    from tpugan.tfgan import TPUGANEstimator, losses

    def arguments(kind):
        return [(p.name, p.default) for p in inspect.signature(kind).parameters.values()]

    assert tfgan.estimator.TPUGANEstimator is TPUGANEstimator
    assert arguments(TPUGANEstimator) == arguments(tensorflow_gan.estimator.TPUGANEstimator)
    assert losses is tensorflow_gan.losses
    with pytest.raises(AttributeError, match="use_tpu=False"):
        _ = tfgan.estimator.GANEstimator


def keras_generator(inputs):
    return tf.reshape(tf.keras.layers.Dense(16)(inputs["noise"]), [-1, 4, 4, 1])


@pytest.mark.estimator
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (lambda: {"generator_loss_fn": None}, "generator_loss_fn must be callable"),
        (lambda: {"discriminator_fn": None}, "discriminator_fn must be callable"),
        (lambda: {"gan_train_steps": (1, 1)}, "must be tfgan.GANTrainSteps"),
        (lambda: {"generator_optimizer": tf.keras.optimizers.Adam}, "must be a tf.compat.v1.train optimizer"),
        (lambda: {"generator_fn": keras_generator}, "made anew each time"),
        (lambda: {"params": {"aux_cond_generator_weight": 1.0}}, "InfoGAN or ACGAN"),
        (lambda: {"discriminator_loss_fn": lambda model: None}, "must return a tensor"),
    ],
)
def test_a_mistake_in_the_script_is_named(tfgan, tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        estimator(tfgan, tmp_path, **{**PLAIN, **changes()}).train(input_from(), steps=1)


@pytest.mark.estimator
def test_a_mistake_in_the_input_or_the_metrics_is_named(tfgan, tmp_path):
    gan = estimator(tfgan, tmp_path, get_eval_metric_ops_fn=lambda **_: [], **PLAIN)
    with pytest.raises(UserError, match="must yield pairs"):
        gan.train(lambda params: tf.data.Dataset.from_tensors(PICTURES[:8]), steps=1)
    with pytest.raises(UserError, match=r"Batch by params\['batch_size'\]"):
        gan.train(lambda params: input_from()({"batch_size": 3}), steps=1)
    with pytest.raises(TypeError, match="get_eval_metric_ops_fn must return a dict"):
        gan.evaluate(input_from(), steps=1)


@pytest.mark.estimator
def test_restoring_weights_inside_a_network_is_refused(tfgan, tmp_path):
    path = tf.train.Checkpoint(w=tf.Variable(tf.ones([3, 16]))).write(str(tmp_path / "old"))

    def generator_fn(inputs):
        generated = plain_generator(inputs)
        v1.train.init_from_checkpoint(path, {"w/.ATTRIBUTES/VARIABLE_VALUE": v1.trainable_variables()[0]})
        return generated

    with pytest.raises(UserError, match="warm_start_from"):
        estimator(tfgan, tmp_path, **{**PLAIN, "generator_fn": generator_fn}).train(input_from(), steps=1)


def running_ops(graph):
    """How often each kind of op stands in the TPU's program, with the functions that it calls."""
    definition = graph.as_graph_def()
    functions = {function.signature.name: function.node_def for function in definition.library.function}

    def count(nodes):
        counts = collections.Counter(node.op for node in nodes)
        for name in (value.func.name for node in nodes for value in node.attr.values()):
            counts += count(functions.get(name, ()))
        return counts

    return count([node for node in definition.node if "_tpu_replicate" in node.attr])


@pytest.mark.estimator
@pytest.mark.parametrize("wrapped", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_the_tpu_graph_sums_each_gradient_once(tfgan, tmp_path, wrapped):
    from tpugan.engines.tpu_graph import AbsentTPU

    def optimizer():
        adam = v1.train.AdamOptimizer(v1.train.exponential_decay(0.1, v1.train.get_global_step(), 1, 0.5))
        return v1.tpu.CrossShardOptimizer(adam) if wrapped else adam

    tpu = AbsentTPU(8)
    gan = estimator(
        tfgan,
        tmp_path,
        {"cluster": tpu, "tpu_config": v1.estimator.tpu.TPUConfig(iterations_per_loop=10)},
        generator_optimizer=optimizer,
        discriminator_optimizer=optimizer,
        use_tpu=True,
        train_batch_size=8 * BATCH,
    )
    graph = tpu.graph_of(lambda: gan.train(input_from(), max_steps=20))
    ops, trainable = running_ops(graph), graph.get_collection("trainable_variables")
    gradients = len([variable for variable in trainable if "unused" not in variable.name])
    assert ops["ResourceApplyAdam"] == gradients == 13
    assert ops["CrossReplicaSum"] == gradients + 2  # And each network's logged loss.
    assert ops["InfeedDequeueTuple"] == 1
    assert "generator_train/beta1_power:0" in [v.name for v in graph.get_collection("variables")]


@pytest.mark.estimator
@pytest.mark.slow
def test_cross_replica_batch_norm_leaves_no_sum_outside_the_tpu_s_program(tfgan, tmp_path):
    from tpugan.engines.tpu_graph import AbsentTPU

    def generator_fn(inputs, mode):
        return tfgan.tpu.batch_norm(plain_generator(inputs), mode == "train", tf.one_hot(inputs["label"], 3))

    tpu, networks = AbsentTPU(2), {**PLAIN, "generator_fn": generator_fn}
    gan = estimator(tfgan, tmp_path, {"cluster": tpu}, use_tpu=True, **networks)
    graph = tpu.graph_of(lambda: gan.train(input_from(), max_steps=2))
    assert not [op.name for op in graph.get_operations() if op.type == "CrossReplicaSum"]
    assert running_ops(graph)["CrossReplicaSum"] >= 6 + 6  # Gradients and losses, and moments in two passes.


@pytest.mark.estimator
@pytest.mark.slow
def test_the_tpu_graph_for_evaluation_builds(tfgan, tmp_path):
    from tpugan.engines.tpu_graph import AbsentTPU

    tpu = AbsentTPU(8)
    gan = estimator(
        tfgan,
        tmp_path,
        {"cluster": tpu},
        get_eval_metric_ops_fn=lambda real_data, **_: {"real": v1.metrics.mean(real_data)},
        use_tpu=True,
        eval_on_tpu=True,
        train_batch_size=8 * BATCH,
        eval_batch_size=8 * BATCH,
    )
    ops = running_ops(tpu.graph_of(lambda: gan.evaluate(input_from(), steps=2)))
    assert ops["OutfeedEnqueueTuple"] == 1
    assert not ops["CrossReplicaSum"]


@pytest.mark.estimator
@pytest.mark.parametrize(("reduction", "factor"), [("weighted_mean", 1), ("weighted_sum", 8)])
def test_a_cross_shard_optimizer_keeps_its_reduction(tfgan, reduction, factor):
    from tpugan import step_context
    from tpugan.tfgan.optimizers import adapt_optimizer

    given = v1.tpu.CrossShardOptimizer(v1.train.GradientDescentOptimizer(1.0), reduction)
    weight = tf.Variable(0.0)
    with step_context.changed(replicas=step_context.Replicas(8)):
        adapt_optimizer(given, "generator").make_updater({"w": weight}).apply({"w": tf.constant(1.0)})
    assert weight.numpy() == -factor


@pytest.mark.estimator
@pytest.mark.slow
def test_tfgans_own_layers_train_with_summaries_and_export(tfgan, tmp_path):
    def generator_fn(inputs, mode):
        generated = tfgan.tpu.batch_norm(plain_generator(inputs), is_training=mode == "train")
        v1.summary.scalar("spread", tf.math.reduce_std(generated))
        return generated

    def discriminator_fn(data, _):
        with v1.variable_scope("net", custom_getter=tfgan.features.spectral_normalization_custom_getter()):
            return v1.layers.dense(v1.layers.flatten(data), 2)

    kinds = tfgan.estimator.SummaryType
    gan = estimator(
        tfgan,
        tmp_path,
        {"save_summary_steps": 1},
        generator_fn=generator_fn,
        discriminator_fn=discriminator_fn,
        add_summaries=[kinds.VARIABLES, kinds.IMAGES],
        params={"tensor_pool_fn": lambda pair: tfgan.features.tensor_pool(pair, pool_size=2)},
    )
    end = weights(gan.train(input_from(), steps=3).model_dir)
    start = weights(tmp_path / "model.ckpt-0")
    assert any("spectral_norm_u" in name for name in end)
    assert [name for name in end if np.array_equal(start[name], end[name])] == []

    events = [e for path in tmp_path.glob("**/events.*") for e in v1.train.summary_iterator(str(path))]
    tags = {value.tag for event in events for value in event.summary.value}
    assert {"generator_loss", "Generator/spread", "Generator/w", "real_data", "generated_data"} <= tags

    serving = v1.estimator.export.build_raw_serving_input_receiver_fn({"noise": tf.zeros([1, 3])})
    saved = tf.saved_model.load(gan.export_saved_model(str(tmp_path / "export"), serving))
    noise = next(iter(input_from()({"batch_size": BATCH})))[0]["noise"]
    served = saved.signatures["serving_default"](noise=noise)["generated_data"]
    np.testing.assert_allclose(
        served, [r["generated_data"] for r in gan.predict(input_from())][:BATCH], atol=1e-6
    )


@pytest.mark.estimator
@pytest.mark.slow
def test_a_script_with_tpu_random_and_its_own_position_resumes_exactly(tfgan, tmp_path):
    def discriminator_fn(data, inputs):
        return plain_discriminator(data + tpu_random.normal(data.shape, "instance_noise"), inputs)

    def train(folder, start, stop, seed=1):
        def input_fn(params):
            rows = tpu_random.add_random_offset_to_features(input_from()({"batch_size": 1}).unbatch())
            return rows.skip(start * params["batch_size"]).batch(params["batch_size"], drop_remainder=True)

        networks = {**PLAIN, "discriminator_fn": discriminator_fn}
        estimator(tfgan, folder, {"tf_random_seed": seed}, **networks).train(input_fn, max_steps=stop)
        return weights(folder)["Discriminator/w"]

    straight = train(tmp_path / "straight", 0, 4)
    train(tmp_path / "resumed", 0, 2)
    np.testing.assert_array_equal(train(tmp_path / "resumed", 2, 4), straight)
    assert not np.array_equal(train(tmp_path / "other", 0, 4, seed=2), straight)


@pytest.mark.estimator
@pytest.mark.slow
def test_the_guides_script_runs_in_a_process_of_its_own(tmp_path):
    guide = (Path(__file__).parents[2] / "docs" / "migrating.md").read_text(encoding="utf-8")
    script = re.search(r"<!-- file: old_script.py -->\n```python\n(.*?)```", guide, re.DOTALL)[1]
    assert float(warm.run_python(script, tmp_path).split()[-1]) == pytest.approx(3, abs=0.5)


def test_the_guide_s_penalty_is_compare_gan_s():
    """There pixels span 0 to 1, and the penalty is lambda (|gradient| - 1)^2."""
    guide = (Path(__file__).parents[2] / "docs" / "migrating.md").read_text(encoding="utf-8")
    target, times = re.search(r"is `target=([\d.]+)`, with (the same|\d+ times the) weight", guide).groups()
    penalty = GradientPenalty(
        weight=10.0 * int(times.replace("the same", "1").split()[0]), target=float(target)
    )
    slopes, pixels = tf.constant([3.0, 4.0]), tf.zeros((1, 2))
    with tpu_random.at_offsets(tf.zeros(1, tf.int64), seed=0, mode="train", consecutive=True):
        values = penalty(lambda x: tf.reduce_sum((x + 1) / 2 * slopes, 1), pixels, pixels)
    assert penalty.weight * values[0].numpy() == pytest.approx(10 * (5 - 1) ** 2)
