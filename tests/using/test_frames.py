"""A run of a table takes and gives its rows, as DataFrames and as CSV files."""

import shutil

import numpy as np
import pandas as pd
import pytest
import stand_in
import tiny

import tpugan
from tpugan import Data, UserError
from tpugan.networks import DenseDecoder, DenseEncoder
from tpugan.optimizers import Adam
from tpugan.run.trained import TrainedRun

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "order_id": [f"A{x}" for x in range(60)],
        "town": RANDOM.choice(["Ayr", "Rye", "Ely"], 60),
        "label": RANDOM.choice(["good", "late"], 60),
        "items": pd.array(RANDOM.choice([1, 2, 5, None], 60), "Int64"),
        "paid": RANDOM.random(60) < 0.5,
        "day": pd.Timestamp(2024, 1, 1) + pd.to_timedelta(RANDOM.integers(20, size=60), "D"),
    }
)


def as_csv(frame):
    return frame.to_csv(index=False).splitlines()


@pytest.mark.slow
def test_an_autoencoder_gives_the_table_back(tmp_path, capsys):
    model = tpugan.Autoencoder(encoder=DenseEncoder((), 12), decoder=DenseDecoder(()), optimizer=Adam(0.02))
    experiment = tpugan.Experiment(model, Data.from_frame(FRAME), batch_size=32, steps=300)
    run = tpugan.train(experiment, model_dir=tmp_path / "run", engine="distribute").model_dir
    loaded, turned = tpugan.load(run), FRAME.iloc[::-1, ::-1]
    assert as_csv(loaded.reconstruct(turned)) == as_csv(turned)
    assert as_csv(loaded.decode(loaded.encode(FRAME))) == as_csv(FRAME.drop(columns=["order_id", "label"]))

    FRAME.iloc[:, ::-1].to_csv(tmp_path / "t.csv", index=False)
    (path,) = tpugan.sample(run, tmp_path / "out", data=tmp_path / "t.csv").files
    assert as_csv(pd.read_csv(path, dtype=str)) == as_csv(FRAME)
    tpugan.evaluate(
        run, data=tmp_path / "t.csv", split="all", per_example=tmp_path / "s.csv", engine="distribute"
    )
    assert {*pd.read_csv(tmp_path / "s.csv").name} == {*FRAME.order_id}

    assert {*loaded.reconstruct(FRAME.assign(town="Oban", paid=None)).town} <= {"Ayr", "Rye", "Ely"}
    assert "column 'town' holds 'Oban', which is new" in capsys.readouterr().err
    with pytest.raises(UserError, match="column 'town'"):
        loaded.encode(FRAME.drop(columns="town"))


def test_a_gan_s_file_holds_the_rows_that_python_gets(tmp_path):
    model = tpugan.GAN(generator=DenseDecoder(()), discriminator=DenseEncoder((), 1), latent_size=4)
    experiment = tpugan.Experiment(model, Data.from_frame(FRAME, learn_label=True), steps=1)
    run = stand_in.train(experiment, model_dir=tmp_path / "run").model_dir
    rows = tpugan.load(run).generate(50)
    assert [*rows] == [*FRAME][1:]
    assert all(rows[name].dropna().isin(FRAME[name]).all() for name in ("town", "label", "items", "paid"))
    (path,) = tpugan.sample(run, tmp_path / "out", count=50).files
    assert as_csv(pd.read_csv(path, dtype=str)) == as_csv(rows)


def test_a_run_whose_cache_is_gone_reads_its_changed_table_with_its_own_types(tmp_path, monkeypatch):
    monkeypatch.setenv("TPUGAN_HOME", str(tmp_path / "first"))
    FRAME.to_csv(path := tmp_path / "t.csv", index=False)
    experiment = tpugan.Experiment(tiny.dense_autoencoder(), Data(path), steps=1)
    run = stand_in.train(experiment, model_dir=tmp_path / "run").model_dir
    shutil.rmtree(tmp_path / "first")
    FRAME.replace({"town": {"Ely": "Ayr"}}).to_csv(path, index=False)
    trained = TrainedRun(run, trust_code=True)
    assert trained.data().spec.field("image").table == trained.setup.data.field("image").table
