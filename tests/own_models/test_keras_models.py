"""An ordinary Keras model trains as it is written, and keeps the same-run promise."""

import numpy as np
import pytest
import tensorflow as tf
import tiny

import tpugan
from tpugan import step_context, steps, tpu_random
from tpugan.data import POSITION
from tpugan.errors import UserError
from tpugan.optimizers import SGD
from tpugan.state import Setup, State

pytestmark = pytest.mark.both_versions

keras, layers = tf.keras, tf.keras.layers
SPEC = tpugan.DataSpec.of_images(2, 2, 3)
PIXELS = np.random.default_rng(0).integers(0, 256, (8, 2, 2, 3), np.uint8)
IMAGES = np.float32(PIXELS) / 255


class Adds(layers.Layer):
    def __init__(self, loss):
        super().__init__()
        self.term = loss

    def call(self, inputs, training=None):
        if training:
            self.add_loss(self.term(inputs))
        return inputs


class Sampling(layers.Layer):
    """As in a VAE: it draws outside training too."""

    def call(self, inputs):
        return inputs + 0.1 * tf.random.normal(tf.shape(inputs))


def autoencoder(stack, rate=0.1):
    return tpugan.Autoencoder(
        encoder=lambda data: keras.Sequential(stack()),
        decoder=lambda data: layers.Dense(3),
        optimizer=SGD(rate),
    )


def one_step(model, **settings):
    """The weights before and after a traced step on PIXELS, and its logs."""
    state = State.initial(Setup(model, SPEC, **{"strict": True, **settings}))
    features = {"image": tf.constant(PIXELS), POSITION: tf.range(8, dtype=tf.int64)}
    start = state.read()
    step = tf.function(
        lambda: steps.train_step(state, features, step_context.Replicas(), frozenset()), autograph=False
    )
    logs = step()
    return start, state.read(), logs


def regularized():
    return [
        layers.Dense(
            4,
            "tanh",
            kernel_regularizer=keras.regularizers.L2(0.3),
            activity_regularizer=keras.regularizers.L1(0.02),
            kernel_constraint=keras.constraints.MaxNorm(0.7),
        ),
        layers.BatchNormalization(momentum=0.6, gamma_regularizer=keras.regularizers.L2(0.1)),
        Adds(lambda x: tf.reduce_mean(x**4) / 10),
    ]


def test_a_step_is_that_of_keras_s_own_fit():
    start, end, logs = one_step(autoencoder(regularized))
    dense, norm, adds = regularized()
    last = layers.Dense(3)
    norm.fused = False  # Keras 2's fused op stores the unbiased variance.
    theirs = keras.Sequential([keras.Input((2, 2, 3)), dense, norm, adds, last])
    places = {"encoder/layers/0": dense, "encoder/layers/1": norm, "decoder": last}
    weights = {x: getattr(places[x.rpartition("/")[0]], x.rpartition("/")[2]) for x in start if "coder/" in x}
    for name, weight in weights.items():
        weight.assign(start[name])
    theirs.compile(keras.optimizers.SGD(0.1), "mse", run_eagerly=True)
    loss = theirs.train_on_batch(IMAGES, IMAGES)
    assert float(logs["scalar/reconstruction_loss"]) == pytest.approx(float(loss), rel=1e-4)
    assert len(weights) == 8
    for name, weight in weights.items():
        np.testing.assert_allclose(end[name], weight.numpy(), atol=2e-5, err_msg=name)


def test_a_stored_run_of_the_first_format_goes_on_without_them():
    def plain():
        return [layers.Dense(4, "tanh"), layers.BatchNormalization(momentum=0.6)]

    _, expected, _ = one_step(autoencoder(plain))
    tpugan.testing.assert_same_weights(expected, one_step(autoencoder(regularized), written_for=1)[1], 1e-4)


def test_only_a_network_s_own_objective_adds_its_terms_and_updates_its_averages():
    def discriminator(data):
        first = layers.Dense(2, activity_regularizer="l2", kernel_regularizer="l2")
        return keras.Sequential([layers.Flatten(), first, layers.BatchNormalization(), layers.Dense(1)])

    class GeneratorAlone(tpugan.GAN):
        def schedule(self):
            return [("generator",)]

    def generator(data):
        return keras.Sequential([layers.Dense(12), layers.Reshape((2, 2, 3))])

    start, end, logs = one_step(
        GeneratorAlone(generator=generator, discriminator=discriminator), strict=False
    )
    assert not [name for name in logs if "regularization" in name]
    moved = {name.partition("/")[0] for name in start if not np.array_equal(start[name], end[name])}
    assert "generator" in moved and "discriminator" not in moved


