"""StyleGAN2 against the paper's formulas, in NumPy: each example gets a kernel of its own, as the paper has it."""

import re

import numpy as np
import pytest
import tensorflow as tf
from methods.stepping import normal, on_shards, parameter_counts, start, step, training

from tpugan import GAN, ConditionalGAN, DataSpec, StyleGAN2, UserError, tpu_random
from tpugan.experiment import load_recipe
from tpugan.layers import MinibatchDeviation
from tpugan.layers.resampling import downsample, upsample
from tpugan.networks import StyleGAN2Discriminator, StyleGAN2Generator
from tpugan.optimizers import SGD

PICTURES = DataSpec.of_images(8, 8, 3, classes=3)
LABELS = np.array([0, 1, 2, 0], np.int32)
NETWORKS = {
    "generator": StyleGAN2Generator(width=4, full_levels=1, mapping_layers=2, style_size=5),
    "discriminator": StyleGAN2Discriminator(width=4, full_levels=1, mapping_layers=1, group_size=2),
    "latent_size": 3,
}
FILTER = np.outer([1, 3, 3, 1], [1, 3, 3, 1]) / 64


def tiny(**settings):
    optimizers = {"generator_optimizer": SGD(0.1), "discriminator_optimizer": SGD(0.1)}
    fixed = {"conditional": True, "ema": None, "penalties": (), "joint": True}
    return StyleGAN2(**{**NETWORKS, **optimizers, **fixed, **settings})


def disturbed(model):
    """A state whose biases and noise strengths have left their starts, and its weights in float64."""
    state = start(model, PICTURES)
    weights = {
        name: x
        for name, x in state.read().items()
        if name.startswith(("generator/", "discriminator/")) and not re.search("noises/./constant", name)
    }
    state.assign({k: x + 0.3 * normal(*x.shape, seed=n) for n, (k, x) in enumerate(sorted(weights.items()))})
    return state, {name: x.astype(float) for name, x in state.read().items()}


