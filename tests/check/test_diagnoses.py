"""Each diagnosis, set off by a model that is broken in just that way."""

import json

import numpy as np
import pytest
import tensorflow as tf
import tiny
from tpugan.experiments import list_experiments

import tpugan
from tpugan.checking import check as job
from tpugan.checking.tracing import CoreStep, hollow_state
from tpugan.cli import check as command
from tpugan.experiment import load_recipe

pytestmark = pytest.mark.both_versions

layers = tf.keras.layers
NOWHERE = tpugan.Data("no/such/folder", size=(2, 2), channels=1)


def with_layer(layer, kind=tpugan.Autoencoder, **settings):
    model = kind(
        encoder=lambda data: tf.keras.Sequential([layers.Dense(2), layer()]),
        decoder=lambda data: layers.Dense(1),
        optimizer=tpugan.optimizers.SGD(0.1),
    )
    return tpugan.Experiment(model, NOWHERE, **{"batch_size": 32, **settings})


def with_loss(change, **settings):
    class Changed(tpugan.Autoencoder):
        def reconstruction_loss(self, real, reconstruction):
            return change(super().reconstruction_loss(real, reconstruction))

    return with_layer(layers.ReLU, Changed, **settings)


def kinds(result):
    return {problem.kind for problem in result.problems}


@pytest.fixture
def no_estimator(monkeypatch):
    monkeypatch.setattr(job, "has_estimator", lambda: False)


def test_a_sound_model_passes_with_no_data_set():
    result = tpugan.check(with_layer(lambda: tpugan.layers.Dropout(0.5)))
    assert result.problems == []
    assert result.passed and result.compiles
    assert result.builds_estimator_graphs is (True if tiny.HAS_ESTIMATOR else None)
    assert result.fits is None


def large_only(loss):
    return loss + tf.reduce_mean(tf.boolean_mask(loss, loss > 0.1))


def through_numpy(loss):
    return loss + tf.reshape(tf.numpy_function(np.square, [tf.stop_gradient(loss)], tf.float32), loss.shape)


def stateful_noise(loss):
    return loss * tf.random.uniform(loss.shape)


def noise_by_row(loss):
    return loss * tf.random.stateless_uniform(loss.shape, [1, 2])


def as_text(loss):
    return loss + tf.strings.to_number(tf.strings.as_string(tf.stop_gradient(loss)))


def crash(loss):
    return loss.no_such_method()


@pytest.mark.parametrize(
    ("change", "kind", "words"),
    [
        (large_only, "dynamic_shape", "tf.boolean_mask(loss, loss > 0.1)"),
        (through_numpy, "python_op", "tf.numpy_function("),
        (stateful_noise, "random_op", "tf.random.uniform(loss.shape)`) is a stateful"),
        (noise_by_row, "random_op", "[1, 2])`) is a stateless"),
        (tf.reduce_mean, "model_error", "'reconstruction_loss' is not per-example"),
        (crash, "model_error", "loss.no_such_method()`): AttributeError"),
        (as_text, "compiler", "AsString"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_broken_loss_is_named(change, kind, words, no_estimator):
    result = tpugan.check(with_loss(change))
    assert not result.passed
    assert result.problems[0].kind == kind
    assert words in result.problems[0].message
    assert kinds(result) <= {kind, "compiler"}


def test_keras_s_own_batch_norm_and_dropout_pass(no_estimator):
    experiment = with_layer(lambda: tf.keras.Sequential([layers.BatchNormalization(), layers.Dropout(0.5)]))
    assert tpugan.check(experiment).problems == []


def test_an_uneven_batch_hides_no_other_problem():
    result = tpugan.check(with_loss(stateful_noise), batch_size=12)
    assert kinds(result) == {"uneven_batch", "random_op"}
    assert "--batch_size=16" in result.problems[0].message


def test_a_fixed_random_table_and_a_masked_mean_are_fine(no_estimator):
    def change(loss):
        table = tf.random.stateless_normal([7], [1, 2])
        return tf.where(loss > 0.1, loss, 0.0) * tf.reduce_sum(table)

    assert tpugan.check(with_loss(change)).problems == []


def test_a_broken_metric_function_is_found(no_estimator):
    experiment = with_layer(layers.ReLU, metric_fn=lambda tensors: {"mean": tf.reduce_mean(tensors["code"])})
    (problem,) = tpugan.check(experiment).problems
    assert "'mean' is not per-example" in problem.message


@pytest.mark.estimator
def test_what_only_tpu_estimator_refuses_is_found():
    class Huge(tpugan.Autoencoder):
        """Predicts more than the 2 GB that TPUEstimator can send between hosts."""

        def predict(self, networks, batch):
            made = super().predict(networks, batch)
            return {**made, "code": tf.tile(made["code"], [1, 1, 1, 1 if tf.executing_eagerly() else 2**22])}

    result = tpugan.check(with_layer(layers.ReLU, Huge))
    assert result.compiles and result.builds_estimator_graphs is False
    assert kinds(result) == {"estimator"}
    assert "predict graph" in result.problems[0].message


def test_a_conditional_model_on_unknown_data_asks_for_its_classes():
    with pytest.raises(tpugan.UserError, match=r"data\.classes=N"):
        tpugan.check("fashion_cgan", data="no/such/folder")


@pytest.mark.parametrize("name", list_experiments())
def test_every_recipe_s_data_is_described_without_being_read(name):
    experiment = load_recipe(name).experiment
    spec = job._expected_data(experiment)
    assert set(experiment.model.predict_fields) - {"latent"} <= set(spec.names)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pix2pix", "next_frame"])
def test_recipes_with_further_fields_trace(name):
    experiment = load_recipe(name).experiment
    state = hollow_state(experiment.setup(job._expected_data(experiment)))
    step = CoreStep(state, "eval", experiment.batch_size, 8)
    step.trace()
    assert job.diagnose(step.graph, step.rows_per_pass) == []


def test_the_command_exits_1_on_a_problem_and_names_the_user_s_line(tmp_path, capsys, no_estimator):
    path = tmp_path / "noisy.py"
    path.write_text(
        "import tensorflow as tf, tpugan\n"
        "class Noisy(tpugan.Autoencoder):\n"
        "    def encode(self, networks, images):\n"
        "        return networks.encoder(images + tf.random.normal(images.shape))\n"
        "dense = lambda data: tf.keras.layers.Dense(1)\n"
        "model = Noisy(encoder=dense, decoder=dense)\n"
        "experiment = tpugan.Experiment(model, tpugan.Data('absent', size=(2, 2), channels=1))\n"
    )
    assert command.main([f"--experiment={path}", "--json"]) == 1
    report = json.loads(capsys.readouterr().out)
    assert {"compiles", "fits", "bytes_per_core", "flops_per_step"} <= report.keys()
    (problem,) = report["problems"]
    assert problem["message"].startswith(f"{path}, line 4 ")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "--experiment is required"),
        (["--experiment=demo", "--largest_batch"], "needs a --tpu_type"),
        (["--experiment=demo", "--tpu_type=v5e-7"], "v5e-4, v5e-8, v5e-16"),
        (["--experiment=demo", "--tpu_type=v5-8"], "Did you mean"),
        (["--experiment=demo", "--tpu_type=v5e-8"], "--install_compiler"),
    ],
)
def test_a_mistake_exits_2(flags, words, capsys, monkeypatch):
    monkeypatch.delenv("TPUGAN_COMPILER_PYTHON", raising=False)
    assert command.main(flags) == 2
    assert words in capsys.readouterr().err
