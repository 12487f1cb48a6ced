"""`--normal`, on grey squares of which some have a bright spot."""

import csv
import shutil

import numpy as np
import pytest
import tensorflow as tf
import tiny
from PIL import Image
from pretrained.resnet_by_hand import random_resnet

import tpugan
from tpugan.metrics import detection
from tpugan.pretrained import Pretrained

HOSTILE = "<b>=spot"


def write(folder, count, seed, spot=0):
    folder.mkdir(parents=True)
    pixels = np.random.default_rng(seed).integers(100, 140, (count, 16, 16), np.uint8)
    pixels[:, 10:14, 2:6] += spot
    for number, picture in enumerate(pixels):
        Image.fromarray(picture).save(folder / f"{number}.png")


def train(folder, name, model):
    experiment = tpugan.Experiment(
        model, tpugan.Data(folder / "good", channels=1, validation=0.4), batch_size=8, steps=30
    )
    return tpugan.train(experiment, model_dir=folder / name, engine="distribute").model_dir


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    write(folder / "good", 140, 0)
    for name, count, spot in (("good", 12, 0), ("faint", 7, 6), (HOSTILE, 5, 110)):
        write(folder / "mixed" / name, count, count, spot)
    train(folder, "run", tiny.dense_autoencoder())
    return folder


def errors(model, paths):
    pixels = np.stack([np.asarray(Image.open(path))[..., None] for path in paths]) / 255
    return ((model.reconstruct(pixels) - pixels) ** 2).mean((1, 2, 3))


def test_the_scores_the_ranking_and_the_report(parts, run_eval, tmp_path):
    flags = [f"--model_dir={parts / 'run'}", f"--data={parts / 'mixed'}", "--normal=good"]
    result = run_eval(*flags, f"--per_example={tmp_path / 'ranked.csv'}")
    model, paths = tpugan.load(parts / "run"), sorted((parts / "mixed").rglob("*.png"))
    scores, is_good = errors(model, paths), np.array([path.parent.name == "good" for path in paths])
    names = tpugan.data.prepare(tpugan.Data(parts / "good", channels=1, validation=0.4)).names("validation")
    held_out = errors(model, [parts / "good" / name for name in names])
    assert 39 <= len(held_out) < 59
    threshold = np.sort(held_out)[-2]
    expected = {
        "auroc": np.mean(scores[~is_good, None] > scores[is_good]),
        "threshold": threshold,
        "true_positive_rate": np.mean(scores[~is_good] > threshold),
        "false_positive_rate": np.mean(scores[is_good] > threshold),
    }
    assert 0.5 < expected["auroc"] < 1
    assert {name: result["metrics"][name] for name in expected} == pytest.approx(expected, rel=1e-4)
    assert (result["per_class"][HOSTILE], result["warnings"]) == ({"count": 5, "auroc": 1}, [])

    ranked = [str(paths[row].relative_to(parts / "mixed")) for row in np.argsort(-scores)]
    assert [
        row["name"] for row in csv.DictReader((tmp_path / "ranked.csv").read_text().splitlines())
    ] == ranked
    assert [row[0] for row in result["record"]["worst"]] == ranked[:12]
    page = (parts / "run" / "report.html").read_text()
    assert "&lt;b&gt;=spot/" in page and HOSTILE not in page and "Pictures and their heat maps" in page
    (sheet,) = (parts / "run" / "scores").glob("*.png")
    first = np.asarray(Image.open(sheet)).astype(int)[:16, 17:33]
    heat = first[..., 0] - first[..., 2]
    assert np.median(heat[10:14, 2:6]) > 100 and not heat[:8].any()
    assert run_eval(*flags)["stored"]


def test_examples_that_were_trained_on_are_left_out(parts, run_eval, tmp_path):
    shutil.copytree(parts / "run", tmp_path / "run")
    shutil.copytree(parts / "good", shutil.copytree(parts / "mixed", tmp_path / "all") / "good" / "old")
    result = run_eval(f"--model_dir={tmp_path / 'run'}", f"--data={tmp_path / 'all'}", "--normal=good")
    trained = tpugan.data.prepare(tpugan.Data(parts / "good", channels=1, validation=0.4)).counts["train"]
    assert (result["record"]["trained_on"], result["warnings"]) == (trained, [])
    model, mixed = tpugan.load(parts / "run"), parts / "mixed"
    names = tpugan.data.prepare(tpugan.Data(parts / "good", channels=1, validation=0.4)).names("validation")
    new, held_out = (
        errors(model, (mixed / "good").iterdir()),
        errors(model, [parts / "good" / x for x in names]),
    )
    defects = errors(model, [path for path in mixed.rglob("*.png") if path.parent.name != "good"])
    assert result["metrics"]["auroc"] == pytest.approx(np.mean(defects[:, None] > [*new, *held_out]))
    assert result["metrics"]["false_positive_rate"] == np.mean(new > result["metrics"]["threshold"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--normal=good"], "these have none"),
        (["--data=mixed", "--normal=god"], "Did you mean 'good'"),
        (["--data=mixed", "--normal=good", "--count=3"], "--count is for"),
        (["--metrics=auroc"], "needs --normal"),
    ],
)
def test_mistakes_are_named(parts, run_eval, monkeypatch, flags, message):
    monkeypatch.chdir(parts)
    assert message in run_eval("--model_dir=run", *flags, code=2)


@pytest.mark.slow
def test_an_export_gives_the_score_and_the_map(parts, tmp_path):
    random_resnet(tmp_path / "weights", stages=1)
    features = Pretrained(weights_file=tmp_path / "weights")
    run = train(
        parts, "features", tpugan.FeatureAutoencoder(features=features, stages=1, width=8, code_size=4)
    )
    result = tpugan.evaluate(run, data=str(parts / "mixed"), normal="good", engine="distribute")
    name, label, score = result.record["worst"][0]
    assert label == HOSTILE
    tpugan.export(run, tmp_path / "exported")
    picture = np.asarray(Image.open(parts / "mixed" / name), np.float32)[None, ..., None] / 255
    exported = tf.saved_model.load(str(tmp_path / "exported"))
    served = exported.signatures["serving_default"](image=picture)
    assert float(served["score"][0]) == pytest.approx(score, rel=1e-4)
    np.testing.assert_allclose(served["map"], tpugan.load(run).detect(picture)["map"], rtol=1e-4)


def test_ties_count_as_half_and_the_threshold_keeps_its_rate():
    assert detection.auroc(np.array([1, 2, 2]), np.array([2, 3])) == 5 / 6
    draws = np.random.default_rng(0).normal(size=(4000, 40))
    assert np.mean([row[0] > detection.threshold(row[1:]) for row in draws]) == pytest.approx(0.05, abs=0.01)
