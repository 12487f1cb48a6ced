"""`--per_example`, against errors worked out from the model's own reconstructions."""

import csv

import numpy as np
import pytest
import tiny
from PIL import Image

import tpugan

NAMES = ["plain.png", "=HYPERLINK(1).png", "-1+1.png", " @sum.png", 'a,"b".png', "ünï.png", "two\nlines.png"]


@pytest.mark.parametrize("engine", [*tiny.ONE_ENGINE, pytest.param("jax", marks=pytest.mark.jax)])
def test_each_name_has_its_own_scores_and_stays_text(engine, dense_run, tmp_path):
    pictures = np.random.default_rng(0).integers(0, 256, (len(NAMES), 8, 8, 3), np.uint8)
    (data := tmp_path / "data").mkdir()
    for name, picture in zip(NAMES, pictures, strict=True):
        Image.fromarray(picture).save(data / name)
    run, table = dense_run, tmp_path / "scores.csv"
    options = {"data": str(data), "split": "all", "batch_size": 3, "engine": engine}
    means = tpugan.evaluate(run, per_example=table, **options).metrics
    with open(table, newline="", encoding="utf-8") as file:
        heading, *rows = csv.reader(file, quoting=csv.QUOTE_NONNUMERIC)
    assert heading == ["name", *means]
    errors = np.square(tpugan.load(run).predict(image=pictures)["reconstruction"] - pictures / 255).mean(
        (1, 2, 3)
    )
    written = [f"'{name}" if name.strip()[0] in "=-@" else name for name in NAMES]
    assert {row[0]: row[heading.index("mse")] for row in rows} == pytest.approx(
        dict(zip(written, errors, strict=True))
    )
    assert np.mean([row[1:] for row in rows], 0) == pytest.approx(list(means.values()), abs=1e-5)

    table.write_text("name,label\n")
    with pytest.raises(tpugan.UserError, match="in the way"):
        tpugan.evaluate(run, per_example=table, **options)
