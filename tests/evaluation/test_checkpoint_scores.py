import functools
import os
import shutil

import numpy as np
import pytest
import stand_in
import tiny
from PIL import Image

import tpugan
from tpugan import files
from tpugan.cli import evaluate as command
from tpugan.data import prepare
from tpugan.evaluation.scorer import Scorer
from tpugan.metrics import ImageSet, open_extractor, score_generated
from tpugan.run.checkpoints import Checkpoints
from tpugan.run.logs import read_metrics
from tpugan.serving.loading import load

evaluate = functools.partial(tpugan.evaluate, engine="distribute")
train = functools.partial(tpugan.train, engine="distribute")

MEANS = {"discriminator_loss", "generator_loss", "real_score", "generated_score"}
SAMPLE_SCORES = {
    *("frechet_distance", "kid", "kid_std", "precision", "recall", "density", "coverage"),
    *("diversity", "sliced_wasserstein", "copies"),
}


def validation_images():
    return next(prepare(tiny.FACES).read("validation", 100))["image"]


@pytest.fixture
def computed(monkeypatch):
    """The steps that were scored, and not found in the run."""
    steps, score = [], Scorer.__call__

    def counting(self, weights, checkpoint):
        steps.append(int(weights["global_step"]))
        return score(self, weights, checkpoint)

    monkeypatch.setattr(Scorer, "__call__", counting)
    return steps


def test_a_gan_gets_its_means_and_the_scores_of_its_own_samples(gan, run_eval, tmp_path):
    result = run_eval(f"--model_dir={gan}")
    assert (result["step"], result["examples"]) == (6, 10)
    assert result["metrics"].keys() == MEANS | SAMPLE_SCORES
    record = result["record"]
    assert (record["extractor"], record["split"], record["generated_count"]) == (
        "random_conv",
        "validation",
        10,
    )
    assert "Few samples" in run_eval.stderr

    written = tpugan.sample(gan, tmp_path / "out", count=10).files
    samples = np.array([Image.open(path) for path in written])
    sets = ImageSet.of_arrays(validation_images()), ImageSet.of_arrays(samples)
    for name, value in score_generated(*sets, open_extractor()).metrics.items():
        assert result["metrics"][name] == pytest.approx(value, rel=1e-3), name
    in_training = [line for line in read_metrics(str(gan)) if line["split"] == "validation"][-1]
    for name in ("frechet_distance", "diversity", "generator_loss"):
        assert in_training[name] == pytest.approx(result["metrics"][name], rel=1e-3)


@pytest.mark.both_versions
def test_an_autoencoder_gets_the_reconstruction_scores(autoencoder):
    result = evaluate(autoencoder)
    assert result.metrics.keys() == {"reconstruction_loss", "mse", "mae", "psnr", "ssim", "ms_ssim"}
    images = validation_images()
    errors = load(autoencoder).reconstruct(images) - images / 255
    assert result.metrics["mae"] == pytest.approx(np.abs(errors).mean(), rel=1e-5)
    assert result.metrics["psnr"] == pytest.approx(
        -10 * np.log10((errors**2).mean((1, 2, 3))).mean(), rel=1e-5
    )
    assert evaluate(autoencoder, metrics="PSNR, mse").metrics.keys() == {"psnr", "mse"}


@pytest.mark.slow
def test_the_batch_size_changes_no_score(gan, computed):
    first, *others = (evaluate(gan, batch_size=size, rescore=True) for size in (1, 7, 64))
    assert computed == [6, 6, 6]
    for other in others:
        assert other.examples == 10
        assert other.metrics == pytest.approx(first.metrics, rel=1e-5)
        assert all(other.metrics[name] == first.metrics[name] for name in SAMPLE_SCORES)


@pytest.mark.estimator
@pytest.mark.slow
def test_both_engines_give_the_same_scores(gan):
    expected = evaluate(gan).metrics
    assert evaluate(gan, engine="estimator", rescore=True).metrics == pytest.approx(expected, rel=1e-3)


