"""Which scores a model gets follows from its contract. These models predict what the test can foresee."""

import numpy as np
import pytest
import stand_in
import tensorflow as tf
from PIL import Image
from tiny import ONE_ENGINE

import tpugan
from tpugan.data import pictures, prepare
from tpugan.engines.inference import Inference
from tpugan.optimizers import SGD

PICTURES = np.random.default_rng(0).integers(0, 256, (40, 8, 8, 1), np.uint8)


class Foreseeable(tpugan.Model):
    def make_networks(self, data):
        return {"unused": tf.keras.layers.Dense(1)}

    def objectives(self):
        return {"idle": tpugan.Objective(("unused",), SGD(0.1))}

    def losses(self, networks, batch, objectives):
        return {"idle_loss": networks.unused(tf.cast(batch["position"], tf.float32)[:, None] * 0)[:, 0] ** 2}


class GreyByClass(Foreseeable):
    predict_fields = ("label",)
    shown = ("generated_data",)

    def predict(self, networks, batch):
        grey = tf.cast(batch["label"], tf.float32)[:, None, None, None] * 100 / 255
        return {"generated_data": grey + tf.zeros((1, 8, 8, 1))}


class Inverter(Foreseeable):
    shown = ("image", "target", "generated_data")

    def predict(self, networks, batch):
        return {"generated_data": 1 - batch["image"] / 2}


class Variational(Foreseeable):
    shown = ("image", "reconstruction")

    def predict(self, networks, batch):
        return {"reconstruction": batch["image"]}

    def evaluate(self, networks, batch):
        return {"real_data": batch["image"], **self.predict(networks, batch)}

    def generate(self, networks, batch):
        return {"generated_data": tpugan.tpu_random.uniform([None, 8, 8, 1], "latent") * 0}


class Points(Foreseeable):
    predict_fields = ()
    shown = ("generated_data",)

    def evaluate(self, networks, batch):
        return {"real_data": batch["image"], "reconstruction": batch["image"] + 2}

    def predict(self, networks, batch):
        return {"generated_data": tpugan.tpu_random.normal([None, 2], "latent")}


def trained(model, data, folder, **settings):
    experiment = tpugan.Experiment(model, data, batch_size=8, steps=1, **settings)
    return tpugan.train(experiment, model_dir=folder, engine="distribute")


def evaluate(folder, **options):
    return tpugan.evaluate(folder, **{"engine": "distribute", **options})


def test_a_conditional_model_is_scored_by_class_with_the_real_mix_of_labels(tmp_path):
    labels = np.array([0] * 30 + [1] * 10)
    greys = np.broadcast_to(100 * labels[:, None, None, None], PICTURES.shape).astype(np.uint8)
    data = tpugan.Data.from_arrays(greys, labels, class_names=["dark", "light"], validation=0.5)
    # With the classes in turn, there would be too many light samples.
    assert trained(GreyByClass(), data, tmp_path).metrics["frechet_distance"] < 1e-6
    result = evaluate(tmp_path, split="all", count=80)
    counts = {name: (x["real_count"], x["generated_count"]) for name, x in result.per_class.items()}
    assert counts == {"dark": (30, 60), "light": (10, 20)}
    assert result.metrics["intra_frechet_distance"] < 1e-6

    other = tpugan.Data.from_arrays(greys, labels, class_names=["cat", "dog"])
    with pytest.raises(tpugan.UserError, match="the same classes"):
        evaluate(tmp_path, data=other.source)


def test_a_translation_is_compared_with_the_targets(tmp_path):
    images = PICTURES // 2 * 2
    data = tpugan.Data.from_arrays(images, targets=255 - images // 2, validation=0.5)
    assert trained(Inverter(), data, tmp_path).metrics["frechet_distance"] == 0
    assert evaluate(tmp_path).metrics["frechet_distance"] == 0
    with pytest.raises(tpugan.UserError, match="one sample from each example"):
        evaluate(tmp_path, count=100)


@pytest.mark.parametrize("engine", ONE_ENGINE)
def test_an_autoencoder_that_generates_gets_both_kinds_of_score(tmp_path, engine):
    trained(Variational(), tpugan.Data.from_arrays(PICTURES, validation=0.5), tmp_path)
    result = evaluate(tmp_path, engine=engine)
    assert (result.metrics["mse"], result.metrics["diversity"]) == (0, 0)
    assert any("collapsed" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    "shape, warning", [((5, 2), "do not judge the samples"), ((3,), "are no rows of the data")]
)
def test_samples_that_are_neither_pictures_nor_rows_get_means_only(tmp_path, shape, warning):
    points = np.random.normal(size=(40, *shape)).astype(np.float32)
    trained(Points(), data := tpugan.Data.from_arrays(points, validation=0.5), tmp_path)
    errors = 2 * np.array(prepare(data).spec.deviation or 1)  # Signals are standardised.
    result = evaluate(tmp_path)
    assert result.metrics == pytest.approx({"mae": errors.mean(), "mse": (errors**2).mean()})
    assert warning in result.warnings[0]
    assert (tmp_path / "report.html").exists()


def test_scores_in_training_can_be_limited_or_switched_off(tmp_path):
    data = tpugan.Data.from_arrays(PICTURES, validation=0.5)
    experiment = tpugan.Experiment(stand_in.Drawing(), data, batch_size=8, steps=1)
    off = stand_in.train(experiment.replace(validation_scores=False), model_dir=tmp_path / "off")
    assert off.metrics.keys() == {"idle_loss"}
    stand_in.train(experiment.replace(validation_examples=5), model_dir=tmp_path / "few")
    assert "5 samples against 5 validation examples" in (tmp_path / "few" / "report.html").read_text()


@pytest.mark.parametrize("scored", [5, 30])
def test_one_pass_gives_a_whole_sheet_and_the_scores(tmp_path, monkeypatch, scored):
    passes, predictions = [], Inference.predictions
    monkeypatch.setattr(Inference, "predictions", lambda *given: passes.append(1) or predictions(*given))
    images = PICTURES // 2 * 2
    data = tpugan.Data.from_arrays(images, targets=255 - images // 2, validation=0.9)
    assert trained(Inverter(), data, tmp_path, validation_examples=scored).metrics["frechet_distance"] == 0
    assert passes == [1]
    held_out = next(prepare(data).read("validation", 21))
    cells = np.stack([held_out[name] for name in ("image", "target", "target")], 1).reshape(-1, 8, 8, 1)
    sheet = np.array(Image.open(tmp_path / "samples" / "step-00000001.png"))
    np.testing.assert_array_equal(sheet, pictures.sheet(cells, 9)[..., 0])
