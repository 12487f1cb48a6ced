"""pix2pix's and CycleGAN's losses against NumPy, with networks of one dense layer."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from tpugan import UserError
from tpugan.augment import DiffAugment
from tpugan.losses import Relativistic
from tpugan.models import CycleGAN, Pix2Pix
from tpugan.models.averaging import EMA
from tpugan.optimizers import SGD
from tpugan.penalties import GradientPenalty

PICTURE = (1, 2, 3)
GREY, COLOUR = (4, 4, 1), (4, 4, 3)


def softplus(values):
    return np.logaddexp(0, values)


@pytest.fixture
def networks(dense):
    return {
        "generator": lambda data: tf.keras.layers.Dense(data.image_shape[-1]),
        "discriminator": dense(1),
        "generator_optimizer": SGD(0.1),
        "discriminator_optimizer": SGD(0.1),
    }


def test_pix2pix_losses(trial, networks):
    run = trial(Pix2Pix(**networks, l1_weight=7), GREY, COLOUR)
    image, target = run.pixels("image"), run.pixels("target")
    made = run.dense("generator", image)
    on_real, on_made = (run.dense("discriminator", np.concatenate([image, x], -1)) for x in (target, made))
    results = run.evaluate()
    generator_loss = softplus(-on_made).mean(PICTURE) + 7 * np.abs(made - target).mean(PICTURE)
    assert_allclose(results["generator_loss"], generator_loss, rtol=1e-5)
    assert_allclose(
        results["discriminator_loss"], (softplus(-on_real) + softplus(on_made)).mean(PICTURE), rtol=1e-5
    )
    assert_allclose(results["real_data"], target, atol=1e-6)
    assert_allclose(results["reconstruction"], made, atol=1e-6)
    del run.features["target"]
    assert_allclose(run.predict()["generated_data"], made, atol=1e-6)


def test_pix2pix_augments_both_halves_of_a_pair_alike(trial, networks):
    seen = []

    class Watched(Pix2Pix):
        def discriminate(self, networks, data, generator_inputs):
            seen.append(data)
            return super().discriminate(networks, data, generator_inputs)

    run = trial(Watched(**networks, augment=DiffAugment(("translation", "cutout", "flip"))), GREY, GREY)
    seen.clear()
    run.train(target=run.features["image"])
    image, target = np.split(seen[0], 2, axis=-1)
    assert_allclose(image, target)
    assert np.abs(image - run.pixels("image")).max() > 0.5


def test_pix2pix_takes_a_gans_penalty_and_average(trial, networks):
    run = trial(Pix2Pix(**networks, penalties=[GradientPenalty()], ema=EMA(0.5)), GREY, COLOUR)
    # The gradient of the mean of 16 scores, for the target's channels alone.
    norm = np.linalg.norm(run.weight("discriminator/kernel")[1:]) / 4
    assert_allclose(run.train()["penalty_0"], (norm - 1) ** 2, rtol=1e-5)
    run.train()
    averaged = run.dense("averaged_generator", run.pixels("image"))
    assert np.abs(averaged - run.dense("generator", run.pixels("image"))).max() > 0.01
    assert_allclose(run.predict()["generated_data"], averaged, atol=1e-5)


def test_cyclegan_losses(trial, networks):
    run = trial(CycleGAN(**networks, cycle_weight=3, identity_weight=2), COLOUR, COLOUR)
    a, b = run.pixels("image"), run.pixels("target")

    def g(x):
        return run.dense("generator", x)

    def f(x):
        return run.dense("inverse_generator", x)

    on_b, on_made_b = (run.dense("discriminator", x) for x in (b, g(a)))
    on_a, on_made_a = (run.dense("inverse_discriminator", x) for x in (a, f(b)))
    fooling = ((on_made_b - 1) ** 2 + (on_made_a - 1) ** 2).mean(PICTURE) / 2
    cycle = (np.abs(f(g(a)) - a) + np.abs(g(f(b)) - b)).mean(PICTURE)
    identity = (np.abs(g(b) - b) + np.abs(f(a) - a)).mean(PICTURE)
    judging = ((on_b - 1) ** 2 + on_made_b**2 + (on_a - 1) ** 2 + on_made_a**2).mean(PICTURE) / 2
    results = run.evaluate()
    assert_allclose(results["generator_loss"], fooling + 3 * cycle + 2 * identity, rtol=1e-5)
    assert_allclose(results["discriminator_loss"], judging, rtol=1e-5)
    assert_allclose([results["real_data"], results["reconstruction"]], [b, g(f(b))], atol=1e-5)
    assert_allclose(
        [run.predict()[name] for name in ("generated_data", "inverse_data")], [g(a), f(b)], atol=1e-5
    )
    del run.features["target"]
    assert_allclose(run.predict()["inverse_data"], f(a), atol=1e-5)


@pytest.mark.parametrize(("kind", "needs_pairs"), [(CycleGAN, False), (Pix2Pix, True)])
def test_only_pix2pix_learns_from_the_pairing(trial, networks, kind, needs_pairs):
    paired, shuffled = (trial(kind(**networks), COLOUR, COLOUR) for _ in range(2))
    start = paired.state.read()
    paired.train()
    shuffled.train(target=np.roll(shuffled.features["target"], 1, 0))
    kernels = [path for path in start if path.endswith("kernel")]
    assert all(np.abs(paired.weight(path) - start[path]).max() > 1e-3 for path in kernels)
    difference = max(np.abs(paired.weight(path) - shuffled.weight(path)).max() for path in kernels)
    assert difference > 1e-2 if needs_pairs else difference < 1e-6


def test_cyclegan_goes_between_grey_and_colour_without_its_identity_loss(trial, networks):
    with pytest.raises(UserError, match="identity_weight=0"):
        trial(CycleGAN(**networks), GREY, COLOUR)
    predictions = trial(CycleGAN(**networks, identity_weight=0), GREY, COLOUR).predict()
    assert (predictions["generated_data"].shape[1:], predictions["inverse_data"].shape[1:]) == (COLOUR, GREY)


def test_cyclegan_refuses_a_loss_that_compares_the_pictures_of_a_row():
    with pytest.raises(UserError, match="judges real and generated pictures apart"):
        CycleGAN(loss=Relativistic())


@pytest.mark.parametrize(("kind", "layout"), [(Pix2Pix, "input and target"), (CycleGAN, "trainA and trainB")])
def test_unsuitable_data_is_refused(trial, networks, kind, layout):
    with pytest.raises(UserError, match=layout):
        trial(kind(**networks))
    with pytest.raises(UserError, match="one height and width"):
        trial(kind(**networks), COLOUR, (8, 8, 3))
