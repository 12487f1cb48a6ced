"""`tpugan-eval` on a model of a table."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from scipy import stats
from using import runs

import tpugan
from tpugan.data import prepare
from tpugan.data.tables.columns import Column
from tpugan.evaluation.column_shares import column_shares

ODD = "<script>alert(1)</script>"


@pytest.fixture
def frame():
    count, random = 200, np.random.default_rng(0)
    return pd.DataFrame(
        {
            "weight": random.normal(70, 9, count).round(2),
            ODD: random.choice(["<b>", "plain", "rare"], count, p=[0.5, 0.4, 0.1]),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 900, count), "D"),
            "visits": pd.Series(random.integers(0, 300, count), dtype="Int64").mask(
                random.random(count) < 0.2
            ),
        }
    )


def test_the_rows_that_a_user_gets_are_scored_and_drawn(frame, tmp_path, run_eval):
    frame.to_csv(tmp_path / "table.csv", index=False)
    run = runs.save_run(tmp_path / "run", runs.DenseGAN(), tpugan.Data(tmp_path / "table.csv"))
    flags = [f"--model_dir={run}", "--split=all"]
    result = run_eval(*flags, "--count=150")
    rows = tpugan.load(run).generate(150)
    expected = {
        "weight": stats.ks_2samp(frame["weight"], rows["weight"])[0],
        ODD: frame[ODD].value_counts(True).sub(rows[ODD].value_counts(True), fill_value=0).abs().sum() / 2,
        "day": stats.ks_2samp(*(x["day"].dt.as_unit("s").astype(int) for x in (frame, rows)))[0],
        "visits": stats.ks_2samp(*(x["visits"].fillna(999).astype(int) for x in (frame, rows)))[0],
    }
    drawn, metrics = result["record"]["columns"], result["metrics"]
    assert {x["name"]: x["distance"] for x in drawn} == pytest.approx(expected)
    assert metrics["column_distance"] == pytest.approx(np.mean([*expected.values()]))
    assert metrics.keys() >= {"pair_distance", "classifier_auroc", "copies", "held_out_copies"}
    assert metrics["copies"] < 0.1 and result["best"] is None
    assert drawn[3]["real"][-1] == frame["visits"].isna().mean()
    page = (run / "report.html").read_text()
    assert "&lt;script&gt;alert(1)" in page and ODD not in page and "<small>&lt;b&gt;</small>" in page
    assert run_eval(*flags, "--count=150")["stored"]
    assert "is for pictures" in run_eval(*flags, "--metrics=kid", code=2)
    assert "leave out --features" in run_eval(*flags, "--features=random_conv", code=2)


class Parrot(runs.DenseGAN):
    """Every other sample is one of the `rows`."""

    rows: tuple[tuple[float, ...], ...] = ()

    def predict(self, networks, batch):
        own, position = super().predict(networks, batch)["generated_data"], batch["position"]
        copied = tf.gather(tf.constant(self.rows), position % len(self.rows))
        return {"generated_data": tf.where(position[:, None] % 2 == 0, copied, own)}


def test_copies_are_set_against_held_out_rows(tmp_path, run_eval):
    data = tpugan.Data.from_arrays(np.random.normal(0, [1] * 7 + [1e6], (200, 8)), validation=0.3)
    rows = next(prepare(data).read("train", 9))["image"]
    run = runs.save_run(tmp_path, Parrot(rows=tuple(map(tuple, rows.tolist()))), data)
    result = run_eval(f"--model_dir={run}", "--metrics=copies,pair_distance", "--count=40")
    assert (result["metrics"]["copies"], result["metrics"]["held_out_copies"]) == (0.5, 0)
    assert "50% of the samples are copies of training rows, against 0%" in result["warnings"][-1]
    assert result["best"]["metric"] == "pair_distance"


def test_whole_numbers_are_drawn_in_bins_of_equal_width():
    shares = column_shares(Column("n", "integer"), np.arange(30.0), np.array([0.0, np.nan]))
    assert shares["bins"][:2] == ["under 3", "from 3"] and shares["bins"][-1] == "(empty)"
    assert shares["real"] == [0.1] * 10 + [0]
    assert shares["generated"] == [0.5] + [0] * 9 + [0.5]


def test_real_rows_keep_values_that_training_never_saw(frame, tmp_path, run_eval):
    frame.to_csv(tmp_path / "table.csv", index=False)
    run = runs.save_run(tmp_path / "run", runs.DenseGAN(), tpugan.Data(tmp_path / "table.csv"))
    frame.assign(weight=frame["weight"] + 500, **{ODD: "new"}).to_csv(tmp_path / "other.csv", index=False)
    result = run_eval(f"--model_dir={run}", f"--data={tmp_path / 'other.csv'}", "--metrics=column_distance")
    weight, kind, *_ = result["record"]["columns"]
    assert weight["distance"] == pytest.approx(1) and float(weight["bins"][-1].split()[-1]) > 500
    assert (kind["distance"], kind["bins"][-1], kind["real"][-1]) == (pytest.approx(1), "(others)", 1)
