import numpy as np
import pytest
import tensorflow as tf
from methods.stepping import features_for, layers, normal, small, start, step

from tpugan import EMA, GAN, UserError
from tpugan.layers import BatchNorm
from tpugan.optimizers import SGD
from tpugan.steps import eval_step, predict_step

pytestmark = pytest.mark.both_versions

KERNEL = "generator/layers/0/kernel"
MEAN = "generator/layers/1/moving_mean"


def normed_generator(data):
    stack = [layers.Dense(16, use_bias=False), BatchNorm(momentum=0.5), layers.Reshape(data.image_shape)]
    return tf.keras.Sequential(stack)


@pytest.mark.parametrize(
    ("ema", "decays"),
    [
        (EMA(0.75), [0, 0.75, 0.75, 0.75]),
        (EMA(0.75, start=3), [0, 0, 0, 0.75, 0.75]),
        (EMA(0.6, ramp=0.5), [0, 0.25, 0.5, 0.6]),  # Half-lives of 0.5, 1 and then 1.5 steps.
    ],
    ids=["plain", "start", "ramp"],
)
def test_the_average_by_hand(ema, decays):
    state, average = start(small(ema=ema)), 0
    for decay in decays:
        step(state)
        weights = state.read()
        average = decay * average + (1 - decay) * weights[KERNEL]
        np.testing.assert_allclose(weights[f"averaged_{KERNEL}"], average, atol=1e-6)
        assert np.array_equal(weights[f"averaged_{KERNEL}"], weights[KERNEL]) == (decay == 0)


@pytest.mark.parametrize("every", [1, 2])
def test_batch_norm_moments_are_gathered_from_the_averaged_weights(every):
    ema, latent = EMA(0.9, statistics_every=every), 1 + normal(4, 3)
    state = start(small(generator=normed_generator, generator_optimizer=SGD(2.0), ema=ema))
    step(state, latent=latent)
    for index in (1, 2, 3):
        before = state.read()[f"averaged_{MEAN}"]
        step(state, latent=latent)
        weights = state.read()
        seen = (latent @ weights[f"averaged_{KERNEL}"]).mean(0)
        expected = before if index % every else (before + seen) / 2
        np.testing.assert_allclose(weights[f"averaged_{MEAN}"], expected, atol=1e-5)
    assert np.abs(weights[f"averaged_{MEAN}"] - weights[MEAN]).max() > 0.05


def test_the_average_is_sampled_and_evaluated_and_leaves_training_alone():
    plain, averaging = (start(small(generator=normed_generator, ema=ema)) for ema in (None, EMA(0.9)))
    for _ in range(3):
        assert step(plain) == step(averaging)
    weights = averaging.read()
    for name, values in plain.read().items():
        np.testing.assert_array_equal(weights[name], values)

    features = features_for(averaging, 4, latent=normal(4, 3))
    raw = predict_step(plain, features)["generated_data"]
    plain.assign({name.removeprefix("averaged_"): x for name, x in weights.items() if "averaged_" in name})
    expected = predict_step(plain, features)["generated_data"]
    assert not np.allclose(raw, expected)
    for run in (predict_step, eval_step):
        np.testing.assert_array_equal(run(averaging, features)["generated_data"], expected)


def test_a_model_that_would_ignore_its_average_is_told():
    class Forgetful(GAN):
        def predict(self, networks, batch):
            return {"generated_data": networks.generator(self.generator_inputs(batch))}

    with pytest.raises(UserError, match=r"call self\.sampler"):
        step(start(small(Forgetful, ema=EMA())))
