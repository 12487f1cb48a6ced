"""`--normal`, on a table whose columns have unlike units, and which has frauds among its rows."""

import csv
import re

import numpy as np
import pytest
import stand_in
import tiny

import tpugan
from tpugan.errors import UserError

RANDOM = np.random.default_rng(0)
IS_FRAUD = np.arange(120) % 6 == 0
ROWS = (RANDOM.normal(size=(120, 2)) + IS_FRAUD[:, None] * [2, 0]) * [1, 1000]


def trained(folder, *overrides):
    lines = [f"{a},{b},{'fraud' if x else 'all-well'}" for (a, b), x in zip(ROWS, IS_FRAUD, strict=True)]
    (folder / "t.csv").write_text("\n".join(["a,b,label", *lines]))
    experiment = tpugan.Experiment(
        tiny.dense_autoencoder(), tpugan.Data(folder / "t.csv", validation=0.3), steps=1
    )
    return stand_in.train(experiment, model_dir=folder / str(len(overrides)), overrides=overrides).model_dir


def test_a_run_that_learnt_frauds_is_refused_and_its_advice_gives_a_standardised_score(tmp_path):
    with pytest.raises(UserError, match="learnt fraud as good") as refusal:
        stand_in.evaluate(trained(tmp_path), normal="all-well")
    run = trained(tmp_path, re.search(r"--set=(\S+)\.$", str(refusal.value))[1])
    result = tpugan.evaluate(run, normal="all-well", per_example=tmp_path / "scores.csv", engine="distribute")

    own = tpugan.data.prepare(tpugan.Data(tmp_path / "t.csv", validation=0.3))
    was_trained = np.isin(np.arange(120), [*map(int, own.names("train"))]) & ~IS_FRAUD
    errors = (tpugan.load(run).reconstruct(ROWS) - ROWS) / ROWS[was_trained].std(0)
    scores = np.square(errors).mean(1)
    with open(tmp_path / "scores.csv", newline="") as file:
        written = {int(row["name"]): float(row["anomaly_score"]) for row in csv.DictReader(file)}
    assert written == pytest.approx(dict(enumerate(scores)), rel=1e-3)
    assert result.metrics["auroc"] == pytest.approx(
        np.mean(scores[IS_FRAUD, None] > scores[~IS_FRAUD & ~was_trained])
    )
