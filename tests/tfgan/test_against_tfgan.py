"""The same script on the bridge and on TF-GAN's own estimator."""

import functools
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import warm
from tfgan import small_sagan
from tfgan.v1_script import BATCH, MOMENTUM, NOISE, estimator, first_values, input_from, original, weights

pytestmark = [pytest.mark.estimator, pytest.mark.filterwarnings("ignore:.*tf.layers")]
v1 = tf.compat.v1
STEPS = 5
# By name: joint_train, and the generator's and the discriminator's updates in a step.
SCHEDULES = {"alternating": (False, 1, 2), "joint": (True, 1, 1), "joint_1_3": (True, 1, 3)}
EVERY_SCHEDULE = ["alternating", "joint", pytest.param("joint_1_3", marks=pytest.mark.slow)]


def train_both(tfgan, folder, **settings):
    with original() as theirs:
        estimator(theirs, folder / "theirs", **settings).train(input_from(), steps=STEPS)
    estimator(tfgan, folder / "ours", **settings).train(input_from(), steps=STEPS)


def assert_same_weights(ours, theirs):
    assert ours.keys() == theirs.keys()
    assert ours["global_step"] == STEPS
    for name in ours:
        if "moving_" not in name:
            np.testing.assert_allclose(ours[name], theirs[name], atol=2e-6, rtol=1e-5, err_msg=name)
    for name in ("Generator/dense/kernel", "Discriminator/conv2d/kernel"):
        assert np.abs(ours[name] - first_values(ours[name].shape)).max() > 1e-3


@pytest.fixture(scope="module")
def trained(tfgan, tmp_path_factory):
    @functools.cache
    def folder_of(schedule):
        joint, *counts = SCHEDULES[schedule]
        folder = tmp_path_factory.mktemp(schedule)
        train_both(tfgan, folder, joint_train=joint, gan_train_steps=tfgan.GANTrainSteps(*counts))
        return folder

    return folder_of


@pytest.mark.parametrize("schedule", EVERY_SCHEDULE)
def test_five_sgd_steps_give_the_same_weights(trained, schedule):
    assert_same_weights(weights(trained(schedule) / "ours"), weights(trained(schedule) / "theirs"))


def moving_mean(batches):
    mean = np.zeros(3)
    for index in batches:
        mean = MOMENTUM * mean + (1 - MOMENTUM) * NOISE[index * BATCH : (index + 1) * BATCH].mean(0)
    return mean


def test_joint_training_gives_the_same_moving_averages(trained):
    ours, theirs = weights(trained("joint") / "ours"), weights(trained("joint") / "theirs")
    for name in (name for name in ours if "moving_" in name):
        # TF-GAN leaves the order of the discriminator's two updates open, which is worth (1 - momentum)^2.
        atol = 1e-6 if name.startswith("Generator") else 0.05
        np.testing.assert_allclose(ours[name], theirs[name], atol=atol, err_msg=name)
    twice = moving_mean(np.repeat(range(STEPS), 2))
    np.testing.assert_allclose(ours["Discriminator/on_noise/moving_mean"], twice, atol=1e-6)


def test_moving_averages_change_only_in_their_own_networks_updates(trained):
    ours, theirs = weights(trained("alternating") / "ours"), weights(trained("alternating") / "theirs")
    batches = np.arange(3 * STEPS).reshape(STEPS, 3)
    generator, discriminator = moving_mean(batches[:, 2]), moving_mean(np.repeat(batches[:, :2], 2))
    np.testing.assert_allclose(ours["Generator/on_noise/moving_mean"], generator, atol=1e-6)
    np.testing.assert_allclose(ours["Discriminator/on_noise/moving_mean"], discriminator, atol=1e-6)
    # TF-GAN's generator also counts the discriminator's batches. Its order is open, hence the tolerance.
    every_batch = moving_mean(batches.ravel())
    np.testing.assert_allclose(theirs["Generator/on_noise/moving_mean"], every_batch, atol=0.1)
    assert np.abs(generator - every_batch).max() > 0.3


