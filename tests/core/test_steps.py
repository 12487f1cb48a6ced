"""The order and the arithmetic of updates, on networks of one weight each."""

import numpy as np
import pytest
import tensorflow as tf
from tiny import ENGINES, FACES, ONE_ENGINE, run_steps, small_autoencoder, small_experiment, small_gan

import tpugan
from tpugan import steps, tpu_random
from tpugan.data import prepare, train_stream
from tpugan.losses import Loss, Wasserstein, mean_per_example
from tpugan.optimizers import SGD, LinearDecay
from tpugan.penalties import GradientPenalty
from tpugan.testing import assert_same_weights


class Times(tf.keras.layers.Layer):
    def __init__(self, start):
        super().__init__()
        self.weight = self.add_weight(shape=(), initializer=tf.keras.initializers.Constant(start))

    def call(self, inputs):
        return inputs * self.weight


class GeneratedOnly(Loss):
    def discriminator(self, real, generated):
        return generated

    def generator(self, real, generated):
        return -generated


class ScalarGAN(tpugan.GAN):
    """G makes g and D(x) is d * x, so D's gradient is g and G's is -d."""

    loss = GeneratedOnly()
    generator_optimizer = SGD(0.1)
    discriminator_optimizer = SGD(0.1)

    def generator(self, data):
        return Times(2.0)

    def discriminator(self, data):
        return Times(3.0)

    def generator_inputs(self, batch):
        return tf.ones([batch["position"].shape[0], 8, 8, 3])


def scalars(model, steps, **placement):
    _, weights, _ = run_steps(small_experiment(model), steps, **placement)
    return weights["discriminator/weight"], weights["generator/weight"], weights


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.both_versions
def test_alternating_generator_sees_the_updated_discriminator_and_joint_does_not(engine):
    assert scalars(ScalarGAN(), 1, engine=engine)[:2] == pytest.approx((2.8, 2 + 0.1 * 2.8))
    assert scalars(ScalarGAN(joint=True), 1, engine=engine)[:2] == pytest.approx((2.8, 2 + 0.1 * 3.0))


@pytest.mark.parametrize("engine", ONE_ENGINE)
@pytest.mark.parametrize(("d_steps", "g_steps", "joint"), [(5, 1, False), (5, 1, True), (2, 3, True)])
def test_update_counts_and_order(engine, d_steps, g_steps, joint):
    d, g, paired = 3.0, 2.0, min(d_steps, g_steps) * joint
    for _ in range(3):
        for _ in range(paired):
            d, g = d - 0.1 * g, g + 0.1 * d
        d -= 0.1 * g * (d_steps - paired)
        g += 0.1 * d * (g_steps - paired)
    model = ScalarGAN(discriminator_steps=d_steps, generator_steps=g_steps, joint=joint)
    *found, weights = scalars(model, 3, engine=engine)
    assert found == pytest.approx([d, g], abs=1e-5)
    counts = [weights[f"optimizers/{name}/updates"] for name in ("discriminator", "generator")]
    assert (counts, weights["global_step"]) == ([3 * d_steps, 3 * g_steps], 3)