def test_one_example_gets_means_and_a_warning_unless_more_is_asked_for(gan, run_eval):
    two = tpugan.Data.from_arrays(validation_images()[:2]).source
    one = [f"--model_dir={gan}", f"--data={two}", "--split=validation"]
    result = run_eval(*one)
    assert result["examples"] == 1
    assert result["metrics"].keys() == MEANS
    assert "at least 2 images" in run_eval.stderr
    assert "at least 2 images" in run_eval(*one, "--metrics=kid", code=2)
    both = run_eval(f"--model_dir={gan}", f"--data={two}")
    assert both["examples"] == 2
    assert "frechet_distance" in both["metrics"]


def test_a_missing_split_names_the_one_to_pass(gan, run_eval, tmp_path):
    for split in ("train", "test"):
        (tmp_path / "set" / split).mkdir(parents=True)
        Image.fromarray(validation_images()[0]).save(tmp_path / "set" / split / "a.png")
    message = run_eval(f"--model_dir={gan}", f"--data={tmp_path / 'set'}", "--split=validation", code=2)
    assert "no validation examples. Pass --split=test" in message


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--metrics=frechet_distanse"], "Did you mean 'frechet_distance'"),
        (["--metrics=fid"], "Inception's features"),
        (["--metrics=ssim"], "needs reconstructed pictures"),
        (["--metrics=,"], "--metrics is empty"),
        (["--features=dinov3"], "Did you mean 'dinov2'"),
        (["--checkpoint=5"], "among [2, 4, 6]"),
        (["--checkpoint=best", "--watch"], "leave out --checkpoint"),
        (["--batch_size=0"], "above 0"),
        (["--split=valid"], "Did you mean 'validation'"),
        (["--best_by=real_score"], "max:real_score or min:real_score"),
        (["--real=toy_faces"], "--real is for a comparison"),
    ],
)
def test_a_mistake_is_explained_and_stores_nothing(gan, run_eval, arguments, words):
    before = sorted(os.listdir(gan / "scores"))
    assert words in run_eval(f"--model_dir={gan}", *arguments, code=2)
    assert sorted(os.listdir(gan / "scores")) == before


def test_an_autoencoder_is_refused_the_scores_of_samples(autoencoder, run_eval):
    assert "generates no pictures" in run_eval(f"--model_dir={autoencoder}", "--metrics=kid", code=2)


@pytest.mark.slow
def test_stored_scores_are_used_only_when_nothing_that_decides_them_has_changed(gan, computed, tmp_path):
    kid = functools.partial(evaluate, metrics=["kid"])
    first = kid(gan)
    moved = shutil.move(gan, tmp_path / "moved")
    again = kid(moved, batch_size=3)
    assert (again, again.stored, first.stored, computed) == (first, True, False, [6])

    for change in ({"split": "test"}, {"count": 12}, {"metrics": ["recall"]}, {"data": "toy_faces:90"}):
        result = kid(moved, **change)
        assert not result.stored, change
        assert result.metrics != first.metrics, change

    checkpoints = Checkpoints(str(moved))
    checkpoints.write({**checkpoints.read(2), "global_step": np.array(6)})
    assert kid(moved).metrics != first.metrics

    for path in (moved / "scores").glob("step-*"):
        path.write_text('{"format": 1, "step"')
    assert not kid(moved).stored


@pytest.mark.slow
def test_a_changed_metric_function_is_run_again(tmp_path):
    file = tmp_path / "mine.py"
    for factor in (1, 2):
        file.write_text(
            "import tiny\n"
            f"def mine(tensors): return {{'scaled': {factor} * tensors['reconstruction_loss']}}\n"
            "experiment = tiny.small_experiment(tiny.dense_autoencoder(), metric_fn=mine, steps=1)\n"
        )
        stand_in.train(file, model_dir=tmp_path / "run")
        metrics = evaluate(tmp_path / "run", metrics="scaled,mse").metrics
        assert metrics["scaled"] == pytest.approx(factor * metrics["mse"], rel=1e-5)


