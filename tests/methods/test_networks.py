import numpy as np
import pytest
import tensorflow as tf
from methods.stepping import features_for, normal, parameter_counts, start, step

from tpugan import EMA, GAN, ConditionalGAN, DataSpec, UserError
from tpugan.augment import Adaptive, DiffAugment
from tpugan.data import describe
from tpugan.experiment import load_recipe
from tpugan.layers import SpectralConv2D
from tpugan.losses import RelativisticAverage
from tpugan.networks import (
    BigGANDiscriminator,
    BigGANGenerator,
    DCGANGenerator,
    DeviationDiscriminator,
    R3GANDiscriminator,
    R3GANGenerator,
    SNGANDiscriminator,
    SNGANGenerator,
    SpectralDiscriminator,
)
from tpugan.networks.r3gan import GroupedConv
from tpugan.networks.stages import conv_pool, upsample, upsample_conv
from tpugan.optimizers import SGD
from tpugan.penalties import R1, LeCam
from tpugan.step_context import Replicas
from tpugan.steps import predict_step, train_step

PAIRS = {
    "dcgan": (DCGANGenerator(width=4), SpectralDiscriminator(width=4, noise=0.1, minibatch_deviation=True)),
    "deviation": (DCGANGenerator(width=4), DeviationDiscriminator(width=4, noise=0.1, hidden=6)),
    "sngan": (SNGANGenerator(width=4), SNGANDiscriminator(width=4)),
    "biggan": (BigGANGenerator(width=2), BigGANDiscriminator(width=2)),
    "r3gan": (R3GANGenerator(width=4, blocks=1), R3GANDiscriminator(width=4, blocks=1)),
}


def model_of(name, kind=ConditionalGAN, **settings):
    generator, discriminator = PAIRS[name]
    return kind(generator=generator, discriminator=discriminator, latent_size=5, joint=True, **settings)


@pytest.mark.both_versions
@pytest.mark.parametrize("name", PAIRS)
def test_labels_steer_an_odd_grey_network_at_any_batch_size(name):
    state = start(model_of(name, penalties=[R1()]), DataSpec.of_images(9, 14, 1, classes=3))
    assert all(np.isfinite(value) for value in step(state).values())

    signature = {"latent": tf.TensorSpec([None, 5]), "label": tf.TensorSpec([None], tf.int32)}
    predict = tf.function(lambda features: predict_step(state, features), autograph=False)
    draw = predict.get_concrete_function(signature)
    latent = tf.constant(np.repeat(normal(1, 5), 3, 0))
    pictures = draw({"latent": latent, "label": tf.constant([0, 1, 0])})["generated_data"].numpy()
    assert pictures.shape == (3, 9, 14, 1)
    np.testing.assert_allclose(pictures[0], pictures[2], atol=1e-6)
    assert np.abs(pictures[0] - pictures[1]).max() > 1e-5


@pytest.mark.slow
@pytest.mark.parametrize("name", PAIRS)
def test_a_step_lowers_each_loss_of_a_large_unlabelled_network(name):
    optimizers = {"generator_optimizer": SGD(1e-4), "discriminator_optimizer": SGD(1e-4)}
    state = start(model_of(name, GAN, **optimizers), DataSpec.of_images(64, 66, 3, classes=3))
    before, logs, after = state.read(), step(state, rows=2), state.read()
    for objective, updater in state.updaters.items():
        # The same batch and noise again, with only this objective's weights updated.
        state.assign({**before, **{path: after[path] for path in updater.variables}})
        assert step(state, rows=2)[f"{objective}_loss"] < logs[f"{objective}_loss"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dcgan", "biggan", "r3gan"])  # SNGAN has BigGAN's blocks.
def test_xla_takes_second_gradients_in_bfloat16(name):
    settings = {"penalties": [R1()]}
    if name == "dcgan":
        settings = {
            "penalties": [R1(), LeCam()],
            "loss": RelativisticAverage(),
            "augment": DiffAugment(("flip", "color", "translation", "cutout"), Adaptive()),
            "ema": EMA(ramp=0.1),
            "feature_matching": 1.0,
            "classifier": 1.0,
        }
    model, spec = model_of(name, **settings), DataSpec.of_images(8, 8, 3, classes=3)
    expected, state = step(start(model, spec)), start(model, spec, "bfloat16")
    compiled = tf.function(
        lambda features: train_step(state, features, Replicas(), frozenset()),
        jit_compile=True,
        autograph=False,
    )
    logs = compiled(features_for(state, 4))
    for key in ("discriminator_loss", "penalty_0"):
        assert float(logs[f"scalar/{key}"]) == pytest.approx(expected[key], rel=0.1, abs=1e-6)
    assert all(np.isfinite(values).all() for values in state.read().values())


@pytest.mark.estimator
@pytest.mark.slow
def test_biggan_has_the_parameters_that_compare_gan_counts():
    experiment = load_recipe("imagenet_biggan").experiment
    counts = parameter_counts(experiment.model.replace(ema=None), describe(experiment.data))
    biases_before_batch_norm = 3 * 96 * (16 + 8 + 4 + 2 + 1)
    assert counts == {"generator": 70_433_988 - biases_before_batch_norm, "discriminator": 87_982_370}


@pytest.mark.both_versions
@pytest.mark.parametrize(("channels", "size"), [(6, 2), (192, 16), (4, 4)])
def test_grouped_convolution_keeps_groups_apart(channels, size):
    layer, inputs = GroupedConv(channels, size, 1.0), normal(2, 3, 4, channels)
    kernel, groups = layer.kernel.numpy(), [slice(i, i + size) for i in range(0, channels, size)]
    expected = [tf.nn.conv2d(inputs[..., group], kernel[..., group], 1, "SAME") for group in groups]
    np.testing.assert_allclose(layer(tf.constant(inputs)), np.concatenate(expected, 3), atol=1e-5)


@pytest.mark.both_versions
def test_doubling_repeats_each_pixel():
    values = normal(2, 3, 4, 5)
    np.testing.assert_array_equal(upsample(tf.constant(values)), values.repeat(2, 1).repeat(2, 2))


def test_biggan_says_when_the_latent_is_too_short_to_slice():
    with pytest.raises(UserError, match="latent_size cannot be 1"):
        start(model_of("biggan", GAN).replace(latent_size=1), DataSpec.of_images(8, 8, 3))


@pytest.mark.parametrize(
    ("name", "classes"), [("fashion_cgan", 10), ("cifar10_r3gan", 10), ("imagenet_biggan", 1000)]
)
def test_conditional_recipes_know_their_classes_without_data(name, classes):
    assert describe(load_recipe(name).experiment.data).class_count == classes


@pytest.mark.both_versions
@pytest.mark.parametrize("shape", [(2, 4, 6, 3), (2, 5, 1, 3)])
@pytest.mark.parametrize("spectral", [False, True])
def test_the_sub_pixel_forms_are_the_layers_that_they_replace(spectral, shape):
    values = tf.constant(np.random.default_rng(0).normal(size=shape), tf.float32)
    layer = SpectralConv2D(4, 3) if spectral else tf.keras.layers.Conv2D(4, 3, padding="same")
    enlarged = tf.constant(np.repeat(np.repeat(values, 2, 1), 2, 2))
    layer(values)
    layer.bias.assign([1, 2, 3, 4])
    np.testing.assert_allclose(upsample_conv(layer, values, False), layer(enlarged), atol=1e-5)
    pooled = tf.nn.avg_pool2d(layer(values), 2, 2, "SAME")
    np.testing.assert_allclose(conv_pool(layer, values, False), pooled, atol=1e-5)
