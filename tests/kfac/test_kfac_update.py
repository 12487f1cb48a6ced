"""K-FAC's arithmetic, against explicit Kronecker products in NumPy."""

import numpy as np
import pytest
import tensorflow as tf

import tpugan
from tpugan.data.spec import POSITION, DataSpec, Field
from tpugan.optimizers import KFAC, SGD
from tpugan.state import Setup, State
from tpugan.step_context import Replicas
from tpugan.steps import due_at, train_step

pytestmark = pytest.mark.both_versions

layers = tf.keras.layers

ROWS = 6


class Regression(tpugan.Model):
    """Half the squared error, so the gradient at the output is the error."""

    network: object = None
    optimizer: tpugan.optimizers.Optimizer = KFAC(empirical=True)

    def make_networks(self, data):
        return {"net": self.network()}

    def objectives(self):
        return {"fit": tpugan.Objective(("net",), self.optimizer)}

    def losses(self, networks, batch, objectives):
        errors = networks.net(batch["image"]) - batch["target"]
        return {"fit_loss": tf.reduce_sum(errors**2, list(range(1, errors.shape.rank))) / 2}


def start(network, optimizer, inputs, outputs, **settings):
    spec = DataSpec((Field("image", inputs, "float32"), Field("target", outputs, "float32")))
    return State.initial(Setup(Regression(network, optimizer, **settings), spec))


def batch_for(state, rows=ROWS):
    step = int(state.step)
    random = np.random.default_rng(step)
    batch = {POSITION: step * rows + np.arange(rows)}
    for field in state.setup.data.fields:
        if field.name == "label":
            batch["label"] = np.zeros(rows, np.int32)
        else:
            batch[field.name] = random.normal(size=(rows, *field.shape)).astype(np.float32)
    return batch


def step(state, rows=ROWS, wrap=lambda function: function):
    batch, due = batch_for(state, rows), due_at(state.setup.model, int(state.step))
    wrap(lambda features: train_step(state, features, Replicas(), due))(
        {name: tf.constant(values) for name, values in batch.items()}
    )
    return batch


def patches(pictures, size, stride, dilation, margins):
    """Shape (example, position, value), with a patch's values in the kernel's order."""
    padded = np.pad(pictures, [(0, 0), margins, margins, (0, 0)])
    span = (size - 1) * dilation + 1
    starts = range(0, padded.shape[1] - span + 1, stride)
    cut = [padded[:, y : y + span : dilation, x : x + span : dilation] for y in starts for x in starts]
    return np.stack(cut, 1).reshape(len(pictures), len(cut), -1).astype(np.float64)


def gram(rows):
    return np.einsum("npi,npj->ij", rows, rows)


def damped_fisher(left, right, damping):
    balance = np.sqrt(np.diag(left).mean() / np.diag(right).mean())
    left = left + np.sqrt(damping) * balance * np.eye(len(left))
    return np.kron(left, right + np.sqrt(damping) / balance * np.eye(len(right)))


def matrix(state):
    weights = state.read()
    kernel = weights["net/kernel"].reshape(-1, weights["net/kernel"].shape[-1])
    return np.vstack([kernel, *([weights["net/bias"]] if "net/bias" in weights else [])]).astype(np.float64)


# The layer, its input's and output's shapes, and its input as rows.
LAYERS = {
    "dense": (lambda: layers.Dense(3, "tanh"), (4,), (3,), lambda x: x[:, None]),
    "dense_without_bias": (lambda: layers.Dense(3, "tanh", False), (4,), (3,), lambda x: x[:, None]),
    "dense_along_a_sequence": (lambda: layers.Dense(3, "tanh"), (5, 4), (5, 3), lambda x: x),
    "strided_convolution": (
        lambda: layers.Conv2D(3, 3, 2, "same", activation="tanh"),
        *((6, 6, 2), (3, 3, 3)),
        lambda x: patches(x, 3, 2, 1, (0, 1)),
    ),
    "dilated_convolution": (
        lambda: layers.Conv2D(3, 2, dilation_rate=2, activation="tanh"),
        *((5, 5, 2), (3, 3, 3)),
        lambda x: patches(x, 2, 1, 2, (0, 0)),
    ),
}


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("constraint", [None, 1e-3])
def test_updates_match_the_explicit_kronecker_product(name, constraint):
    layer, inputs, outputs, as_rows = LAYERS[name]
    rate, damping, momentum, decay = 0.1, 0.05, 0.5, 0.8
    settings = {"damping": damping, "momentum": momentum, "decay": decay, "norm_constraint": constraint}
    optimizer = KFAC(rate, covariance_every=2, inverse_every=3, empirical=True, **settings)
    state = start(layer, optimizer, inputs, outputs)
    velocity, measured = 0, []
    for index in range(7):
        before = matrix(state)
        batch = step(state)
        rows = as_rows(batch["image"])
        if len(before) > rows.shape[-1]:
            rows = np.concatenate([rows, np.ones_like(rows[..., :1])], -1)
        made = np.tanh(rows @ before)
        upstream = (made - batch["target"].reshape(made.shape)) * (1 - made**2)
        gradient = np.einsum("npi,npj->ij", rows, upstream).ravel() / ROWS
        if index % 2 == 0:
            measured.append((gram(rows) / (ROWS * rows.shape[1]), gram(upstream) / ROWS))
        if index % 3 == 0:
            ages = decay ** np.arange(len(measured))[::-1]
            fisher = damped_fisher(
                *(np.average(side, 0, ages) for side in zip(*measured, strict=True)), damping
            )
        direction = np.linalg.solve(fisher, gradient)
        if constraint:
            length = rate**2 * direction @ fisher @ direction
            assert length > constraint
            direction *= np.sqrt(constraint / length)
        velocity = momentum * velocity + direction
        np.testing.assert_allclose(
            (before - matrix(state)).ravel(), rate * velocity, atol=1e-4 * np.abs(rate * velocity).max()
        )


