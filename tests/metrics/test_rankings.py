"""Whether random_conv judges Fashion-MNIST as an eye would. `pytest -s` prints the scores."""

import os

import numpy as np
import pytest
from PIL import Image, ImageFilter

from tpugan.data import Data, prepare
from tpugan.metrics import ImageSet, open_extractor, score_generated
from tpugan.metrics.cautions import WEAK_SCORES

COUNT = 2000
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def data(give_up):
    if not os.path.isdir("/usr/share/datasets/fashion-mnist"):
        give_up("Fashion-MNIST is missing. Install Debian's dataset-fashion-mnist")
    return prepare(Data("fashion_mnist"))


@pytest.fixture(scope="module")
def held_out(data):
    return next(data.read("test", data.counts["test"]))


@pytest.fixture(scope="module")
def score(data):
    extractor = open_extractor()
    real = ImageSet(lambda: data.read("validation", 500, COUNT), COUNT, data.fingerprint, "validation")
    training = ImageSet(lambda: data.read("train", 500), data.counts["train"], data.fingerprint, "train")

    def score(name, images, metrics=None):
        scores = score_generated(real, ImageSet.of_arrays(images), extractor, metrics, training=training)
        print(f"\n{name}:", *(f"{metric} {value:.3f}" for metric, value in scores.metrics.items()))
        return scores

    return score


def blurred(images, radius):
    blur = ImageFilter.GaussianBlur(radius)
    return np.array([Image.fromarray(image[..., 0]).filter(blur) for image in images])[..., None]


def test_real_beats_blurred_beats_noise(score, held_out):
    images = held_out["image"][:COUNT]
    noise = np.random.RandomState(0).randint(0, 256, images.shape).astype(np.uint8)
    sets = {"held out": images, "blur 1": blurred(images, 1), "blur 3": blurred(images, 3), "noise": noise}
    results = [score(name, generated) for name, generated in sets.items()]
    for metric in ("frechet_distance", "kid"):
        values = [result.metrics[metric] for result in results]
        assert (np.diff(values) > 0).all(), metric
    real, blur, _, noise = (result.metrics["frechet_distance"] for result in results)
    assert 2 * real < blur < noise / 2
    real, blur, _, noise = (result.metrics["sliced_wasserstein"] for result in results)
    assert real < blur < noise
    assert results[0].warnings == [WEAK_SCORES]
    assert min(results[0].metrics[name] for name in ("precision", "recall", "coverage")) > 0.9
    assert max(result.metrics["copies"] for result in results) < 0.01


def test_one_class_has_high_precision_and_low_recall(score, held_out):
    recalls = []
    for label in range(10):
        scores = score(
            f"class {label}",
            held_out["image"][held_out["label"] == label],
            ["precision", "recall", "coverage"],
        )
        assert scores.metrics["precision"] > 0.85
        assert scores.metrics["coverage"] < 0.5
        assert scores.warnings == [WEAK_SCORES]
        recalls.append(scores.metrics["recall"])
    assert np.median(recalls) < 0.5
    assert max(recalls) < 0.8


def test_a_hundred_training_images_repeated_are_flagged(score, data):
    scores = score("copies", np.tile(next(data.read("train", 100))["image"], (COUNT // 100, 1, 1, 1)))
    assert scores.metrics["copies"] == 1
    assert "100% of the samples are copies" in scores.warnings[0]
    assert "collapsed" in scores.warnings[1]
