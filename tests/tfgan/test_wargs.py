import functools
import json
import re

import numpy as np
import pytest
import tensorflow as tf
from tiny import run_command, small_experiment, small_gan

import tpugan
from tpugan import UserError, step_context
from tpugan.config.overrides import apply_override

pytestmark = pytest.mark.estimator
FAMILIES = ["minimax", "modified", "wasserstein", "wasserstein_hinge", "least_squares", "relativistic"]


def scores(*shape):
    return tf.unstack(np.random.RandomState(0).normal(0.3, 2, (2, *shape)).astype("float32"))


@pytest.mark.parametrize(
    ("family", "shape"), [*((f, (6, 1)) for f in FAMILIES), *((f, (6, 2, 2, 1)) for f in FAMILIES[:-1])]
)
def test_the_mean_over_examples_is_tfgans_own_value(tfgan, family, shape):
    roles = ("generator", "discriminator")
    generator, discriminator = (getattr(tfgan.losses.wargs, f"{family}_{role}_loss") for role in roles)
    loss, (real, generated) = tfgan.TFGANLoss(generator, discriminator), scores(*shape)
    assert loss.generator_needs_real == (family == "relativistic")
    seen = (real, generated) if loss.generator_needs_real else (None, generated)
    with step_context.changed(training=True):
        ours = [loss.generator(*seen), loss.discriminator(real, generated)]
    theirs = [generator(*(x for x in seen if x is not None)), discriminator(real, generated)]
    assert np.shape(ours) == (2, 6) and np.std(ours, axis=1).min() > 0
    np.testing.assert_allclose(np.mean(ours, axis=1), theirs, atol=1e-5)


def test_every_other_function_is_refused_with_what_to_use(tfgan):
    plain = {f"{family}_{role}_loss" for family in FAMILIES for role in ("generator", "discriminator")}
    others = set(tfgan.losses.wargs.__all__) - plain
    assert len(others) == 6
    for name in others:
        with pytest.raises(
            UserError, match=r"not a loss over the discriminator's scores\. .*tpugan"
        ) as caught:
            tfgan.TFGANLoss(discriminator_fn=getattr(tfgan.losses.wargs, name))
        advised = re.findall(r"tpugan((?:\.\w+)+)", str(caught.value))
        assert advised
        for path in advised:
            assert functools.reduce(getattr, path.split(".")[1:], tpugan)


def test_options_come_from_a_partial_or_from_set(tfgan):
    function, (real, generated) = tfgan.losses.wargs.modified_discriminator_loss, scores(6, 1)
    loss = tfgan.TFGANLoss(discriminator_fn=functools.partial(function, label_smoothing=0.1))
    expected = function(real, generated, label_smoothing=0.1)
    assert np.mean(loss.discriminator(real, generated)) == pytest.approx(float(expected), abs=1e-5)
    assignment = "loss=TFGANLoss(discriminator_options={'label_smoothing': 0.1})"
    assert apply_override(small_gan(), assignment).loss == loss
    assert tfgan.TFGANLoss(tfgan.losses.modified_generator_loss) == tfgan.TFGANLoss()


def test_mistakes_are_named(tfgan):
    wargs = tfgan.losses.wargs
    with pytest.raises(UserError, match="Did you mean 'minimax_generator_loss'"):
        tfgan.TFGANLoss(wargs.minimax_discriminator_loss, wargs.minimax_generator_loss)
    with pytest.raises(UserError, match="Did you mean 'label_smoothing'"):
        tfgan.TFGANLoss(generator_options={"smoothing": 0.1})
    with pytest.raises(UserError, match="must have an argument named"):
        tfgan.TFGANLoss(lambda gan_model: 0.0)
    reduced = tfgan.TFGANLoss(lambda discriminator_gen_outputs: tf.reduce_mean(discriminator_gen_outputs))
    with pytest.raises(UserError, match="returned a scalar"):
        reduced.generator(*scores(6, 1))


@pytest.mark.slow
def test_a_run_with_the_loss_stores_no_code_and_reopens_in_another_process(tfgan, tmp_path):
    wargs = tfgan.losses.wargs
    discriminator_fn = functools.partial(wargs.least_squares_discriminator_loss, fake_label=-9)
    loss = tfgan.TFGANLoss(wargs.least_squares_generator_loss, discriminator_fn)
    tpugan.train(
        small_experiment(small_gan(loss=loss), steps=1), model_dir=str(tmp_path), engine="distribute"
    )
    assert json.loads((tmp_path / "experiment.json").read_text())["experiment"]["model"]["loss"] == {
        "@type": "TFGANLoss",
        "generator_fn": "least_squares_generator_loss",
        "discriminator_fn": "least_squares_discriminator_loss",
        "generator_options": {},
        "discriminator_options": {"fake_label": -9},
    }
    metrics = run_command("eval", f"--model_dir={tmp_path}", "--metrics=discriminator_loss")["metrics"]
    # An untrained discriminator's scores are near 0.
    assert metrics["discriminator_loss"] == pytest.approx((1 + 9**2) / 2, rel=0.1)
