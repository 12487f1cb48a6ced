"""Losses and penalties against NumPy, on a discriminator whose gradient is known."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from methods.stepping import layers, normal, on_shards, small, softplus, start, step, training

from tpugan import UserError, losses
from tpugan.optimizers import SGD, LinearDecay
from tpugan.penalties import DRAGAN, R1, R2, GradientPenalty, LeCam, Penalty, WeightClipping

close = functools.partial(np.testing.assert_allclose, rtol=1e-5, atol=1e-6)

REAL, LATENT = normal(6, 4, 4, 1), normal(6, 3, seed=1)


class ByHand:
    """The forward pass of `small()` at its present weights."""

    def __init__(self, state):
        weights = {name: values.astype(np.float64) for name, values in state.read().items()}
        self.first, self.last = (weights[f"discriminator/layers/{i}/kernel"] for i in (1, 2))
        self.biases = [weights[f"discriminator/layers/{i}/bias"] for i in (1, 2)]
        self.made = np.tanh(
            LATENT @ weights["generator/layers/0/kernel"] + weights["generator/layers/0/bias"]
        )

    def features(self, data):
        return np.tanh(data.reshape(6, 16) @ self.first + self.biases[0])

    def scores(self, data):
        return self.features(data) @ self.last + self.biases[1]

    def squared_slope(self, data):
        return np.square((1 - self.features(data) ** 2) * self.last.T @ self.first.T).sum(1)


def advance(state):
    return ByHand(state), step(state, 6, image=REAL, latent=LATENT)


@pytest.mark.parametrize(
    ("loss", "discriminator", "generator"),
    [
        (losses.Minimax(), lambda r, g: softplus(-r) + softplus(g), lambda r, g: -softplus(g)),
        (
            losses.NonSaturating(real_label=0.8),
            lambda r, g: 0.8 * softplus(-r) + 0.2 * softplus(r) + softplus(g),
            lambda r, g: softplus(-g),
        ),
        (losses.Wasserstein(), lambda r, g: g - r, lambda r, g: -g),
        (losses.Hinge(), lambda r, g: (1 - r).clip(0) + (1 + g).clip(0), lambda r, g: -g),
        (losses.LeastSquares(), lambda r, g: ((r - 1) ** 2 + g**2) / 2, lambda r, g: (g - 1) ** 2 / 2),
        (losses.Relativistic(), lambda r, g: softplus(g - r), lambda r, g: softplus(r - g)),
        (
            losses.RelativisticAverage(),
            lambda r, g: softplus(g.mean() - r) + softplus(g - r.mean()),
            lambda r, g: softplus(r.mean() - g) + softplus(r - g.mean()),
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_losses_by_hand_over_three_shards(loss, discriminator, generator):
    real, generated = 3 * normal(2, 12, 1)
    for ours, formula in ((loss.discriminator, discriminator), (loss.generator, generator)):
        shards = on_shards(3, 12, lambda own, f=ours: f(tf.constant(real[own]), tf.constant(generated[own])))
        close(np.concatenate(shards), formula(real, generated))


def test_r1_and_r2_add_half_of_gamma_times_the_squared_gradient():
    hand, logs = advance(start(small(loss=losses.Relativistic(), penalties=[R1(3), R2(5)])))
    r1, r2 = hand.squared_slope(REAL).mean(), hand.squared_slope(hand.made).mean()
    close([logs["penalty_0"], logs["penalty_1"]], [r1 / 2, r2 / 2])
    game = softplus(hand.scores(hand.made) - hand.scores(REAL)).mean()
    close(logs["discriminator_loss"], game + 1.5 * r1 + 2.5 * r2)


class Silent(losses.Wasserstein):
    def discriminator(self, real, generated):
        return 0 * real


@pytest.mark.parametrize("penalty", [R1(), R2()], ids=repr)
def test_a_gradient_penalty_s_own_gradient_matches_finite_differences(penalty):
    state = start(small(loss=Silent(), penalties=[penalty], discriminator_optimizer=SGD(1.0)))
    hand, _ = advance(state)
    gradient, direction = hand.first - ByHand(state).first, normal(16, 5, seed=2)
    kernel, ends = hand.first, []
    for sign in (1, -1):
        hand.first = kernel + sign * 1e-5 * direction.astype(np.float64)
        ends.append(hand.squared_slope(hand.made if isinstance(penalty, R2) else REAL).mean() / 2)
    assert (gradient * direction).sum() == pytest.approx((ends[0] - ends[1]) / 2e-5, rel=1e-4)


def test_a_lazy_penalty_makes_up_for_the_steps_it_skips_and_follows_its_schedule():
    state = start(small(loss=Silent(), penalties=[R1(LinearDecay(2.0, 4), every=3)]))
    for weight in (3 * 2.0, 0, 0, 3 * 0.5):
        hand, logs = advance(state)
        close(logs["discriminator_loss"], weight * hand.squared_slope(REAL).mean() / 2)
        assert ("penalty_0" in logs) == (weight > 0)


def points_and_values(penalty, real, generated):
    """D(x) is |x|^2 / 2, so its gradient is x."""

    def on_shard(own):
        seen = []

        def discriminate(points):
            seen.append(points.numpy())
            return tf.reduce_sum(tf.square(points), 1, keepdims=True) / 2

        values = penalty(discriminate, tf.constant(real[own]), tf.constant(generated[own]))
        return seen[0], values

    return map(np.concatenate, zip(*on_shards(2, len(real), on_shard), strict=True))


def test_wgan_gp_looks_between_each_pair():
    real = normal(400, 3)
    points, values = points_and_values(GradientPenalty(target=2, one_sided=True), real, real + 1)
    shares = points - real
    np.testing.assert_allclose(shares, shares[:, :1].repeat(3, 1), atol=1e-5)
    np.testing.assert_allclose(np.quantile(shares, [0, 0.5, 1]), [0, 0.5, 1], atol=0.06)
    close(values, (np.linalg.norm(points, axis=1) / 2 - 1).clip(0) ** 2)


def test_dragan_s_other_form_looks_within_half_of_the_global_deviation():
    real = np.sort(normal(400, 3), 0)  # So each shard's own deviation is smaller.
    points, values = points_and_values(DRAGAN(reference=False), real, real + 100)
    shifts = (points - real) / real.std()
    np.testing.assert_allclose(np.quantile(shifts, [0, 0.5, 1]), [-0.5, 0, 0.5], atol=0.04)
    close(values, (np.linalg.norm(points, axis=1) - 1) ** 2)


def test_dragan_moves_each_example_upwards_by_its_own_share():
    real = np.sort(normal(400, 200), 0)
    points, _ = points_and_values(DRAGAN(), real, real + 100)
    shifts = (points - real) / real.std()
    shares = 2 * shifts.max(1, keepdims=True)
    np.testing.assert_allclose(np.quantile(shares, [0, 0.5, 1]), [0, 0.5, 1], atol=0.06)
    np.testing.assert_allclose(np.quantile(shifts / shares, [0, 0.5, 1]), [0, 0.25, 0.5], atol=0.01)


def test_lecam_s_other_form_pulls_towards_earlier_means():
    state, anchors = (
        start(small(loss=Silent(), penalties=[LeCam(0.3, decay=0.25, reference=False)])),
        np.zeros(2),
    )
    for _ in range(3):
        hand, logs = advance(state)
        real, generated = hand.scores(REAL), hand.scores(hand.made)
        expected = np.mean((real - anchors[1]).clip(0) ** 2 + (anchors[0] - generated).clip(0) ** 2)
        close(logs["discriminator_loss"], 0.3 * expected)
        anchors = 0.25 * anchors + 0.75 * np.array([real.mean(), generated.mean()])
        close(state.read()["penalty_0/value"], anchors)


def test_lecam_s_anchors_are_weighted_means_up_to_this_batch_and_carry_no_gradient():
    state, means = start(small(loss=Silent(), penalties=[LeCam(0.3, decay=0.25)])), []
    for count in (1, 2, 3):
        hand, logs = advance(state)
        real, generated = hand.scores(REAL), hand.scores(hand.made)
        means.insert(0, [real.mean(), generated.mean()])
        anchors = np.average(means, 0, 0.25 ** np.arange(count))
        above, below = (real - anchors[1]).clip(0), (anchors[0] - generated).clip(0)
        close(logs["discriminator_loss"], 0.3 * np.mean(above**2 + below**2))
        close(hand.biases[1] - ByHand(state).biases[1], 0.1 * 0.3 * 2 * np.mean(above - below))


def test_clipping_bounds_the_discriminator_after_its_update_and_nothing_else():
    free, clipped = start(small()), start(small(penalties=[WeightClipping(limit=0.2)]))
    assert step(free) == step(clipped)
    assert np.abs(free.read()["discriminator/layers/1/kernel"]).max() > 0.2
    for name, values in free.read().items():
        expected = values.clip(-0.2, 0.2) if name.startswith("discriminator/") else values
        np.testing.assert_array_equal(clipped.read()[name], expected)


@pytest.mark.both_versions
def test_feature_matching_compares_the_means_of_the_last_hidden_layer():
    plain = start(small())
    matching = start(small(feature_matching=2.0))
    # The same weights, which now lie under the heads that expose the features.
    for target, source in zip(
        *(s.networks.discriminator.weights.values() for s in (matching, plain)), strict=True
    ):
        target.variable.assign(source.variable)
    (hand, without), logs = advance(plain), step(matching, 6, image=REAL, latent=LATENT)
    gap = np.square(hand.features(REAL).mean(0) - hand.features(hand.made).mean(0)).mean()
    close(logs["generator_loss"], without["generator_loss"] + 2 * gap)
    assert not np.allclose(ByHand(plain).made, matching.networks.generator(LATENT).numpy().reshape(6, 16))


def test_a_penalty_of_one_s_own_needs_only_a_call():
    class Drift(Penalty):
        def __call__(self, discriminate, real, generated):
            return tf.square(discriminate(real)[:, 0])

    hand, logs = advance(start(small(loss=Silent(), penalties=[Drift(0.5)])))
    close(logs["discriminator_loss"], 0.5 * np.square(hand.scores(REAL)).mean())


def test_a_penalty_that_takes_its_own_mean_over_the_batch_is_refused():
    class MeanDrift(Penalty):
        def __call__(self, discriminate, real, generated):
            return tf.square(tf.reduce_mean(discriminate(real)))

    with pytest.raises(UserError, match="MeanDrift must have one value for each example"):
        advance(start(small(penalties=[MeanDrift()])))


def test_a_loss_that_reads_the_real_scores_is_told_to_ask_for_them():
    class Gap(losses.Wasserstein):
        def generator(self, real, generated):
            return real - generated

    class AskingGap(Gap):
        generator_needs_real = True

    with pytest.raises(UserError, match="generator_needs_real = True"):
        step(start(small(loss=Gap(), joint=False)))
    state = start(small(loss=AskingGap(), joint=False, discriminator_optimizer=SGD(0.0)))
    hand = ByHand(state)
    logs = step(state, 6, image=REAL.repeat(2, 0), latent=LATENT.repeat(2, 0))  # The sub-steps take turns.
    close(logs["generator_loss"], (hand.scores(REAL) - hand.scores(hand.made)).mean())


def test_feature_matching_says_when_the_discriminator_shows_no_features():
    class Opaque(layers.Layer):
        def call(self, inputs):
            return tf.reduce_sum(inputs, [1, 2])

    with pytest.raises(UserError, match="`scores` and `features`"):
        start(small(discriminator=lambda data: Opaque(), feature_matching=1.0))


def test_the_average_relativistic_loss_ignores_its_batch_outside_training():
    real, generated = map(tf.constant, normal(2, 4, 1))
    loss = losses.RelativisticAverage().discriminator
    close(loss(real, generated)[:1], loss(real[:1], generated[:1]))
    with training(4):
        assert not np.allclose(loss(real, generated)[:1], loss(real[:1], generated[:1]))
