"""What marks a best checkpoint, which pictures are compared, and what a figure is called."""

import dataclasses

import numpy as np
import pytest
import stand_in
import tiny

import tpugan
from tpugan.cli import evaluate as command
from tpugan.data import prepare
from tpugan.evaluation import image_sets
from tpugan.metrics import Extractor, ImageSet, extractors, score_generated
from tpugan.pretrained import weights
from tpugan.run.checkpoints import Checkpoints
from tpugan.run.ranking import Criterion
from tpugan.run.scores import ScoreBook

# Its pictures are black, but for those of step 4, which are nearer to the real ones.
ENGINE = stand_in.StandIn(spread=lambda step: float(step == 4))
DRAWING = tiny.small_experiment(stand_in.Drawing(), steps=7, validate_every=1, checkpoint_every=1)


class Rivals(stand_in.Idle):
    def objectives(self):
        return dict.fromkeys(("idle", "rival"), super().objectives()["idle"])

    def losses(self, networks, batch, objectives):
        return dict.fromkeys(("idle_loss", "rival_loss"), super().losses(networks, batch, ())["idle_loss"])


@pytest.fixture
def cheap_pictures(monkeypatch):
    """A step of `DRAWING` then pays for 60 pictures: it has 8 examples and 4 dense weights, beside the step count."""
    monkeypatch.setattr("tpugan.training.learned_score.WORK_PER_PICTURE", 8 * 5 * 64 // 60)


@pytest.fixture
def drawn(shared):
    return shared("drawn", lambda folder: ENGINE.train(DRAWING, model_dir=folder, steps=4))


def learned_rows(folder):
    return {x["step"]: x["dinov2_98px_distance"] for x in tiny.rows(folder) if "dinov2_98px_distance" in x}


def test_training_ranks_by_learned_features_as_often_as_it_has_paid_for(opened, cheap_pictures, tmp_path):
    class StopAtThree(tpugan.Callback):
        def on_checkpoint(self, run, path):
            if run.step == 3:
                run.stop()

    experiment, straight, stopped = DRAWING.replace(keep_checkpoints=1), tmp_path / "a", tmp_path / "b"
    ENGINE.train(experiment, model_dir=straight)
    best = ScoreBook(str(straight)).best()
    assert (best.step, best.measured_on) == (4, "121 samples against 80 train examples, dinov2_98px features")
    assert Checkpoints(str(straight)).steps() == [4, 7]
    real = next(prepare(tiny.FACES).read("train", 80))["image"][:, 0, 0] / 64
    to_black = np.square(real.mean(0)).sum() + real.var(0, ddof=1).sum()
    assert learned_rows(straight) == pytest.approx({2: to_black, 4: best.value, 6: to_black, 7: to_black})

    assert ENGINE.train(experiment, model_dir=stopped, callbacks=[StopAtThree()]).step == 3
    ENGINE.train(experiment, model_dir=stopped)
    assert (learned_rows(stopped), ScoreBook(str(stopped)).best()) == (learned_rows(straight), best)


@pytest.mark.parametrize(
    ("best_by", "metric", "warns"),
    [
        ("dinov2_98px_distance", "frechet_distance", False),
        ("fid", "frechet_distance", True),
        ("idle_loss", "idle_loss", False),
    ],
)
def test_best_by_never_leaves_a_run_unranked(
    best_by, metric, warns, opened, cheap_pictures, tmp_path, capsys
):
    ENGINE.train(DRAWING.replace(best_by=best_by), model_dir=tmp_path, steps=2)
    assert ScoreBook(str(tmp_path)).best().metric == metric
    assert ("Training cannot rank by" in capsys.readouterr().err) == warns


def test_with_no_network_training_runs_and_names_no_best(cheap_pictures, tmp_path, capsys):
    assert ENGINE.train(DRAWING, model_dir=tmp_path, steps=4).step == 4
    assert ScoreBook(str(tmp_path)).best() is None
    assert capsys.readouterr().err.count("marks no best checkpoint") == 1


def test_random_features_mark_no_best_and_raise_no_warning_in_the_report(gan):
    assert "Few samples" not in (gan / "report.html").read_text()
    assert stand_in.evaluate(gan, checkpoint="all", features="random_conv").best is None
    with pytest.raises(tpugan.UserError, match="--features=dinov2"):
        stand_in.evaluate(gan, features="random_conv", metrics="kid", best_by="kid")


def test_a_stored_weak_best_stands_until_learned_features_have_spoken(drawn, opened):
    book = ScoreBook(str(drawn))
    book.rank_by(Criterion("frechet_distance", False), book.results()[0], "training")
    assert book.best().measured_on.endswith("a weak score")
    assert ENGINE.evaluate(drawn, checkpoint=3, metrics="kid").best.measured_on.endswith("dinov2 features")


def test_a_model_whose_losses_compete_keeps_checkpoints_of_its_whole_run(tmp_path):
    experiment = tiny.small_experiment(Rivals(), checkpoint_every=2)
    stand_in.train(experiment, model_dir=tmp_path / "straight", steps=40)
    for steps in (9, 40):
        stand_in.train(experiment, model_dir=tmp_path / "extended", steps=steps)
    for name in ("straight", "extended"):
        assert Checkpoints(str(tmp_path / name)).steps() == [8, 16, 24, 32, 36, 38, 40]


def test_a_thousand_samples_meet_all_real_pictures_when_few_are_held_out(
    drawn, opened, few_samples, monkeypatch
):
    monkeypatch.setattr(image_sets, "ENOUGH_PICTURES", few_samples)
    result = ENGINE.evaluate(drawn, checkpoint=3, metrics="frechet_distance,idle_loss")
    prepared = prepare(tiny.FACES)
    real = np.concatenate(
        [next(prepared.read(x, 100))["image"][:, 0, 0] / 64 for x in ("train", "validation")]
    )
    to_black = np.square(real.mean(0)).sum() + real.var(0, ddof=1).sum()
    assert result.metrics["frechet_distance"] == pytest.approx(to_black)
    said = "1,000 samples against 90 training and validation examples"
    assert said in next(command._lines(result)) and said in (drawn / "report.html").read_text()
    assert (result.examples, result.warnings[1:]) == (10, [])  # The black pictures have no diversity.
    named = ENGINE.evaluate(drawn, metrics="frechet_distance", split="validation", count=20).record
    assert (named["real_count"], named["generated_count"]) == (10, 20)


def test_other_data_is_scored_whole_and_the_runs_own_is_not(drawn):
    examples = [
        ENGINE.evaluate(drawn, data=f"toy_faces:{x}", metrics="idle_loss").examples for x in (40, 100)
    ]
    assert examples == [40, 10]


def test_one_refusal_by_a_busy_hub_is_not_the_end(hub):
    hub.add("owner/model", {"config.json": b"{}"})
    hub.failures.append(429)
    with open(weights.download("owner/model", "config.json", "")) as file:
        assert (file.read(), hub.failures) == ("{}", [])


def test_an_evaluation_fails_if_the_hub_does(hub, drawn):
    hub.failures += [403] * 9
    with pytest.raises(tpugan.UserError, match=r"could not be had.*--features=random_conv"):
        ENGINE.evaluate(drawn)


def wide(width):
    """Stands in for a DINOv2 of that width."""
    return Extractor(
        "dinov2", f"{width}", "", lambda x: {"features": np.pad(x[:, 0, 0], ((0, 0), (0, width - 3)))}
    )


def test_the_papers_figure_has_their_model_and_count_or_is_refused(drawn, monkeypatch):
    pictures = ImageSet.of_arrays(np.zeros((2, 1, 1, 3), np.uint8))
    with pytest.raises(tpugan.UserError, match="50,000 samples, not 2"):
        score_generated(pictures, pictures, wide(1024), ["fd_dinov2"])
    with pytest.raises(tpugan.UserError, match="DINOv2 ViT-L"):
        score_generated(pictures, dataclasses.replace(pictures, count=50_000), wide(384), ["fd_dinov2"])

    widths = {"": 384, "facebook/dinov2-large": 1024}
    monkeypatch.setitem(extractors._PRETRAINED, "dinov2", lambda source: wide(widths[source]))
    for module in ("metrics.generated", "evaluation.evaluate"):
        monkeypatch.setattr(f"tpugan.{module}.FD_DINOV2_SAMPLES", 30)
    papers, ours = ENGINE.evaluate(drawn, metrics="fd_dinov2"), ENGINE.evaluate(drawn)
    assert list(papers.metrics) == ["fd_dinov2"] and "fd_dinov2" not in ours.metrics
    assert "30 samples against 90 training and validation examples at 8x8, dinov2 ViT-L" in next(
        command._lines(papers)
    )
    assert "dinov2 ViT-S" in next(command._lines(ours)) and "ViT-S" in (drawn / "report.html").read_text()
    alike = {"features": "dinov2:facebook/dinov2-large", "count": 30}
    monkeypatch.setattr(image_sets, "ENOUGH_PICTURES", 30)
    same = ENGINE.evaluate(drawn, metrics="frechet_distance", **alike)
    assert papers.metrics["fd_dinov2"] == pytest.approx(same.metrics["frechet_distance"])


@pytest.mark.slow
@pytest.mark.parametrize("engine", tiny.ENGINES)
def test_training_scores_the_samples_that_its_checkpoint_gives(engine, opened, monkeypatch, tmp_path):
    monkeypatch.setattr("tpugan.training.learned_score.WORK_PER_PICTURE", 1)
    tpugan.train(
        tiny.experiment.replace(steps=2, validate_every=2, checkpoint_every=2, validation_examples=8),
        model_dir=tmp_path,
        engine=engine,
    )
    real = next(prepare(tiny.FACES).read("validation", 8))["image"]
    samples = np.rint(255 * tpugan.load(tmp_path, "best").generate(8)).astype(np.uint8)
    sets = map(ImageSet.of_arrays, (real, samples))
    expected = score_generated(*sets, extractors.open_extractor("dinov2_98px"), "frechet_distance").metrics
    assert learned_rows(tmp_path) == pytest.approx({2: expected["frechet_distance"]}, rel=1e-2)
