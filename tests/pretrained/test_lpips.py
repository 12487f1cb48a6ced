"""LPIPS as a loss and as a run's score, with random weights, against NumPy."""

import hashlib
import sys

import numpy as np
import pytest
import tensorflow as tf
import tiny
from pretrained.vgg_by_hand import random_lpips

import tpugan
from tpugan import LPIPS, UserError
from tpugan.pretrained import LearnedWeights, Pretrained, lpips


class Overshooting(tpugan.Autoencoder):
    def make_networks(self, data):
        layer, start = tf.keras.layers.Dense, tf.keras.initializers.Constant
        return {
            **super().make_networks(data),
            "encoder": layer(3, kernel_initializer=start(np.eye(3).tolist())),
            "decoder": layer(3, kernel_initializer=start((2 * np.eye(3)).tolist())),
        }


@pytest.mark.parametrize(
    "engine",
    [
        pytest.param("distribute", marks=pytest.mark.both_versions),
        pytest.param("estimator", marks=[pytest.mark.estimator, pytest.mark.slow]),
        pytest.param("jax", marks=pytest.mark.jax),
    ],
)
def test_a_run_trains_on_it_and_is_scored_by_it(tmp_path, engine):
    distance, run = random_lpips(tmp_path), tmp_path / "run"
    pictures = np.random.randint(0, 256, (16, 18, 16, 3), np.uint8)
    np.save(tmp_path / "pictures.npy", pictures)
    files = {"lpips_file": tmp_path / "learned", "vgg_file": tmp_path / "vgg"}
    loss = LPIPS(features=Pretrained("vgg16", files["vgg_file"]), learned=LearnedWeights(files["lpips_file"]))
    data = tpugan.Data(str(tmp_path / "pictures.npy"), validation=0)
    experiment = tiny.small_experiment(Overshooting(perceptual=loss), steps=1).replace(data=data)
    tpugan.train(experiment, model_dir=run, engine=engine)
    asked = {"metrics": "lpips,perceptual_loss,psnr", "split": "train", "engine": engine, **files}
    scores = tpugan.evaluate(run, **asked).metrics

    random_lpips(tmp_path, seed=1)
    with pytest.raises(UserError, match="that is wanted: its SHA-256"):
        tpugan.evaluate(run, **asked)
    for path in files.values():
        path.unlink()
    real, output = pictures / 255, tpugan.load(run).predict(image=pictures)["reconstruction"]
    assert output.max() > 1.5
    assert scores["perceptual_loss"] == pytest.approx(distance(real, output).mean(), rel=1e-4)
    saved = output.clip(0, 1)
    assert scores["lpips"] == pytest.approx(distance(real, saved).mean(), rel=1e-4)
    assert scores["psnr"] == pytest.approx(-10 * np.log10(((real - saved) ** 2).mean((1, 2, 3))).mean(), 1e-4)


def test_the_package_is_found_and_checked_but_not_imported(tmp_path, monkeypatch):
    random_lpips(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    with pytest.raises(UserError, match="pip install --no-deps lpips"):
        LearnedWeights().read()
    site = tmp_path / "site"
    for folder in ("lpips-0.1.4.dist-info", "lpips/weights/v0.1"):
        (site / folder).mkdir(parents=True)
    (site / "lpips-0.1.4.dist-info/METADATA").write_text("Name: lpips\nVersion: 0.1.4\n")
    (site / "lpips/__init__.py").write_text("raise ImportError('torch')")
    path = (tmp_path / "learned").rename(site / "lpips/weights/v0.1/vgg.pth")
    sys.path.append(str(site))
    with pytest.raises(UserError, match="SHA-256"):
        LearnedWeights().read()
    monkeypatch.setattr(lpips, "_SHA256", hashlib.sha256(path.read_bytes()).hexdigest())
    assert list(map(len, LearnedWeights().read()[0])) == [64, 128, 256, 512, 512]
    with pytest.raises(UserError, match="does not hold LPIPS's learned weights"):
        LearnedWeights(tmp_path / "vgg").read()
    with pytest.raises(UserError, match="vgg16, which the weights were learned for"):
        LPIPS(features=Pretrained())