def test_all_scores_each_checkpoint_once_and_passes_over_a_damaged_one(
    gan, opened, run_eval, computed, capsys
):
    (gan / "model.ckpt-4.data-00000-of-00001").write_bytes(b"cut short")
    arguments = [f"--model_dir={gan}", "--checkpoint=all", "--metrics=kid"]
    result = run_eval(*arguments)
    assert "model.ckpt-4 is damaged" in run_eval.stderr
    assert [each["step"] for each in result["checkpoints"]] == computed == [2, 6]
    assert (result["step"], result["examples"], result["metrics"]) == (
        6,
        10,
        result["checkpoints"][1]["metrics"],
    )
    assert result["best"]["step"] == min(result["checkpoints"], key=lambda x: x["metrics"]["kid"])["step"]

    assert command.main([*arguments, "--engine=distribute"]) == 0
    assert computed == [2, 6]
    assert f"Best checkpoint: step {result['best']['step']}, with kid" in capsys.readouterr().out


def test_a_read_only_run_is_scored(gan, opened, run_eval, monkeypatch):
    publish = files.publish

    def refusing(partial, path):  # Permissions would not stop root.
        if path.startswith(str(gan)):
            raise PermissionError("Permission denied")
        publish(partial, path)

    monkeypatch.setattr(files, "publish", refusing)
    before = sorted(gan.rglob("*"))
    result = run_eval(f"--model_dir={gan}", "--checkpoint=all", "--metrics=kid")
    assert (len(result["checkpoints"]), result["best"]["metric"]) == (3, "kid")
    assert run_eval.stderr.count("not kept with the run") == 1
    assert sorted(gan.rglob("*")) == before


@pytest.mark.slow
def test_a_runs_code_serves_as_features(gan, autoencoder, run_eval):
    result = evaluate(gan, features=autoencoder, metrics="frechet_distance")
    encode = load(autoencoder).encode
    real, made = (
        encode(images).reshape(10, -1).astype(np.float64)
        for images in (validation_images(), np.round(load(gan).generate(10) * 255).astype(np.uint8))
    )
    overlap = np.sqrt(np.linalg.eigvals(np.cov(real.T) @ np.cov(made.T)).real.clip(0)).sum()
    spread = real.var(0, ddof=1).sum() + made.var(0, ddof=1).sum() - 2 * overlap
    expected = np.square(real.mean(0) - made.mean(0)).sum() + spread
    assert result.metrics["frechet_distance"] == pytest.approx(expected, rel=1e-3)
    assert result.record["extractor"] == "run:autoencoder"
    assert "classifier or an autoencoder" in run_eval(f"--model_dir={gan}", f"--features={gan}", code=2)

    os.remove(autoencoder / "model.ckpt-2.index")
    assert not evaluate(gan, features=autoencoder, metrics="frechet_distance").stored


@pytest.mark.slow
@pytest.mark.parametrize("engine", tiny.ENGINES)
def test_a_classifier_of_other_pictures_gives_an_inception_score(gan, tmp_path, engine):
    grey = tpugan.Data("toy_faces:100", size=(12, 12), channels=1, label="hair")
    train(
        tiny.small_experiment(tpugan.Classifier(body=tpugan.networks.LeNet(2, 5)), data=grey),
        model_dir=tmp_path / "classifier",
    )
    assert evaluate(tmp_path / "classifier").metrics.keys() == {"classification_loss", "accuracy"}
    result = evaluate(gan, checkpoint="all", features=tmp_path / "classifier", engine=engine)
    assert result.record["feature_count"] == 5
    assert 1 < result.metrics["inception_score"] < 5
