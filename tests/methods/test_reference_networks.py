"""The networks of published methods, as they are by default, against their formulas in NumPy."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from methods.stepping import normal, parameter_counts, start, step, training

from tpugan import GAN, ConditionalGAN, CycleGAN, DataSpec, Pix2Pix, UserError
from tpugan.data import describe
from tpugan.data.spec import Field
from tpugan.experiment import load_recipe
from tpugan.layers.paths import weights_by_path
from tpugan.networks import (
    PatchDiscriminator,
    R3GANDiscriminator,
    R3GANGenerator,
    ResidualTranslator,
    SNGANDiscriminator,
    SNGANGenerator,
    UNet,
)
from tpugan.penalties import R1, R2

pytestmark = pytest.mark.both_versions

close = functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-5)


def conv(x, kernel, padding=0, stride=1, mode="constant"):
    padded = np.pad(x, [(0, 0), (padding, padding), (padding, padding), (0, 0)], mode)
    windows = np.lib.stride_tricks.sliding_window_view(padded, kernel.shape[:2], (1, 2))
    return np.tensordot(windows[:, ::stride, ::stride], kernel, ([4, 5, 3], [0, 1, 2]))


def conv_transpose(x, kernel):
    """Input i adds its kernel to the outputs from 2i - 1 on."""
    rows, height, width, _ = x.shape
    y = np.zeros((rows, 2 * height + 2, 2 * width + 2, kernel.shape[2]))
    for i, j in np.ndindex(kernel.shape[:2]):
        y[:, i : i + 2 * height : 2, j : j + 2 * width : 2] += x @ kernel[i, j].T
    return y[:, 1:-1, 1:-1]


def relu(x):
    return np.maximum(x, 0)


def leaky(x):
    return np.maximum(x, 0.2 * x)


def standardised(x, axes, epsilon=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def randomised(network, scale):
    """Redraws the trainable weights, some of which start at zero, and returns them by path."""
    weights = {path[1:]: w.variable for path, w in weights_by_path(network, "").items() if w.trainable}
    for seed, variable in enumerate(weights.values()):
        variable.assign(scale * normal(*variable.shape, seed=seed))
    return {path: variable.numpy().astype(np.float64) for path, variable in weights.items()}


def low_pass(channels):
    return np.outer([1, 3, 3, 1], [1, 3, 3, 1])[:, :, None, None] / 64 * np.eye(channels)


def bottleneck(x, weights, index):
    """With two groups of channels."""

    def weight(name):
        return weights[f"body/layers/{index}/{name}"]

    wide = leaky(conv(x, weight("widen/kernel")) + weight("widen/bias"))
    groups = zip(np.split(wide, 2, 3), np.split(weight("mix/kernel"), 2, 3), strict=True)
    mixed = np.concatenate([conv(group, kernel, 1) for group, kernel in groups], 3)
    return x + conv(leaky(mixed + weight("mix/bias")), weight("narrow/kernel"))


def test_r3gan_s_outputs_and_penalties():
    settings = {"width": 3, "blocks": 1, "group_size": 3}
    model = ConditionalGAN(
        generator=R3GANGenerator(**settings),
        discriminator=R3GANDiscriminator(**settings),
        latent_size=5,
        penalties=[R1(), R2()],
        joint=True,
    )
    state = start(model, DataSpec.of_images(8, 10, 1, classes=4))
    g, d = (randomised(state.networks[name].layer, 0.5) for name in ("generator", "discriminator"))
    latent, real, labels = normal(2, 5), normal(2, 8, 10, 1), np.array([3, 1], np.int32)

    x = np.concatenate([latent, g["embedding/kernel"][labels]], 1) @ g["body/layers/0/kernel"]
    x = bottleneck(x[:, None, None] * g["body/layers/1/basis"], g, 2)
    generated = conv(bottleneck(conv_transpose(x, 4 * low_pass(3)), g, 4), g["body/layers/5/kernel"])

    def scores(x, label):
        x = bottleneck(conv(x, d["body/layers/0/kernel"]), d, 1)
        x = bottleneck(conv(x, low_pass(3), 1, 2), d, 3)
        features = (x * d["body/layers/4/basis"]).sum((1, 2)) @ d["projection/linear/kernel"]
        return (features * d["projection/embedding/kernel"][label]).sum(1)

    def penalty(pictures):
        shifts = 1e-7 * np.eye(80).reshape(80, 8, 10, 1)
        pairs = zip(pictures, labels, strict=True)
        slopes = [(scores(x + shifts, y) - scores(x - shifts, y)) / 2e-7 for x, y in pairs]
        return np.square(slopes).sum(1).mean() / 2

    assert g["embedding/kernel"].shape == (4, 5)
    close(state.networks.generator({"latent": tf.constant(latent), "label": tf.constant(labels)}), generated)
    logs = step(state, 2, image=real, latent=latent, label=labels)
    close(logs["real_score"], scores(real, labels).mean())
    close(logs["generated_score"], scores(generated, labels).mean())
    close([logs["penalty_0"], logs["penalty_1"]], [penalty(real), penalty(generated)])


def test_r3gan_s_embeddings_start_at_their_scales_and_odd_sides_round_up():
    model = ConditionalGAN(
        generator=R3GANGenerator(64, blocks=1),
        discriminator=R3GANDiscriminator(64, blocks=1),
        classifier=1.0,
    )
    weights = start(model, DataSpec.of_images(5, 3, 1, classes=25)).read()
    assert weights["generator/embedding/kernel"].std() == pytest.approx(1 / 5, rel=0.1)
    assert weights["discriminator/projection/embedding/kernel"].std() == pytest.approx(1 / 5 / 8, rel=0.1)
    assert weights["discriminator/body/layers/4/basis"].shape == (3, 2, 64)


@pytest.mark.estimator
@pytest.mark.slow
def test_the_r3gan_recipe_has_the_parameters_of_the_cifar_preset():
    experiment = load_recipe("cifar10_r3gan").experiment
    counts = parameter_counts(experiment.model.replace(ema=None), describe(experiment.data))
    assert counts == {"generator": 20_781_952, "discriminator": 21_280_512}


def test_sngan_s_initial_weights_and_generator():
    model = GAN(
        generator=SNGANGenerator(16),
        discriminator=SNGANDiscriminator(16),
        latent_size=3,
    )
    state = start(model, DataSpec.of_images(8, 8, 3))
    weights = state.read()
    assert "discriminator/layers/3/kernel" in weights and "discriminator/layers/3/bias" not in weights
    for path, kernel in weights.items():
        if path.endswith("/kernel") and kernel.ndim == 4 and kernel.size > 200:
            glorot = np.sqrt(6 / (kernel[..., 0].size + kernel[..., 0, :].size))
            gain = np.sqrt(2) if path.split("/")[-2] in ("first", "second") else 1
            assert np.abs(kernel).max() == pytest.approx(gain * glorot, rel=0.05), path

    # Weights this small make epsilon matter.
    w, latent = randomised(state.networks.generator.layer, 0.01), normal(2, 3)

    def activated(x, norm):
        return relu(standardised(x, (0, 1, 2), 2e-5) * w[f"{norm}/gamma"] + w[f"{norm}/beta"])

    x = (latent @ w["start/kernel"] + w["start/bias"]).reshape(2, 4, 4, 16).repeat(2, 1).repeat(2, 2)
    branch = conv(activated(x, "blocks/0/norms/0"), w["blocks/0/first/kernel"], 1)
    branch = conv(activated(branch, "blocks/0/norms/1"), w["blocks/0/second/kernel"], 1)
    x = activated(branch + conv(x, w["blocks/0/shortcut/kernel"]), "finish/layers/0")
    with training(2):
        outputs = state.networks.generator(tf.constant(latent))
    close(outputs, np.tanh(conv(x, w["finish/layers/2/kernel"], 1) + w["finish/layers/2/bias"]), atol=1e-7)


def outputs_and_weights(architecture, pictures):
    """The weights come in the order of their paths."""
    network = architecture(DataSpec.of_images(*pictures.shape[1:]))
    network(tf.constant(pictures))
    kernels = [w.numpy().ravel() for w in network.weights if len(w.shape) == 4]
    assert [kernel.std() for kernel in kernels] == pytest.approx([0.02] * len(kernels), rel=0.4)
    weights = randomised(network, 0.05)
    paths = sorted(weights, key=lambda path: [part.zfill(2) for part in path.split("/")])
    with training(len(pictures)):
        return network(tf.constant(pictures), training=True), [weights[path] for path in paths]


def test_pix2pix_s_unet():
    x = normal(2, 8, 12, 3)
    outputs, weights = outputs_and_weights(UNet(4, depth=2), x)
    outer, inner, bias, to_picture, up, beta, gamma = weights
    skipped = conv(x, outer, 1, 2)
    middle = conv_transpose(relu(conv(leaky(skipped), inner, 1, 2)), up)
    joined = np.concatenate([standardised(middle, (0, 1, 2)) * gamma + beta, skipped], 3)
    close(outputs, np.tanh(conv_transpose(relu(joined), to_picture) + bias))


def test_cyclegan_s_discriminator():
    x = normal(2, 8, 12, 3)
    outputs, weights = outputs_and_weights(PatchDiscriminator(4), x)
    first_bias, first, middle, last_bias, last = weights
    x = leaky(standardised(conv(leaky(conv(x, first, 1, 2) + first_bias), middle, 1), (1, 2)))
    assert outputs.shape == (2, 2, 4, 1)
    close(outputs, conv(x, last, 1) + last_bias)


def test_cyclegan_s_generator():
    x = normal(2, 8, 12, 3)
    outputs, weights = outputs_and_weights(ResidualTranslator(4, depth=1, blocks=1), x)
    entry, down, first, second, up, bias, last = weights
    norm = functools.partial(standardised, axes=(1, 2))
    x = relu(norm(conv(relu(norm(conv(x, entry, 3, mode="reflect"))), down, 1, 2)))
    x = x + norm(conv(relu(norm(conv(x, first, 1, mode="reflect"))), second, 1, mode="reflect"))
    close(outputs, np.tanh(conv(relu(norm(conv_transpose(x, up))), last, 3, mode="reflect") + bias))


@pytest.mark.estimator
@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "side", "generator", "discriminator"),
    [
        (Pix2Pix(), 256, 54_413_955, 2_768_705),
        # The authors' counts, less the biases that instance norm cancels.
        (CycleGAN(), 256, 11_378_179 - (2 * 64 + 2 * 128 + 19 * 256), 2_764_737 - (128 + 256 + 512)),
        (CycleGAN(), 128, 7_837_699 - (2 * 64 + 2 * 128 + 13 * 256), 2_764_737 - (128 + 256 + 512)),
    ],
    ids=["pix2pix", "cyclegan", "smaller cyclegan"],
)
def test_the_translators_have_their_authors_parameters(model, side, generator, discriminator):
    data = DataSpec((Field("image", (side, side, 3)), Field("target", (side, side, 3))))
    counts = parameter_counts(model, data)
    assert (counts["generator"], counts["discriminator"]) == (generator, discriminator)


def test_the_translator_takes_odd_sides_and_small_pictures_are_refused():
    def run(architecture, height, width):
        return architecture(DataSpec.of_images(height, width, 1))(tf.zeros((1, height, width, 1)))

    translator = ResidualTranslator(2, depth=1, blocks=0)
    assert run(translator, 5, 7).shape == (1, 5, 7, 1)
    with pytest.raises(UserError, match="3x7 feature map is too small to reflect"):
        run(translator, 3, 7)
    assert run(PatchDiscriminator(2), 5, 7).shape == (1, 1, 2, 1)
    with pytest.raises(UserError, match="no logits of a 4x7 picture"):
        run(PatchDiscriminator(2), 4, 7)
