import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import stand_in
import tiny

import tpugan
from tpugan.run.checkpoints import Checkpoints
from tpugan.run.ranking import Criterion, parse_criterion, run_criterion
from tpugan.run.scores import Result, ScoreBook
from tpugan.run.trained import TrainedRun

LOWEST_KID = Criterion("kid", higher=False)
ENGINE = stand_in.StandIn(scores=lambda step: {"idle_loss": (step - 2) ** 2, "closeness": -abs(step - 3)})


def train(folder, steps, **settings):
    every = {"validate_every": 1, "checkpoint_every": 1, "keep_checkpoints": 1}
    experiment = tiny.small_experiment(stand_in.Idle(), steps=steps, **{**every, **settings})
    ENGINE.train(experiment, model_dir=folder)
    return Checkpoints(str(folder)).steps()


def best_step(folder):
    return TrainedRun(folder).weights("best")["global_step"]


def test_training_marks_and_keeps_the_best_across_a_resume(tmp_path):
    assert train(tmp_path, 4) == [2, 4]
    assert train(tmp_path, 6) == [2, 6]
    assert best_step(tmp_path) == 2
    assert ENGINE.evaluate(tmp_path).best.step == 2
    assert ENGINE.evaluate(tmp_path, checkpoint="best").step == 2


def test_the_experiment_can_name_the_metric(tmp_path, capsys):
    assert train(tmp_path / "named", 5, best_by="max:closeness") == [3, 5]
    assert train(tmp_path / "mistyped", 3, best_by="max:closness") == [2, 3]
    assert "Training cannot rank by 'closness'" in capsys.readouterr().err


def test_what_eval_marks_is_used_and_protected(tmp_path):
    train(tmp_path, 4, keep_checkpoints=4)
    result = ENGINE.evaluate(tmp_path, checkpoint="all", best_by="max:closeness")
    assert result.best.step == best_step(tmp_path) == 3
    assert train(tmp_path, 6) == [2, 3, 6]


def test_ranking_one_checkpoint_of_several_says_so(gan, opened, capsys):
    options = {"metrics": "kid", "best_by": "kid"}
    assert stand_in.evaluate(gan, **options).best.among == 1
    assert "Only 1 of the 3 checkpoints" in capsys.readouterr().err
    stand_in.evaluate(gan, checkpoint="all", **options)
    assert stand_in.evaluate(gan, **options).best.among == 3
    assert "were ranked" not in capsys.readouterr().err


def test_the_test_split_chooses_no_checkpoint_unasked(gan, opened):
    options = {"checkpoint": "all", "metrics": "kid"}
    assert stand_in.evaluate(gan, split="test", **options).best is None
    with pytest.raises(tpugan.UserError, match="marked as the best"):
        best_step(gan)
    assert stand_in.evaluate(gan, **options).best.among == 3


@pytest.fixture
def book(tmp_path):
    for step in (1, 2, 3):
        Checkpoints(str(tmp_path)).write({"global_step": np.array(step), "weight": np.zeros(2)})
    return ScoreBook(str(tmp_path))


def add(book, step, kid, extractor="one", examples=10):
    samples = {"extractor": extractor, "count": 10}
    conditions = {"data": "d", "split": "validation", "examples": examples, "model": "m", "samples": samples}
    result = Result(step, book.checkpoint_hash(step), conditions, {"kid": kid}, ["kid"])
    book.add(result)
    return result


def test_unlike_scores_are_never_compared(book, tmp_path):
    book.rank_by(LOWEST_KID, add(book, 1, 5.0), "training")
    add(book, 2, 1.0, extractor="another")
    add(book, 2, 1.0, examples=11)
    add(book, 3, math.nan)
    assert ScoreBook(str(tmp_path)).best().step == 1
    add(book, 2, 4.0)
    assert ScoreBook(str(tmp_path)).best().step == 2


def test_the_ranking_that_has_seen_the_latest_checkpoint_decides(book):
    book.rank_by(LOWEST_KID, add(book, 1, 1.0, "costly"), "eval")
    book.rank_by(LOWEST_KID, add(book, 2, 1.0), "training")
    assert [best.step for best in book.winners()] == [2, 1]
    add(book, 2, 9.0, "costly")
    assert [best.step for best in book.winners()] == [1, 2]


def test_the_score_of_a_checkpoint_that_was_replaced_or_deleted_does_not_count(book, tmp_path):
    for step in (1, 2, 3):
        book.rank_by(LOWEST_KID, add(book, step, float(step)), "eval")
    Checkpoints(str(tmp_path)).write({"global_step": np.array(1), "weight": np.ones(2)})
    assert book.best().step == 2
    (tmp_path / "model.ckpt-2.index").unlink()
    assert book.best().step == 3


def test_writers_side_by_side_lose_nothing(tmp_path):
    def write(extractor):
        own = ScoreBook(str(tmp_path))
        for step in range(20):
            add(own, step, 1.0, extractor)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, "abcd"))
    assert len(ScoreBook(str(tmp_path)).results()) == 80
    ScoreBook(str(tmp_path)).forget_after(9)
    assert len(ScoreBook(str(tmp_path)).results()) == 40


def test_directions_and_defaults():
    assert [parse_criterion(x).higher for x in ("PSNR", "fid", "min:psnr", "accuracy")] == [1, 0, 0, 1]
    gan, classifier = tiny.small_experiment(), tiny.small_experiment(tpugan.Classifier())
    assert run_criterion(gan, ["generator_loss", "discriminator_loss", "copies"]) is None
    assert run_criterion(gan, ["precision", "recall", "sliced_wasserstein"]) is None
    assert run_criterion(gan, ["generator_loss", "kid", "frechet_distance"]).metric == "frechet_distance"
    assert run_criterion(classifier, ["classification_loss", "accuracy"]) == ("accuracy", True)
    assert run_criterion(gan.replace(best_by="kid"), ["kid", "frechet_distance"]).metric == "kid"