def in_training(make, inputs, first=0):
    network = tpugan.models.network.Network("net", make())
    offsets = tpu_random.at_offsets(
        tf.range(first, first + len(inputs)), seed=1, mode="train", consecutive=True
    )
    with step_context.changed(step=tf.constant(0), training=True), offsets:
        return network(inputs).numpy(), network(inputs).numpy()


@pytest.mark.parametrize(
    "make",
    [
        lambda: layers.Dropout(0.3),
        lambda: layers.SpatialDropout1D(0.3),
        lambda: layers.Dropout(0.3, noise_shape=(None, 1, 50)),
        lambda: layers.GaussianNoise(0.3),
        lambda: layers.GaussianDropout(0.3),
        lambda: layers.AlphaDropout(0.3),
    ],
)
def test_noise_has_keras_s_distribution_and_belongs_to_the_example(make):
    ones = tf.ones((200, 2, 50))
    (ours, again), theirs = in_training(make, ones), make()(ones, training=True).numpy()
    assert [ours.mean(), ours.std()] == pytest.approx([theirs.mean(), theirs.std()], abs=0.04)
    assert np.array_equal(ours[:, 0], ours[:, 1]) == np.array_equal(theirs[:, 0], theirs[:, 1])
    np.testing.assert_array_equal(in_training(make, ones[:3], first=5)[0], ours[5:8])
    assert not np.array_equal(ours, again)


@pytest.mark.estimator  # Keras 3 has no such layers.
def test_noise_on_a_functional_model_s_tensors_is_the_same_as_in_a_layer():
    def functional():
        inputs = keras.Input((2, 2, 3))
        return [keras.Model(inputs, inputs + 0.1 * tf.random.normal(tf.shape(inputs))), layers.Dense(2)]

    expected = one_step(autoencoder(lambda: [Sampling(), layers.Dense(2)]))[1]
    tpugan.testing.assert_same_weights(expected, one_step(autoencoder(functional))[1], 1e-6)


def test_batch_norm_keeps_its_axis_and_mask_and_keras_is_left_as_it_was():
    values = np.random.default_rng(0).normal(2, 3, (4, 5, 3)).astype(np.float32)
    values[:, 3:] = 0
    before = (tf.random.normal, layers.BatchNormalization.call, layers.Layer.add_loss)
    for make in (
        lambda: layers.BatchNormalization(axis=1, center=False),
        lambda: keras.Sequential([layers.Masking(), layers.BatchNormalization(scale=False)]),
    ):
        expected = make()(tf.constant(values), training=True)
        np.testing.assert_allclose(in_training(make, tf.constant(values))[0], expected, atol=1e-5)
    assert before == (tf.random.normal, layers.BatchNormalization.call, layers.Layer.add_loss)


@pytest.mark.parametrize(
    ("layer", "words"),
    [
        (lambda: Adds(tf.reduce_sum), "a mean over the batch, not a sum"),
        (lambda: Adds(lambda x: tf.reduce_max(x)), "would change with the number of replicas"),
        (lambda: layers.Dropout(0.5, noise_shape=(1, 1, 1, 2)), "outside tpugan.tpu_random"),
        (
            lambda: layers.Lambda(lambda x: x + tf.random.gamma(tf.shape(x), 1.0), (2, 2, 2)),
            "tf.random.gamma",
        ),
        (lambda: layers.BatchNormalization(renorm=True), "has `renorm`"),
    ],
    ids=["sum", "largest", "shared_noise", "gamma", "renorm"],
)
def test_what_would_change_with_the_replicas_is_refused(layer, words):
    with pytest.raises(UserError, match=words):
        one_step(autoencoder(lambda: [layers.Dense(2), layer()]))


def everything():
    first, norm, adds = regularized()
    whole = Adds(lambda x: tf.reduce_mean(tpugan.replicas.mean(x) ** 2))
    return [first, layers.Dropout(0.2), norm, adds, layers.GaussianNoise(0.1), whole, Sampling()]


@pytest.mark.both_versions
def test_the_names_that_order_a_sum_do_not_depend_on_earlier_layers():
    setup = tiny.small_experiment(autoencoder(everything)).setup(tpugan.DataSpec.of_images(8, 8, 3))
    first, second = ([x.name for x in State(setup).networks["encoder"].layer.layers] for _ in range(2))
    assert first == second
    assert layers.Dense(1).name not in first


@pytest.mark.slow
def test_every_engine_and_number_of_replicas_gives_the_same_run():
    tpugan.testing.check_model(autoencoder(everything), replicas=[3], batch_size=6, steps=2)


