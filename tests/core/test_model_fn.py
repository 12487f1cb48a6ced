"""`make_model_fn` in a TPUEstimator of the user's own."""

import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tiny import HAS_ESTIMATOR, dense_autoencoder, experiment, run_steps, small_autoencoder, small_gan

import tpugan
from tpugan import tpu_random
from tpugan.data import prepare, train_stream
from tpugan.run.checkpoints import Checkpoints
from tpugan.testing import assert_same_weights

SPEC = tpugan.DataSpec.of_images(8, 8, 3)
IMAGES = np.random.default_rng(0).integers(0, 256, (12, 8, 8, 3), np.uint8)


def own_estimator(model_fn, folder, batch_size=8, **config):
    tpu = tf.compat.v1.estimator.tpu
    sizes = dict.fromkeys(("train_batch_size", "eval_batch_size", "predict_batch_size"), batch_size)
    return tpu.TPUEstimator(
        model_fn, config=tpu.RunConfig(model_dir=str(folder), **config), use_tpu=False, **sizes
    )


def one_pass(params):
    numbered = tpu_random.add_random_offset_to_features(tf.data.Dataset.from_tensor_slices({"image": IMAGES}))
    return numbered.batch(params["batch_size"])


@pytest.mark.estimator
@pytest.mark.slow
def test_a_bare_input_gives_the_run_that_tpugan_gives(tmp_path):
    prepared = prepare(experiment.data)

    def images_alone(params):
        return train_stream(prepared, seed=3, batch_size=16, sub_steps=3).map(lambda batch: batch["image"])

    model_fn = tpugan.make_model_fn(experiment.model, SPEC, seed=3)
    own_estimator(model_fn, tmp_path, 48, save_summary_steps=2).train(images_alone, max_steps=4)
    _, expected, logs = run_steps(experiment, 4, engine="distribute")
    assert_same_weights(expected, Checkpoints(str(tmp_path)).read(4), 1e-5)
    events = EventAccumulator(str(tmp_path / "train")).Reload().Tensors("generator_loss")
    written = {event.step: float(tf.make_ndarray(event.tensor_proto)) for event in events}
    assert written == pytest.approx(
        {step: logs[step - 1]["scalar/generator_loss"] for step in (2, 4)}, abs=1e-5
    )


@pytest.mark.estimator
def test_eval_hands_unreduced_tensors_to_the_metric_function(tmp_path):
    shapes = {}

    def metric_fn(tensors):
        shapes.update({name: tensor.shape[1:].as_list() for name, tensor in tensors.items()})
        return {"brightness": tf.reduce_mean(tensors["real_data"], [1, 2, 3])}

    metrics = own_estimator(tpugan.make_model_fn(small_gan(), SPEC, metric_fn=metric_fn), tmp_path).evaluate(
        one_pass, 2
    )
    assert metrics["examples"] == 12
    assert metrics["brightness"] == pytest.approx(IMAGES.mean() / 127.5 - 1, abs=1e-6)
    assert {"generator_loss", "discriminator_loss"} <= metrics.keys()
    assert shapes.items() >= {
        "generator_inputs": [4],
        "generated_data": [8, 8, 3],
        "real_data": [8, 8, 3],
        "discriminator_real_outputs": [1],
        "discriminator_gen_outputs": [1],
        "generator_loss": [],
        "discriminator_loss": [],
    }.items()  # fmt: skip


@pytest.mark.estimator
def test_a_metric_function_must_return_a_dict(tmp_path):
    model_fn = tpugan.make_model_fn(small_autoencoder(), SPEC, metric_fn=lambda tensors: ["my", "list"])
    with pytest.raises(TypeError, match=r"returned \['my', 'list'\]"):
        own_estimator(model_fn, tmp_path).evaluate(one_pass, 1)


@pytest.mark.estimator
@pytest.mark.parametrize(
    ("model", "shapes"),
    [
        (small_gan(), {"generated_data": (8, 8, 3)}),
        (small_autoencoder(), {"reconstruction": (8, 8, 3), "code": (4, 4, 8)}),
    ],
)
def test_predictions_and_the_scaffold(model, shapes, tmp_path):
    calls = []
    scaffold_fn = lambda: tf.compat.v1.train.Scaffold(init_fn=lambda *_: calls.append("init"))  # noqa: E731
    estimator = own_estimator(tpugan.make_model_fn(model, SPEC, scaffold_fn=scaffold_fn), tmp_path)
    predictions = list(estimator.predict(one_pass))
    assert [{name: value.shape for name, value in row.items()} for row in predictions] == [shapes] * 12
    assert calls == ["init"]


@pytest.mark.estimator
def test_a_batch_that_the_sub_steps_do_not_divide(tmp_path):
    estimator = own_estimator(tpugan.make_model_fn(small_gan(discriminator_steps=2), SPEC), tmp_path)
    with pytest.raises(tpugan.UserError, match="multiple of 3, not 8"):
        estimator.train(lambda params: tf.data.Dataset.from_tensors(IMAGES[:8]), max_steps=1)


@pytest.mark.both_versions
@pytest.mark.skipif(HAS_ESTIMATOR, reason="needs a TensorFlow without Estimator")
def test_without_estimator_it_says_why(tmp_path):
    with pytest.raises(tpugan.UserError, match=r"only with TensorFlow 2\.15"):
        tpugan.make_model_fn(small_gan(), SPEC)
    with pytest.raises(tpugan.UserError, match=r"only with TensorFlow 2\.15"):
        tpugan.train("demo", model_dir=tmp_path, engine="estimator")


class Weighted(tpugan.Autoencoder):
    def losses(self, networks, batch, objectives):
        loss = super().losses(networks, batch, objectives)["reconstruction_loss"]
        return {"reconstruction_loss": loss * tf.cast(batch["label"], tf.float32)}


@pytest.mark.estimator
def test_a_feature_that_the_spec_lacks_reaches_the_model_and_a_missing_one_is_named(tmp_path):
    def train(folder, name):
        model = Weighted(**dense_autoencoder().settings())
        model_fn, tpu = (
            tpugan.make_model_fn(model, tpugan.DataSpec.of_images(2, 2, 1)),
            tf.compat.v1.estimator.tpu,
        )
        estimator = tpu.TPUEstimator(model_fn, config=tpu.RunConfig(model_dir=str(folder)), use_tpu=False)
        features = {"image": np.ones((2, 2, 2, 1), "float32"), name: np.int32([0, 0])}
        return estimator.train(lambda params: tf.data.Dataset.from_tensors(features), steps=1)

    assert not train(tmp_path / "given", "label").get_variable_value("decoder/layers/0/bias").any()
    with pytest.raises(tpugan.UserError, match="reads 'label', and input_fn gives only: image, labels"):
        train(tmp_path / "missing", "labels")
