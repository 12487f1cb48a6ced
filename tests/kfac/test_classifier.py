import numpy as np
import pytest
import tensorflow as tf

import tpugan
from tpugan.data import prepare
from tpugan.data.options import in_order
from tpugan.evaluation.features import open_features
from tpugan.experiment import load_recipe
from tpugan.layers.stored import Stored
from tpugan.networks import LeNet
from tpugan.optimizers import KFAC, Adam
from tpugan.run.checkpoints import Checkpoints
from tpugan.state import Setup, State, with_data_weights

SMALL = tpugan.Classifier(body=LeNet(4, 8), optimizer=Adam(0.01))


def stripes(count, seed):
    """Noisy pictures with a bright band of rows that tells the class, and a constant last channel."""
    random = np.random.default_rng(seed)
    labels = random.integers(3, size=count)
    pictures = random.integers(0, 120, (count, 6, 6, 3))
    pictures += 40 * (np.arange(6) // 2 == labels[:, None])[..., None, None]
    pictures[..., 2] = 7
    return pictures.astype(np.uint8), labels


def split_of(data, name):
    return next(prepare(data).read(name, 1000))


@pytest.fixture(scope="module")
def data():
    return tpugan.Data.from_arrays(*stripes(300, 0), validation=0.25)


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    experiment = tpugan.Experiment(SMALL, data, batch_size=32)
    return tpugan.train(experiment, model_dir=tmp_path_factory.mktemp("run"), epochs=8)


@pytest.fixture(scope="module")
def trained(run):
    return tpugan.load(run.model_dir)


def test_it_learns_in_the_epochs_given(run, data, trained):
    assert run.step == np.ceil(8 * prepare(data).counts["train"] / 32)
    pictures, labels = stripes(200, 1)
    assert (trained.predict(image=pictures)["logits"].argmax(1) == labels).mean() > 0.8


def test_the_run_stores_the_training_set_s_mean_and_deviation(run, data):
    pixels = split_of(data, "train")["image"] / 255
    weights = Checkpoints(run.model_dir).read_latest()
    np.testing.assert_allclose(weights["standardize/mean"], pixels.mean((0, 1, 2)), rtol=1e-5)
    np.testing.assert_allclose(weights["standardize/deviation"], [*pixels.std((0, 1, 2))[:2], 1], rtol=1e-5)


@pytest.mark.both_versions
def test_pixels_are_normalised_in_any_range(data):
    class Plain(tpugan.Classifier):
        pixel_range = (-1.0, 1.0)

        def body(self, data):
            return tf.keras.layers.Activation("linear")

    model = Plain()
    networks = State.initial(Setup(model, prepare(data).spec)).networks
    features = model.predict(networks, {"image": model.from_pixels(split_of(data, "train")["image"])})
    values = features["features"].numpy().astype(np.float64).reshape(-1, 3)
    np.testing.assert_allclose([values.mean(0), values.std(0)], [[0, 0, 0], [1, 1, 0]], atol=1e-4)


def test_metrics_are_those_of_the_predictions(run, data, trained):
    held_out = split_of(data, "validation")
    predicted = trained.predict(image=held_out["image"])
    labels, shares = held_out["label"], np.exp(predicted["logits"])
    shares /= shares.sum(1, keepdims=True)
    np.testing.assert_allclose(predicted["probabilities"], shares, atol=1e-6)
    expected = {
        "accuracy": (shares.argmax(1) == labels).mean(),
        "classification_loss": -np.log(shares[np.arange(len(labels)), labels]).mean(),
    }
    assert run.metrics == pytest.approx(expected, rel=1e-4)
    assert tpugan.evaluate(run.model_dir, split="validation").metrics == pytest.approx(expected, rel=1e-4)


def test_validation_accuracy_has_its_own_tensorboard_run(run):
    (path,) = tf.io.gfile.glob(f"{run.model_dir}/validation/events*")
    values = (value for event in tf.compat.v1.train.summary_iterator(path) for value in event.summary.value)
    logged = [float(tf.make_ndarray(value.tensor)) for value in values if value.tag == "accuracy"]
    assert logged[-1] == pytest.approx(run.metrics["accuracy"])


def test_it_serves_as_features(run, trained):
    pictures, extractor = stripes(5, 2)[0], open_features(run.model_dir, False)
    assert extractor.has_logits
    expected = trained.predict(image=pictures)["features"]
    assert expected.shape == (5, 8)
    np.testing.assert_allclose(extractor.function(pictures)["features"], expected, atol=1e-4)


def test_an_export_predicts_the_same(run, trained, tmp_path):
    pictures = stripes(5, 2)[0]
    tpugan.export(run.model_dir, tmp_path / "export")
    exported = tf.saved_model.load(str(tmp_path / "export"))
    found = exported.signatures["serving_default"](image=tf.constant(pictures / 255, tf.float32))
    np.testing.assert_allclose(found["logits"], trained.predict(image=pictures)["logits"], atol=1e-4)


def test_sampling_says_that_there_are_no_pictures(run, tmp_path):
    with pytest.raises(tpugan.UserError, match="Classifier makes no pictures"):
        tpugan.sample(run.model_dir, tmp_path / "samples")


def test_data_without_labels_is_refused():
    with pytest.raises(tpugan.UserError, match="needs labels of two or more classes"):
        State(Setup(SMALL, tpugan.DataSpec.of_images(8, 8, 1)))


@pytest.mark.both_versions
@pytest.mark.parametrize("name", ["lenet", "kfac_convnet", "kfac_ae"])
def test_the_experiments_build_without_data(name):
    model = load_recipe(name).experiment.model
    state = State(Setup(model, tpugan.DataSpec.of_images(28, 28, 1, 10)))
    assert not any("/first_order/" in name and "/layers/" in name for name in state.variables)
    assert isinstance(model.optimizer, KFAC) == any(name.endswith("_factor") for name in state.variables)


@pytest.mark.estimator
@pytest.mark.slow
def test_k_fac_trains_a_classifier_in_an_estimator_of_one_s_own(tmp_path):
    from tensorflow_estimator.python.estimator.tpu import tpu_config, tpu_estimator

    def input_fn(params):
        pictures, labels = stripes(64, 0)
        return in_order(tf.data.Dataset.from_tensors((pictures, labels.astype(np.int32))).repeat())

    model = SMALL.replace(optimizer=KFAC(0.03, covariance_every=2, inverse_every=3))
    estimator = tpu_estimator.TPUEstimator(
        tpugan.make_model_fn(model, tpugan.DataSpec.of_images(6, 6, 3, 3)),
        config=tpu_config.RunConfig(model_dir=str(tmp_path)),
        use_tpu=False,
        train_batch_size=64,
    )
    estimator.train(input_fn, steps=40)
    assert estimator.get_variable_value("optimizers/classification/covariance_updates") == 20
    assert estimator.evaluate(input_fn, steps=1)["accuracy"] > 0.9


def test_weights_from_data_are_asked_for_once(data, tmp_path):
    asked = []

    class WithMean(tpugan.Classifier):
        def make_networks(self, data):
            return {**super().make_networks(data), "mean": Stored(data.image_shape)}

        def weights_from_data(self, data):
            asked.append(data)
            return {"mean/value": next(data.read("train", 1000))["image"].mean(0)}

    model = WithMean(body=lambda data: tf.keras.layers.Flatten())
    for steps in (1, 2):
        tpugan.train(tpugan.Experiment(model, data), model_dir=tmp_path, steps=steps, engine="distribute")
    stored = Checkpoints(str(tmp_path)).read_latest()
    assert len(asked) == 1
    np.testing.assert_allclose(stored["mean/value"], split_of(data, "train")["image"].mean(0), rtol=1e-6)
    with pytest.raises(tpugan.UserError, match=r"gives mean/value the shape \(6, 6, 3\), but it has \(2,\)"):
        with_data_weights({"mean/value": np.zeros(2)}, model, prepare(data))