def test_a_tfgan_checkpoint_evaluates_and_predicts_the_same(tfgan, trained):
    def prepare(generator_inputs, generated_data, real_data, **scores):
        return {"pair": {"made": generated_data, "real": real_data}, "top": tf.reduce_max(generated_data)}

    def metrics(pair, top):
        return {"Gap": v1.metrics.mean_squared_error(pair["real"], pair["made"]), "top": v1.metrics.mean(top)}

    def results(library, run_config=None):
        settings = {"prepare_arguments_for_eval_metric_fn": prepare, "get_eval_metric_ops_fn": metrics}
        gan = estimator(library, trained("joint") / "theirs", run_config, **settings)
        samples = [row["generated_data"] for row in gan.predict(input_from(192))]
        return gan.evaluate(input_from(), steps=3), np.array(samples)

    # With oneDNN, these networks evaluate only without the remapper. The bridge sees to that by itself.
    session = v1.ConfigProto(graph_options={"rewrite_options": {"remapping": "OFF"}})
    with original() as theirs:
        their_scores, their_samples = results(theirs, {"session_config": session})
    our_scores, our_samples = results(tfgan)
    assert {"Gap", "top", "generator_loss"} <= our_scores.keys()
    assert our_scores == pytest.approx(their_scores, rel=1e-5)
    assert our_samples.shape == (8, 4, 4, 1)
    np.testing.assert_allclose(our_samples, their_samples, atol=1e-6)


@pytest.mark.slow
def test_a_tfgan_run_resumes_on_the_bridge_with_adams_state_and_a_decaying_rate(tfgan, tmp_path):
    def adam():
        return v1.train.AdamOptimizer(
            v1.train.exponential_decay(0.02, v1.train.get_global_step(), 1, 0.5), 0.5
        )

    momentum = v1.train.MomentumOptimizer(0.05, 0.8)
    with original() as theirs:
        gan = estimator(
            theirs, tmp_path / "theirs", generator_optimizer=adam, discriminator_optimizer=momentum
        )
        gan.train(input_from(), max_steps=2)
        shutil.copytree(tmp_path / "theirs", tmp_path / "ours")
        gan.train(input_from(2 * 2 * BATCH), max_steps=STEPS)
    wrapped = {
        "generator_optimizer": lambda: v1.tpu.CrossShardOptimizer(adam()),
        "discriminator_optimizer": v1.tpu.CrossShardOptimizer(momentum),
    }
    gan = estimator(tfgan, tmp_path / "ours", **wrapped)
    assert gan.latest_checkpoint().endswith("ours/model.ckpt-2")
    gan.train(input_from(2 * 2 * BATCH), max_steps=4).train(input_from(4 * 2 * BATCH), max_steps=STEPS)
    assert "generator_train/beta1_power" in gan.get_variable_names()
    assert_same_weights(weights(tmp_path / "ours"), weights(tmp_path / "theirs"))


@pytest.mark.slow
def test_a_tfgan_checkpoint_warm_starts_a_run(tfgan, trained, tmp_path):
    source, still = trained("joint") / "theirs", v1.train.GradientDescentOptimizer(0.0)
    gan = estimator(tfgan, tmp_path, warm_start_from=str(source), generator_optimizer=still, joint_train=True)
    name = "Generator/dense/kernel"
    np.testing.assert_array_equal(
        gan.train(input_from(), steps=1).get_variable_value(name), weights(source)[name]
    )