class Probe(tpugan.Model):
    """Each of two objectives has a gradient of 1, and logs what it was given."""

    optimizer: tpugan.optimizers.Optimizer = SGD(1.0)

    def make_networks(self, data):
        return {"first": Times(0.0), "second": Times(0.0)}

    def objectives(self):
        return {name: tpugan.Objective((name,), self.optimizer) for name in ("first", "second")}

    def periods(self):
        return (2, 3)

    def losses(self, networks, batch, objectives):
        ones = tf.ones_like(batch["position"], tf.float32)
        results = {"step": tpugan.current_step(), "pictures": tpugan.Images(batch["image"])}
        results["is_third"] = (batch["position"] // 16 == 2) & (tpugan.current_step() != 0)
        results |= {f"every_{period}": 1.0 for period in (2, 3) if tpugan.is_due(period)}
        for name in objectives:
            results[f"{name}_loss"] = networks[name](ones)
            results[f"{name}_positions"] = tpugan.Histogram(batch["position"])
            results[f"{name}_pixels"] = tpugan.Histogram(mean_per_example(batch["image"]))
            results[f"{name}_noise"] = tpugan.Histogram(tpu_random.uniform([None], name))
        return results


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.both_versions
def test_positions_periods_schedules_and_logs(engine):
    _, weights, logs = run_steps(small_experiment(Probe(SGD(LinearDecay(1.0, 10)))), 7, engine=engine)
    assert weights["first/weight"] == pytest.approx(-sum(1 - step / 10 for step in range(7)))
    for step, log in enumerate(logs):
        assert (log["scalar/step"], log["scalar/is_third"]) == (step, step == 2)
        assert log["histogram/first_positions"].tolist() == list(range(16 * step, 16 * step + 8))
        assert log["histogram/second_positions"].tolist() == list(range(16 * step + 8, 16 * step + 16))
        assert [log.get(f"scalar/every_{n}") == 1 for n in (2, 3)] == [step % 2 == 0, step % 3 == 0]
        assert log["images/pictures"].shape == (4, 8, 8, 3)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.slow
def test_every_shard_sees_its_rows_of_the_same_examples_and_noise(engine, monkeypatch):
    _, _, (whole, _) = run_steps(small_experiment(Probe()), 2, engine=engine)
    # Logs come from the first replica; these come from the last.
    local_results = tf.distribute.MirroredStrategy.experimental_local_results
    monkeypatch.setattr(
        tf.distribute.MirroredStrategy, "experimental_local_results", lambda *a: local_results(*a)[::-1]
    )
    _, _, (last, _) = run_steps(small_experiment(Probe()), 2, replicas=4)
    for name in (name for name in whole if name.startswith("histogram/")):
        np.testing.assert_array_equal(last[name], whole[name][6:])
    stream = next(iter(train_stream(prepare(FACES), seed=0, batch_size=16)))
    np.testing.assert_allclose(
        whole["histogram/second_pixels"], stream["image"].numpy()[8:].mean((1, 2, 3)) / 255, rtol=1e-5
    )


@pytest.mark.slow
def test_accumulating_gives_the_whole_batch_s_update():
    rows = []

    class Watched(tpugan.Autoencoder):
        def losses(self, networks, batch, objectives):
            rows.append(batch["image"].shape[0])
            return super().losses(networks, batch, objectives)

    model = Watched(**small_autoencoder(optimizer=SGD(0.5)).settings())
    whole = run_steps(small_experiment(model), 2, engine="distribute")
    assert rows[-1] == 8
    parts = run_steps(small_experiment(model.replace(accumulate=4)), 2, engine="distribute")
    assert rows[-1] == 2
    assert_same_weights(whole[1], parts[1], 1e-5)
    assert parts[2][1] == pytest.approx(whole[2][1])


def test_gradient_penalty_in_closed_form():
    # D(x) is the mean of 3x over 192 values, so its gradient's norm is 3 / sqrt(192) everywhere.
    model = ScalarGAN(loss=Wasserstein(), penalties=[GradientPenalty(weight=5)])
    log = run_steps(small_experiment(model), 1, engine="distribute")[2][0]
    penalty = (3 / np.sqrt(192) - 1) ** 2
    assert log["scalar/penalty_0"] == pytest.approx(penalty, rel=1e-5)
    distance = log["scalar/generated_score"] - log["scalar/real_score"]
    assert log["scalar/discriminator_loss"] == pytest.approx(distance + 5 * penalty, rel=1e-5)


def test_due_sets_are_those_that_can_happen():
    model = small_gan(penalties=[GradientPenalty(every=n) for n in (1, 2, 4, 6)])
    assert set(steps.due_sets(model)) == {steps.due_at(model, step) for step in range(24)}


@pytest.mark.parametrize("engine", ENGINES)
def test_a_reduced_loss_is_refused(engine):
    class Reduced(Probe):
        def losses(self, networks, batch, objectives):
            return {f"{name}_loss": tf.reduce_mean(networks[name](batch["image"])) for name in objectives}

    with pytest.raises(tpugan.UserError, match="'first_loss' is not per-example"):
        run_steps(small_experiment(Reduced()), 1, engine=engine)