def test_a_transposed_convolution_has_its_factors_swapped_and_a_first_order_bias():
    optimizer = KFAC(0.1, damping=0.05, norm_constraint=None, empirical=True, first_order=SGD(0.01))
    state = start(lambda: layers.Conv2DTranspose(3, 4, 2, "same"), optimizer, (3, 3, 2), (6, 6, 3))
    before, batch = state.read(), batch_for(state)
    errors = state.networks.net.layer(batch["image"]).numpy() - batch["target"]
    step(state)
    change = {name: before[name] - values for name, values in state.read().items()}
    left, right = patches(errors, 4, 2, 1, (1, 1)), batch["image"].reshape(ROWS, 9, 2)
    fisher = damped_fisher(gram(left) / ROWS, gram(right) / (ROWS * 9), 0.05)
    expected = 0.1 * np.linalg.solve(fisher, np.einsum("npi,npj->ij", left, right).ravel() / ROWS)
    np.testing.assert_allclose(change["net/kernel"].ravel(), expected, atol=1e-4 * np.abs(expected).max())
    np.testing.assert_allclose(change["net/bias"], 0.01 * errors.sum((0, 1, 2)) / ROWS, atol=1e-6)


def test_a_classifier_s_factor_is_the_fisher_of_its_own_predictions():
    spec = DataSpec((Field("image", (2,), "float32"), Field("label", (), "int32")), ("a", "b", "c"))
    state = State.initial(
        Setup(tpugan.Classifier(body=lambda data: layers.Flatten(), optimizer=KFAC()), spec)
    )
    state.assign({"head/bias": np.float32([-1, 0, 1])})
    before, batch = state.read(), step(state, 20_000)
    shares = np.exp(batch["image"] @ before["head/kernel"] + before["head/bias"])
    shares /= shares.sum(1, keepdims=True)
    expected = np.diag(shares.mean(0)) - shares.T @ shares / len(shares)
    np.testing.assert_allclose(
        state.read()["optimizers/classification/head/right_factor"], expected, atol=0.01
    )


@pytest.mark.parametrize("loss", ["l2", "cross_entropy"])
def test_an_autoencoder_s_factor_is_the_curvature_of_its_loss(loss):
    decoder = {"decoder": lambda data: layers.Dense(4, "sigmoid")}
    model = tpugan.Autoencoder(encoder=lambda data: layers.Flatten(), loss=loss, optimizer=KFAC(), **decoder)
    state = State.initial(Setup(model, DataSpec((Field("image", (4,), "float32"),))))
    before, batch = state.read(), step(state, 20_000)
    made = 1 / (1 + np.exp(-batch["image"] @ before["decoder/kernel"]))
    slope = made * (1 - made)
    expected = np.diag((2 * slope**2 if loss == "l2" else slope).mean(0) / 4)
    found = state.read()["optimizers/reconstruction/decoder/right_factor"]
    np.testing.assert_allclose(found, expected, atol=0.05 * expected.max())


def stack():
    first = [layers.Conv2D(2, 3, 2, "same", activation="tanh"), layers.Conv2DTranspose(2, 2, 2)]
    return tf.keras.Sequential([*first, layers.Flatten(), layers.LayerNormalization(), layers.Dense(3)])


def stack_state(network=stack, accumulate=1, **settings):
    optimizer = KFAC(**{"damping": 0.1, "empirical": True, "first_order": SGD(0.01), **settings})
    return start(network, optimizer, (4, 4, 1), (3,), accumulate=accumulate)


