"""Which extractor a request gets if it names none, and what is said of it. A few pixels stand in for DINOv2."""

import shutil

import numpy as np
import pytest
import tiny

import tpugan
from tpugan.cli import evaluate as command
from tpugan.data import prepare
from tpugan.evaluation import default_features
from tpugan.metrics import Extractor, ImageSet, open_extractor, score_generated
from tpugan.report.advice import advice
from tpugan.run.scores import Best, Result

PICTURES = np.random.default_rng(0).integers(0, 256, (24, 6, 6, 3), np.uint8)


def first_pixels(images):
    return {"features": images.reshape(len(images), -1)[:, :3] / 64}


STAND_IN = Extractor("dinov2", "stand-in", "none", first_pixels)


def evaluate(folder, **options):
    return tpugan.evaluate(folder, **{"metrics": "frechet_distance", "engine": "distribute", **options})


def compare(images, **options):
    real, generated = (tpugan.Data.from_arrays(half) for half in np.split(images, 2))
    return tpugan.evaluate(real=real, generated=generated, **{"metrics": "frechet_distance", **options})


def says_weak(warnings):
    return any(x.startswith("Weak scores") and "=dinov2" in x for x in warnings)


def test_colour_gets_dinov2_and_grey_says_what_its_scores_are_worth(opened):
    colour = compare(PICTURES)
    assert (colour.record["extractor"], says_weak(colour.warnings), opened) == ("dinov2", False, [""])
    grey, named = compare(PICTURES[..., :1]), compare(PICTURES, features="random_conv")
    assert (grey.record["extractor"], says_weak(grey.warnings)) == ("random_conv", True)
    assert (named.record["extractor"], says_weak(named.warnings)) == ("random_conv", False)
    assert not says_weak(compare(PICTURES, metrics="sliced_wasserstein,copies").warnings)
    assert open_extractor().name == "random_conv"
    assert opened == [""]


def test_offline_without_dinov2_every_output_says_so_and_a_later_call_gets_it(gan, capsys, request):
    assert command.main([f"--model_dir={gan}", "--metrics=frechet_distance", "--engine=distribute"]) == 0
    out, err = capsys.readouterr()
    assert "random_conv features, so the scores are weak" in out
    assert "DINOv2, the default for colour pictures, could not be had" in err
    assert "a weak score" in (gan / "report.html").read_text()
    weak = evaluate(gan)
    assert weak.stored and says_weak(weak.warnings) and "could not be had" in weak.warnings[-1]

    request.getfixturevalue("opened")
    good = evaluate(gan)
    assert (good.stored, good.record["extractor"], says_weak(good.warnings)) == (False, "dinov2", False)
    assert weak.best is None and good.best.measured_on.endswith("dinov2 features")
    page = (gan / "report.html").read_text()
    assert "Weak scores" not in page and "examples, dinov2 features" in page
    named = evaluate(gan, features="random_conv")
    assert (named.stored, named.metrics, named.warnings) == (True, weak.metrics, weak.warnings[:-2])


def test_the_default_sees_a_bounded_number_of_pictures_and_says_the_cost(gan, opened, monkeypatch, capsys):
    monkeypatch.setattr(default_features, "DINOV2_PICTURES", 6)
    monkeypatch.setattr(default_features, "_PICTURES_A_SECOND", 0.1)
    result = evaluate(gan)
    assert "6 samples and 6 real pictures (of 10), which takes up to 2 minutes" in capsys.readouterr().err
    real = next(prepare(tiny.FACES).read("validation", 6))["image"]
    samples = np.rint(255 * tpugan.load(gan).generate(6)).astype(np.uint8)
    expected = score_generated(*map(ImageSet.of_arrays, (real, samples)), STAND_IN, "frechet_distance")
    assert result.metrics == pytest.approx(expected.metrics, rel=1e-2)
    assert "6 samples against 6 validation examples" in (gan / "report.html").read_text()

    assert evaluate(gan).stored and "minutes" not in capsys.readouterr().err
    monkeypatch.setattr(default_features, "DINOV2_PICTURES", 8)
    assert not evaluate(gan, count=6).stored
    for options, counts in [
        ({}, (8, 8)),
        ({"count": 4}, (8, 4)),
        ({"count": 10}, (10, 10)),
        ({"features": "dinov2"}, (12, 12)),
    ]:
        record = compare(PICTURES, **options).record
        assert (record["real_count"], record["generated_count"]) == counts


def test_runs_share_one_extractor_and_their_table_names_it(gan, opened, tmp_path):
    evaluate(gan)
    opened.clear()
    runs = [gan, shutil.copytree(gan, tmp_path / "copy")]
    result = evaluate(None, runs=runs, page=tmp_path / "page.html")
    assert ([run.extractor for run in result.runs], opened) == (["dinov2", "dinov2"], [""])
    assert "<td>features</td><td>dinov2</td>" in (tmp_path / "page.html").read_text()


def test_only_learnt_features_say_that_samples_look_real():
    real = np.random.default_rng(1).integers(0, 256, (200, 6, 6, 3), np.uint8)
    real[:, 0, 0, 0] = np.arange(200)
    real[:, 0, 0, 1:] = 0
    sets = ImageSet.of_arrays(real), ImageSet.of_arrays(real[:60])
    said = {
        name: score_generated(
            *sets, Extractor(name, "", "", first_pixels), ["precision", "coverage"]
        ).warnings
        for name in ("dinov2", "random_conv")
    }
    assert ["look real" in " ".join(warnings) for warnings in said.values()] == [True, False]
    assert list(map(says_weak, said.values())) == [False, True]


def test_samples_that_only_one_odd_picture_passes_get_no_praise():
    real, generated = np.random.default_rng(1).integers(0, 60, (2, 200, 6, 6, 3), np.uint8)
    real[0], generated = 255, generated + 190
    sets = map(ImageSet.of_arrays, (real, generated))
    scores = score_generated(*sets, Extractor("dinov2", "", "", first_pixels), ["precision", "coverage"])
    assert scores.metrics == {"precision": 1, "coverage": 1 / 200}
    assert [x.partition(":")[0] for x in scores.warnings] == ["Few samples", "The precision misleads"]


def test_the_warning_gives_the_share_that_ordinary_pictures_pass():
    real, generated = np.random.default_rng(1).integers(0, 60, (2, 200, 6, 6, 3), np.uint8)
    real[0], generated[:60], generated[60:] = 255, real[1:61], generated[60:] + 190
    sets = map(ImageSet.of_arrays, (real, generated))
    scores = score_generated(*sets, Extractor("dinov2", "", "", first_pixels), ["precision", "coverage"])
    assert scores.metrics["precision"] == 1
    assert scores.metrics["coverage"] > 0.5
    assert scores.warnings[1].endswith("Without that leniency it is 30%.")


@pytest.mark.parametrize(("extractor", "is_said"), [("dinov2", True), ("random_conv", False)])
def test_only_learnt_features_say_that_a_model_has_got_worse(extractor, is_said):
    samples = {"extractor": extractor, "count": 9}
    conditions = {"data": "", "split": "validation", "examples": 9, "model": "", "samples": samples}
    results = [Result(step, None, conditions, {"kid": float(step)}, ["kid"]) for step in (1, 2)]
    assert ["got worse" in x for x in advice([], results, Best(1, "kid", 1.0, "", 2))] == [True] * is_said