@pytest.mark.slow
def test_the_check_allows_for_magnified_rounding_but_not_for_a_mean_over_one_shard():
    def check(centre):
        def stack():
            steep = layers.Lambda(lambda x: tf.sin(300 * (x - centre(x))))
            return [layers.Dense(4, use_bias=False), layers.BatchNormalization(center=False), steep]

        tpugan.testing.check_model(autoencoder(stack, 1e-3), replicas=[2], steps=2, engines=["distribute"])

    check(lambda x: 0.0)
    with pytest.raises(AssertionError, match="between 1 replica of the distribute engine and 2 replicas"):
        check(lambda x: tf.reduce_mean(x) if step_context.current().training else 0.0)


class Spread(tpugan.Model):
    """Each example's loss is a sum over all the others, weighted by their places in the batch."""

    def make_networks(self, data):
        return {"net": layers.Dense(2, use_bias=False)}

    def objectives(self):
        return {"spread": tpugan.Objective(("net",), SGD(0.1))}

    def losses(self, networks, batch, objectives):
        codes = networks.net(batch["image"][:, 0, 0])
        everyone = tpugan.replicas.gather(codes)
        places = tf.cast(tpugan.replicas.gather(tf.cast(batch[POSITION], tf.int32)), tf.float32)
        distances = tf.reduce_sum((codes[:, None] - everyone) ** 2, -1)
        in_order = tf.reduce_sum(tf.abs(places - tf.range(float(everyone.shape[0]))))
        return {"spread_loss": tf.reduce_mean(distances * places, 1), "disorder": in_order}


@pytest.mark.parametrize("engine", ["distribute", pytest.param("jax", marks=pytest.mark.jax)])
def test_a_loss_over_the_gathered_batch_has_numpy_s_value_and_gradient(engine):
    experiment = tiny.small_experiment(Spread())
    start, end, (logs,) = tiny.run_steps(experiment, 1, engine=engine, replicas=4)
    batch = next(iter(tpugan.data.train_stream(tpugan.data.prepare(tiny.FACES), seed=0, batch_size=8)))
    x, kernel = batch["image"].numpy()[:, 0, 0] / 255, start["net/kernel"]
    gaps = x[:, None] - x
    moments = np.einsum("j,ija,ijb->ab", np.arange(8), gaps, gaps) / 64
    assert logs["scalar/disorder"] == 0
    assert logs["scalar/spread_loss"] == pytest.approx(np.trace(kernel.T @ moments @ kernel), rel=1e-4)
    np.testing.assert_allclose(kernel - end["net/kernel"], 0.1 * 2 * moments @ kernel, rtol=1e-3, atol=1e-6)


class StartsAtTheMean(Spread):
    def weights_from_data(self, data):
        return {"net/kernel": np.full((3, 2), data.counts["train"])}

    def losses(self, networks, batch, objectives):
        return {"spread_loss": 0 * networks.net(batch["image"])[:, 0, 0, 0]}


@pytest.mark.estimator
def test_a_model_fn_takes_weights_from_the_data_or_refuses(tmp_path):
    def train(data):
        tpu = tf.compat.v1.estimator.tpu
        model_fn, config = (
            tpugan.make_model_fn(StartsAtTheMean(), data),
            tpu.RunConfig(model_dir=str(tmp_path)),
        )
        estimator = tpu.TPUEstimator(model_fn, config=config, use_tpu=False, train_batch_size=8)
        return estimator.train(lambda params: tf.data.Dataset.from_tensors(PIXELS), max_steps=1)

    with pytest.raises(UserError, match=r"Give make_model_fn a tpugan\.Data"):
        train(SPEC)
    data = tpugan.Data("toy_faces:40", size=(2, 2), channels=3)
    count = tpugan.data.prepare(data).counts["train"]
    assert train(data).get_variable_value("net/kernel").tolist() == [[count] * 2] * 3


@pytest.mark.estimator
def test_a_model_fn_refuses_noise_that_would_not_repeat(tmp_path):
    model = autoencoder(lambda: [layers.Dense(2), layers.Dropout(0.5, noise_shape=(1, 1, 1, 2))])
    tpu = tf.compat.v1.estimator.tpu
    config = tpu.RunConfig(model_dir=str(tmp_path))
    estimator = tpu.TPUEstimator(
        tpugan.make_model_fn(model, SPEC), config=config, use_tpu=False, train_batch_size=8
    )
    with pytest.raises(UserError, match=r"outside tpugan\.tpu_random"):
        estimator.train(lambda params: tf.data.Dataset.from_tensors(PIXELS), max_steps=1)