def preconditioned(state):
    names = (name for name in state.variables if name.endswith("/left_factor"))
    return [name.split("/", 2)[2].removesuffix("/left_factor") for name in names]


@pytest.mark.parametrize("way", ["accumulated", "compiled"])
def test_accumulating_and_xla_give_the_same_update(way):
    plain, other = stack_state(), stack_state(accumulate=3 if way == "accumulated" else 1)
    step(plain)
    step(other, wrap=tf.function(autograph=False, jit_compile=way == "compiled"))
    tpugan.testing.assert_same_weights(plain.read(), other.read(), 1e-4)


def test_layers_are_found_or_listed_and_the_rest_are_first_order():
    assert preconditioned(stack_state()) == ["net/layers/0", "net/layers/1", "net/layers/4"]
    listed, sgd = stack_state(layers=["net/layers/4"]), start(stack, SGD(0.01), (4, 4, 1), (3,))
    assert preconditioned(listed) == ["net/layers/4"]
    step(listed), step(sgd)
    ours, theirs = listed.read(), sgd.read()
    differing = {name for name in theirs if not np.allclose(ours[name], theirs[name], atol=1e-7)}
    assert differing == {"net/layers/4/kernel", "net/layers/4/bias"}


def test_large_frozen_and_altered_layers_are_not_found():
    class Doubled(layers.Dense):
        def call(self, inputs):
            return 2 * super().call(inputs)

    def network():
        left_out = [layers.Dense(4097), layers.Dense(2), layers.Dense(2, trainable=False), Doubled(2)]
        return tf.keras.Sequential([layers.Flatten(), *left_out, layers.Dense(3)])

    assert preconditioned(stack_state(network)) == ["net/layers/5"]


def test_the_extra_pass_leaves_running_state_alone():
    def network():
        return tf.keras.Sequential([layers.Flatten(), tpugan.layers.BatchNorm(), layers.Dense(3)])

    state = stack_state(network)
    means = step(state)["image"].reshape(ROWS, -1).mean(0)
    np.testing.assert_allclose(state.read()["net/layers/1/moving_mean"], 0.1 * means, atol=1e-6)


def test_factors_that_are_singular_or_zero_give_finite_updates():
    def network():
        first, last = layers.Dense(64), layers.Dense(3, kernel_initializer="zeros")
        return tf.keras.Sequential([layers.Flatten(), first, last])

    state = stack_state(network, damping=1e-20)
    step(state)
    assert all(np.isfinite(values).all() for values in state.read().values())


class Branching(layers.Layer):
    def __init__(self):
        super().__init__()
        self.dense = layers.Dense(3)
        self.dense.build((None, 16))

    def call(self, inputs):
        return tf.function(self.dense, autograph=False)(tf.reshape(inputs, [-1, 16]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"layers": ["net/layer/4"]}, "Did you mean 'net/layers/4'"),
        ({"layers": ["net/layers/3"]}, "cannot precondition net/layers/3, a LayerNormalization"),
        ({"empirical": False}, r"no sampled_loss.*empirical=True"),
        ({"damping": 0}, "damping must be above 0"),
        ({"decay": 1}, "decay must be at least 0 and below 1"),
        ({"first_order": KFAC()}, "first_order must be"),
        ({"network": Branching}, "cannot see into the tf.function, branch or loop that calls net/dense"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(tpugan.UserError, match=message):
        step(stack_state(**settings))


def test_a_discriminator_s_real_and_generated_passes_both_count():
    model = tpugan.GAN(
        generator=lambda data: layers.Dense(4, kernel_initializer="zeros"),
        discriminator=lambda data: layers.Dense(1, use_bias=False),
        discriminator_optimizer=KFAC(empirical=True),
    )
    state = State.initial(Setup(model, DataSpec((Field("image", (4,), "float32"),))))
    # The discriminator's sub-step takes every other row, and the generator makes zeros.
    real = step(state, 2 * ROWS)["image"][::2]
    found = state.read()["optimizers/discriminator/discriminator/left_factor"]
    np.testing.assert_allclose(found, real.T @ real / (2 * ROWS), atol=1e-6)


def test_bfloat16_gives_nearly_the_same_factors():
    model, spec = (
        tpugan.Classifier(body=lambda data: stack(), optimizer=KFAC()),
        DataSpec.of_images(4, 4, 1, 3),
    )
    full, half = (State.initial(Setup(model, spec, precision=name)) for name in ("float32", "bfloat16"))
    step(full), step(half)
    name = "optimizers/classification/head/left_factor"
    expected = full.read()[name]
    np.testing.assert_allclose(half.read()[name], expected, atol=0.05 * expected.max())
    assert all(np.isfinite(values).all() for values in half.read().values())