@pytest.mark.slow
def test_params_own_losses_and_an_optimizer_that_clips_agree(tfgan, tmp_path, monkeypatch):
    class Clipping(v1.train.GradientDescentOptimizer):
        def compute_gradients(self, *args, **kwargs):
            pairs = super().compute_gradients(*args, **kwargs)
            return [(g if g is None else tf.clip_by_norm(g, 0.1), weight) for g, weight in pairs]

    def scalar_loss(model):
        distance = tf.reduce_mean(tf.square(model.generated_data - model.real_data))
        return distance + tfgan.losses.relativistic_generator_loss(model)

    monkeypatch.setattr(tf.random, "uniform", lambda shape: tf.fill(shape, 0.3))  # The penalty's mix.
    train_both(
        tfgan,
        tmp_path,
        generator_loss_fn=scalar_loss,
        discriminator_loss_fn=tfgan.losses.wasserstein_discriminator_loss,
        generator_optimizer=Clipping(0.1),
        params={
            "gradient_penalty_weight": 0.5,
            "gradient_penalty_target": 2.0,
            "tensor_pool_fn": lambda pair: (pair[0], pair[1][::-1] / 2),
        },
    )
    assert_same_weights(weights(tmp_path / "ours"), weights(tmp_path / "theirs"))


@pytest.mark.slow
def test_a_small_sagan_gives_the_same_weights(tfgan, tmp_path):
    """With enough rounds of power iteration, the order that TF-GAN leaves open no longer matters."""
    with original() as their_library:
        for library, name in ((their_library, "theirs"), (tfgan, "ours")):
            estimator(library, tmp_path / name, **small_sagan.networks(20)).train(
                small_sagan.input_fn, steps=STEPS
            )
    ours, theirs = weights(tmp_path / "ours"), weights(tmp_path / "theirs")
    assert ours.keys() == theirs.keys()
    for name in (name for name in ours if "moving_" not in name):
        np.testing.assert_allclose(ours[name], theirs[name], atol=5e-6, rtol=1e-5, err_msg=name)
    assert np.abs(ours["Generator/net/first/dense/kernel"] - first_values((3, 32))).max() > 1e-3


@pytest.mark.slow
def test_power_iteration_takes_one_round_in_every_update(tfgan, tmp_path):
    still = v1.train.GradientDescentOptimizer(0.0)
    optimizers = {"generator_optimizer": still, "discriminator_optimizer": still}
    estimator(tfgan, tmp_path, **small_sagan.networks(1), **optimizers).train(small_sagan.input_fn, steps=1)
    start, end = weights(tmp_path / "model.ckpt-0"), weights(tmp_path)
    for kernel in ("Generator/net/first/dense/kernel", "Discriminator/net/all/conv2d/kernel"):
        (name,) = (x for x in start if kernel in x and x.endswith("_u"))
        matrix, vector = start[kernel].reshape(len(start[name]), -1), start[name]
        for _ in range(2):  # The discriminator's update, and the generator's.
            vector = matrix @ matrix.T @ vector
        np.testing.assert_allclose(end[name], vector / np.linalg.norm(vector), atol=1e-6)


V1_SCRIPT = """
import pathlib, sys
sys.path.insert(0, {tests!r})
import tensorflow.compat.v1 as tf
tf.disable_v2_behavior()
from tpugan import tfgan
from tpugan.engines.tpu_graph import AbsentTPU
from tfgan import small_sagan, test_against_tfgan as against, v1_script

against.train_both(tfgan, pathlib.Path("."), gan_train_steps=tfgan.GANTrainSteps(1, 2))
against.assert_same_weights(v1_script.weights("ours"), v1_script.weights("theirs"))
gan = v1_script.estimator(tfgan, "ours")
assert gan.evaluate(v1_script.input_from(), steps=1)["global_step"] == against.STEPS
assert next(gan.predict(v1_script.input_from()))["generated_data"].shape == (4, 4, 1)

tpu = AbsentTPU(2)
gan = v1_script.estimator(tfgan, "tpu", dict(cluster=tpu), use_tpu=True, **small_sagan.networks(1))
tpu.graph_of(lambda: gan.train(small_sagan.input_fn, max_steps=2))
"""


@pytest.mark.slow
def test_a_script_that_disables_v2_behavior(tmp_path):
    warm.run_python(V1_SCRIPT.format(tests=str(Path(__file__).parents[1])), tmp_path)
