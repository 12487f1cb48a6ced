"""Tables of numbers, and signals."""

import numpy as np
import pytest

from tpugan import UserError
from tpugan.data import Data, prepare

ROWS = np.round(np.random.default_rng(0).normal((10, -500, 0), (1, 100, 0.01), (40, 3)), 4)


def table(separator=",", mark=".", header="x,y,größe", end="\n", before="", first=""):
    lines = [first.format(n) + separator.join(map(str, row)).replace(".", mark) for n, row in enumerate(ROWS)]
    return before + end.join([header.replace(",", separator), *lines, ""])


def in_order(prepared):
    found = {
        int(name): x["image"][0]
        for s in prepared.counts
        for name, x in zip(prepared.names(s), prepared.read(s, 1), strict=True)
    }
    return np.array([found[row] for row in sorted(found)])


@pytest.mark.parametrize(
    "content",
    [
        table(),
        table(";", ",", end="\r\n").encode("cp1252"),
        table("\t", end="\r\n").encode("utf-16"),
        table(before="\ufeffMeasured in May\n\n"),
        table(" ", before="# "),
        table(header=",x,y,größe", first="{},"),
        table(header="x,y,größe\nmm,kg,s\n-,-,-"),
        table(" ", first='"{}" '),
        "x,y,größe,\n" + "".join(f"{x},{y},{z},{n}\n" for n, (x, y, z) in enumerate(ROWS)),
        table("\xa0"),
        table(header="no,x,y,größe", first="{},") + "Total,1,2,3\n\nSource: the mill\n",
        table() + ",".join(map(str, ROWS.sum(0).round(4))),
    ],
    ids=[
        "plain",
        "german excel",
        "unicode text",
        "title",
        "numpy",
        "pandas",
        "units",
        "R",
        "index last",
        "pasted",
        "totals",
        "sums",
    ],
)
def test_a_table_is_read_however_it_was_saved(content, write):
    prepared = prepare(Data(write({"t.csv": content}) / "t.csv"))
    assert prepared.spec.field("image").columns == ("x", "y", "größe")
    np.testing.assert_array_equal(in_order(prepared), ROWS.astype(np.float32))


@pytest.mark.both_versions
def test_columns_are_standardised_by_the_training_rows_alone(write):
    text = "a,same,species,split\n1,5,x,train\n3,5,y,train\n1000,7,x,val\n"
    spec = prepare(Data(write({"t.csv": text}) / "t.csv")).spec
    assert (spec.mean, spec.deviation, spec.class_names) == ((2, 5), (1, 1), ("x", "y"))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,2 kg\n", "line 4, column 'b' holds '2 kg'"),
        ("1,inf\n", "column 'b' holds 'inf'"),
        ("1,1e40\n", "column 'b' .* limit"),
        ("1,2,3\n", "line 4 has 3 cells"),
        ('1,"1,234"\n', "line 4, column 'b' holds '1,234', which may have decimals or thousands"),
        ('1,1.5\n1,"2,5"\n', "line 5, column 'b' .* other decimal mark"),
    ],
)
def test_a_bad_cell_is_named(rows, message, write):
    with pytest.raises(UserError, match=message):
        prepare(Data(write({"t.csv": f"a,b\n1,2\n3,4\n{rows}5,6\n"}) / "t.csv"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,when\n1,01/02/2024\n2,03/02/2024\n", "line 2, column 'when' .* data.types=when=day_first"),
        ("a,split\n1,train\n2,later\n", "line 3, column 'split' holds 'later'"),
        ("length\n0,126\n1,5\n", "two numbers, or one with a decimal comma"),
    ],
)
def test_a_doubtful_table_is_refused(content, message, write):
    with pytest.raises(UserError, match=message):
        prepare(Data(write({"t.csv": content}) / "t.csv"))


def test_measurements_are_not_taken_for_the_numbers_of_pictures_nearby(write):
    folder = write({"t.csv": table(header=",x,y,z", first="{},")} | {f"out/{n:06}.png": n for n in range(40)})
    assert prepare(Data(folder / "t.csv")).spec.image_shape == (3,)


@pytest.mark.both_versions
def test_signals_are_standardised_by_channel():
    signals = np.random.default_rng(0).normal((50, -3), (10, 0.1), (30, 64, 2))
    spec = prepare(Data.from_arrays(signals, validation=0)).spec
    assert spec.image_shape == (64, 2)
    np.testing.assert_allclose(
        [spec.mean, spec.deviation], [signals.mean((0, 1)), signals.std((0, 1))], rtol=1e-5
    )


def test_a_plot_that_is_named_after_a_column_is_no_example(write):
    assert prepare(Data(write({"t.csv": table(), "plots/x.png": 0}) / "t.csv")).spec.image_shape == (3,)