def correlate(picture, kernel, padding=(0, 0)):
    """One picture, by a kernel [K, K, in, out], or by a filter [K, K] on each channel."""
    padded = np.pad(picture, [padding, padding, (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, kernel.shape[:2], (0, 1))
    return np.einsum("yxcab,ab->yxc" if kernel.ndim == 2 else "yxcab,abco->yxo", windows, kernel)


def with_zeros(picture):
    return np.kron(picture, np.array([[1, 0], [0, 0]])[..., None])


def activation(x):
    return np.maximum(x, 0.2 * x) * np.sqrt(2)


def kernel_of(weights, path):
    kernel = weights[f"{path}/kernel"]
    return kernel / np.sqrt(kernel[..., 0].size)


def dense(weights, path, x, rate=1.0):
    return rate * (x @ kernel_of(weights, path) + weights[f"{path}/bias"])


def mapping(weights, path, depth, labels, latent=None):
    parts = [x for x in (latent, dense(weights, f"{path}/embedding", np.eye(3)[labels])) if x is not None]
    x = np.concatenate([x / np.sqrt(np.mean(x**2, -1, keepdims=True)) for x in parts], -1)
    for layer in range(depth):
        x = activation(dense(weights, f"{path}/layers/{layer}", x, 0.01))
    return x


def synthesis(weights, styles, noises):
    """One example's picture."""

    def modulated(name, x, style, demodulate=True, up=False):
        path = f"generator/synthesis/{name}"
        kernel = kernel_of(weights, path) * dense(weights, f"{path}/affine", style)[:, None]
        if demodulate:
            kernel = kernel / np.sqrt(np.sum(kernel**2, (0, 1, 2)))
        if up:
            x, kernel = correlate(with_zeros(x), 4 * FILTER, (3, 2)), kernel[::-1, ::-1]
        return correlate(x, kernel, (0, 0) if up else (len(kernel) // 2,) * 2) + weights[f"{path}/bias"]

    def layer(number, x):
        x = modulated(f"convolutions/{number}", x, styles[number], up=number == 1)
        return activation(x + weights[f"generator/synthesis/noises/{number}/strength"] * noises[number])

    coarse = layer(0, weights["generator/synthesis/constant"])
    fine = layer(2, layer(1, coarse))
    outline = modulated("to_pictures/0", coarse, styles[1], False)
    return correlate(with_zeros(outline), 4 * FILTER, (2, 1)) + modulated(
        "to_pictures/1", fine, styles[3], False
    )


def drawn_noises():
    """For each of four examples, the noise of each layer."""
    names = [f"generator/synthesis/noises/{number}" for number in range(3)]
    layers = [
        tpu_random.normal([None, n, n, 1], name).numpy() for n, name in zip((4, 8, 8), names, strict=True)
    ]
    return list(zip(*layers, strict=True))


def test_resampling_is_a_filter_between_zeros():
    pictures = normal(2, 4, 6, 3)
    larger = [correlate(with_zeros(x), 4 * FILTER, (2, 1)) for x in pictures]
    np.testing.assert_allclose(upsample(tf.constant(pictures), (1, 3, 3, 1)), larger, atol=1e-6)
    smaller = [correlate(x, FILTER, (1, 1))[::2, ::2] for x in pictures]
    np.testing.assert_allclose(downsample(tf.constant(pictures), (2, 6, 6, 2)), smaller, atol=1e-6)


@pytest.mark.both_versions
def test_the_generator_mixes_styles_and_modulates_each_example_s_kernel():
    state, weights = disturbed(tiny())
    latents, crossover = normal(2, 4, 3), np.array([0.01, 0.5, 0.99, 1], np.float32)
    inputs = {"latent": latents[0], "second_latent": latents[1], "crossover": crossover, "label": LABELS}
    with training(4):
        generated = state.networks.generator(tf.nest.map_structure(tf.constant, inputs))
    with training(4):
        noises = drawn_noises()
    first, second = (mapping(weights, "generator/mapping", 2, LABELS, latent) for latent in latents)
    styles = [[first[row]] * (row + 1) + [second[row]] * (3 - row) for row in range(4)]
    expected = [synthesis(weights, *example) for example in zip(styles, noises, strict=True)]
    np.testing.assert_allclose(generated, expected, atol=2e-5)


def test_outside_training_every_example_gets_the_stored_noise():
    state, weights = disturbed(tiny())
    styles, noises = normal(4, 5), [weights[f"generator/synthesis/noises/{x}/constant"] for x in range(3)]
    assert noises[2].std() == pytest.approx(1, abs=0.3)
    expected = synthesis(weights, styles, [x[..., None] for x in noises])
    generated = state.networks.generator({"styles": tf.stack([styles] * 2)})
    np.testing.assert_allclose(generated, [expected] * 2, atol=2e-5)


@pytest.mark.both_versions
def test_the_discriminator_s_first_layers_can_be_frozen():
    frozen = NETWORKS["discriminator"].replace(frozen_layers=3)
    state, before = disturbed(tiny(discriminator=frozen, path_length=0))
    step(state)
    kernels = {x: values for x, values in state.read().items() if re.fullmatch("discriminator/.*kernel", x)}
    still = {name for name, values in kernels.items() if (values == before[name]).all()}
    assert still == {
        f"discriminator/{x}/kernel" for x in ("from_picture", "blocks/0/first", "blocks/0/second")
    }
    with pytest.raises(UserError, match="frozen_layers must be 4 at most"):
        frozen.replace(frozen_layers=5)(PICTURES)


@pytest.mark.both_versions
def test_the_discriminator_is_residual_and_projects_on_the_label():
    state, weights = disturbed(tiny())
    pictures = normal(4, 8, 8, 3)
    with training(4):
        scores = state.networks.discriminator({"image": tf.constant(pictures), "label": tf.constant(LABELS)})

    def convolved(name, x, padding):
        path = f"discriminator/{name}"
        return correlate(x, kernel_of(weights, path), (padding,) * 2) + weights.get(f"{path}/bias", 0)

    def block(x):
        filtered = correlate(activation(convolved("blocks/0/first", x, 1)), FILTER, (2, 2))
        skip = convolved("blocks/0/skip", correlate(x, FILTER, (1, 1)), 0)
        return (skip[::2, ::2] + activation(convolved("blocks/0/second", filtered, 0))[::2, ::2]) / np.sqrt(2)

    maps = np.array([block(activation(convolved("from_picture", x, 0))) for x in pictures])
    maps = [np.dstack([x, np.full((4, 4), maps[row % 2 :: 2].std(0).mean())]) for row, x in enumerate(maps)]
    flat = np.array([activation(convolved("convolution", x, 1)).ravel() for x in maps])
    outputs = dense(weights, "discriminator/score", activation(dense(weights, "discriminator/dense", flat)))
    expected = np.sum(outputs * mapping(weights, "discriminator/mapping", 1, LABELS), 1, keepdims=True) / 2
    np.testing.assert_allclose(scores["scores"], expected, atol=2e-5)


def test_the_minibatch_s_groups_are_the_same_on_any_shards():
    values = normal(12, 2, 2, 3)
    layers = [MinibatchDeviation(4) for _ in range(6)]
    parts = on_shards(6, 12, lambda own: layers[own.start // 2](tf.constant(values[own]), training=True))
    expected = [values[row % 3 :: 3].std(0).mean() for row in range(12)]
    np.testing.assert_allclose(np.concatenate(parts)[:, 1, 0, -1], expected, rtol=1e-5)
    assert float(layers[0].deviation.read()) == pytest.approx(0.1 * np.mean(expected), rel=1e-5)


def test_the_path_length_is_lazy_and_follows_finite_differences():
    state, weights = disturbed(tiny(mixing=0, path_length=3, path_length_every=2))
    state.assign({"mean_path_length/value": np.float32(0.5)})
    with training(4), tpu_random.scope("path_length"):
        latent, noises = tpu_random.normal([None, 3], "latent").numpy(), drawn_noises()
        directions = tpu_random.normal([None, 8, 8, 3], "direction").numpy() / 8
    lengths = []
    for row, style in enumerate(mapping(weights, "generator/mapping", 2, LABELS, latent)):
        base = synthesis(weights, [style] * 4, noises[row])
        moved = [synthesis(weights, style + 1e-7 * x.reshape(4, 5), noises[row]) for x in np.eye(20)]
        lengths.append(np.sqrt(np.sum(np.sum((moved - base) * directions[row] / 1e-7, (1, 2, 3)) ** 2) / 4))
    mean = 0.99 * 0.5 + 0.01 * np.mean(lengths)

    logs, (plain, _) = step(state), disturbed(tiny(mixing=0, path_length=0))
    penalty = logs["generator_loss"] - step(plain)["generator_loss"]
    assert penalty == pytest.approx(3 * 2 * np.mean((np.array(lengths) - mean) ** 2), rel=1e-3)
    kernel = "generator/synthesis/convolutions/1/kernel"
    assert np.abs(state.read()[kernel] - plain.read()[kernel]).max() > 1e-4, "The penalty has no gradient."
    assert "path_length" not in step(state)
    assert state.read()["mean_path_length/value"] == pytest.approx(mean, rel=1e-4)


def test_the_mean_style_is_each_class_s_running_mean():
    state, _ = disturbed(tiny(path_length=0))
    labels, styles = np.array([0, 1, 0, 0], np.int32), []
    for first in (0, 4):
        step(state, label=labels)
        positions = tf.range(first, first + 4, dtype=tf.int64)
        with tpu_random.at_offsets(positions, seed=0, mode="after_step", consecutive=True):
            latent = tpu_random.normal([None, 3], "mean_style/latent").numpy()
        styles.append(mapping(state.read(), "generator/mapping", 2, labels, latent))
    styles = (0.995 * styles[0] + styles[1]) / 1.995
    means = state.setup.model.mean_style(state.networks, {"label": tf.range(3), "latent": tf.zeros((3, 3))})
    np.testing.assert_allclose(means, [styles[labels == 0].mean(0), styles[1], styles.mean(0)], atol=1e-5)


def test_mixing_has_its_chance_and_only_in_training():
    batch = {"label": tf.zeros(2000, tf.int32)}
    with training(2000):
        crossover = tiny(mixing=0.7).generator_inputs(batch)["crossover"].numpy()
    assert np.mean(crossover < 1) == pytest.approx(0.7, abs=0.04)
    assert crossover[crossover < 1].mean() == pytest.approx(0.5, abs=0.04)
    assert tiny().generator_inputs({**batch, "latent": tf.zeros((2000, 3))}).keys() == {"latent", "label"}


@pytest.mark.both_versions
@pytest.mark.parametrize(
    ("model", "shape", "precision"),
    [
        (tiny(conditional=False), (9, 14, 1), "bfloat16"),
        (GAN(**NETWORKS, feature_matching=1), (8, 8, 3), "float32"),
        (ConditionalGAN(**NETWORKS), (8, 8, 3), "float32"),
    ],
)
def test_the_networks_take_any_size_precision_and_gan(model, shape, precision):
    logs = step(start(model, DataSpec.of_images(*shape, classes=3), precision))
    assert np.isfinite(list(logs.values())).all()


def test_a_conditional_model_needs_labels():
    with pytest.raises(UserError, match="needs labelled data"):
        start(tiny(), DataSpec.of_images(8, 8, 3))


@pytest.mark.estimator
@pytest.mark.slow
def test_the_recipe_has_the_reference_s_parameter_counts():
    model = load_recipe("stylegan2").experiment.model.replace(ema=None)
    assert parameter_counts(model, DataSpec.of_images(256, 256, 3)) == {
        "generator": 24_767_458,
        "discriminator": 24_001_089,
    }
