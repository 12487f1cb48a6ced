"""A table's columns get their types, encode to a vector and decode back."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

from tpugan import UserError
from tpugan.data import Data, prepare
from tpugan.data.sources import measurements
from tpugan.data.tables import columns, reading

pytestmark = pytest.mark.both_versions
STAMP = pd.Timestamp
NUMBERS = [x * 1.5 for x in range(30)]


def contents(*parts, **settings):
    """Each part is a split and a list of rows."""
    tables = []
    for split, rows in parts:
        csv.writer(text := io.StringIO()).writerows(rows)
        tables.append((reading.read(text.getvalue().encode(), f"{split}.csv"), split))
    return measurements.contents_of(tables, Data("t.csv", **settings))


def vectors(found):
    return np.array([example.values["image"] for example in found.examples])


def one_column(name, cells, **settings):
    rows = [[name, "x"], *([cell, row + 0.5] for row, cell in enumerate(cells))]
    return contents((None, rows), learn_label=True, **settings)


@pytest.mark.parametrize(
    ("name", "cells", "kind", "values"),
    [
        ("a", ["1.25", "NA", "-3e2", "?", "-"], "number", [1.25, None, -300, None, None]),
        ("a", ["$1,200.50", "($3.25)", "\u22124 €", "5%"], "number", [1200.5, -3.25, -4, 5]),
        ("a", ["1.200,5", "7", "1 000 000,25"], "number", [1200.5, 7, 1000000.25]),
        ("a", ["1,234,567", "1,234", "12,34,567"], "integer", [1234567, 1234, 1234567]),
        ("a", ["3.0", "", "12"], "integer", [3, None, 12]),
        ("a", ["TRUE", "false", ""], "boolean", [True, False, None]),
        ("a", ["Yes", "No", "No"], "boolean", ["Yes", "No", "No"]),
        ("a", ["1", "0", "0"], "boolean", [1, 0, 0]),
        ("a", ["2.5", "2.5"], "constant", [2.5, 2.5]),
        ("a", ["kg", "", "kg"], "constant", ["kg", None, "kg"]),
        ("a", ["", ""], "constant", [None, None]),
        ("a", ["red", "NA", "None", "red"], "category", ["red", None, "None", "red"]),
        ("a", ["US", "NA", "DE", "US"], "category", ["US", "NA", "DE", "US"]),
        ("a", ["1", "2", "3+"] * 2, "category", ["1", "2", "3+"] * 2),
        ("a", ["02134", "90210", "02134"], "category", ["02134", "90210", "02134"]),
        ("ZIP code", ["10001", "90210", "10001"], "category", [10001, 90210, 10001]),
        ("a", [str(2**60 + x) for x in (1, 2, 1)], "category", [str(2**60 + x) for x in (1, 2, 1)]),
        ("a", [f"c{x % 150}" for x in range(450)], "category", [f"c{x % 150}" for x in range(450)]),
        ("a", ["1914-12-01", "", "2024-02-29"], "date", [STAMP(1914, 12, 1), None, STAMP(2024, 2, 29)]),
        ("a", ["1/2/24 1:05 PM", "1/13/24"], "date", [STAMP(2024, 1, 2, 13, 5), STAMP(2024, 1, 13)]),
        ("a", ["01.02.2024", "03.02.2024"], "date", [STAMP(2024, 2, 1), STAMP(2024, 2, 3)]),
        ("a", ["20240229", "20231231"], "date", [STAMP(2024, 2, 29), STAMP(2023, 12, 31)]),
        ("a", ["2020-01-05 1:30 PM", ""], "date", [STAMP(2020, 1, 5, 13, 30), None]),
        ("a", ["3.9.11", "3.10.12", "3.9.11"], "category", ["3.9.11", "3.10.12", "3.9.11"]),
        ("a", ["Yes", "No", "Unknown"], "category", ["Yes", "No", "Unknown"]),
        ("NO", ["12", "30", "12"], "integer", [12, 30, 12]),
        ("a", [f"{x % 29:03}" for x in range(30)], "integer", [x % 29 for x in range(30)]),
        ("a", ["Mar 5, 2021", "Jun 7, 2021"], "date", [STAMP(2021, 3, 5), STAMP(2021, 6, 7)]),
        (
            "a",
            ["2024-01-01T01:00:00.25+02:00", "2024-07-01T00:00:00Z"],
            "date",
            [STAMP("2023-12-31 23:00:00.25Z"), STAMP("2024-07-01 00:00Z")],
        ),
        ("a", ["9:30", "12:00:10 am", ""], "time", ["09:30:00", "00:00:10", None]),
    ],
    ids=range(30),
)
def test_a_column_gets_its_type_and_comes_back(name, cells, kind, values):
    found = one_column(name, cells)
    decoded = columns.decode(found.table, vectors(found))[name]
    assert found.table[0].type == kind
    assert [None if pd.isna(x) else x for x in decoded] == values


def test_any_vector_decodes_to_cells_that_its_columns_could_hold():
    random, count = np.random.default_rng(0), 400
    frame = pd.DataFrame(
        {
            "weight": 25 * random.integers(100, 200, count),
            "cylinders": random.choice([3, 4, 8], count),
            "gain": np.where(random.random(count) < 0.8, 0, random.lognormal(5, 2, count).round(2)),
            "monday": STAMP(2024, 1, 1) + pd.to_timedelta(7 * random.integers(50, size=count), "D"),
            "month": random.choice(pd.date_range("2001-01-01", periods=99, freq="MS"), count),
            "town": random.choice(["Ayr", "Rye", None], count),
        }
    )
    spec = prepare(Data.from_frame(frame)).spec
    noise = random.normal(spec.mean, 3 * np.array(spec.deviation), (2000, *spec.image_shape))
    rows = columns.decode(spec.field("image").table, noise)
    for name in ("weight", "gain", "monday"):
        assert rows[name].between(frame[name].min(), frame[name].max()).all()
    assert (rows.weight % 25 == 0).all() and rows.gain.equals(rows.gain.round(2))
    assert {*rows.cylinders} == {3, 4, 8} and {*rows.town.fillna("none")} == {"Ayr", "Rye", "none"}
    assert {*rows.monday.dt.strftime("%a %T")} == {"Mon 00:00:00"}
    assert {*rows.month.dt.day} == {1}
    assert spec.deviation[-3:] == (0.5,) * 3


def test_identifiers_name_the_rows_and_settings_overrule_the_types():
    rows = [["", "CustomerNumber", "note", "grade", "when", "x"]]
    rows += [[n, 500 + n, f"text {n % 29}", n % 3, f"0{n % 9 + 1}/02/2024", n / 2] for n in range(30)]
    found = contents((None, rows), types=("Grade=category", "when=month_first"), ignore=("x",))
    assert [x.type for x in found.table] == ["name", "name", "text", "category", "date", "ignored"]
    assert [x.name for x in found.examples][:2] == ["500", "501"]
    assert found.table[4].high == STAMP("2024-09-02", tz="UTC").timestamp()
    assert any("'note' holds free text" in note for note in found.notes)
    with pytest.raises(UserError, match="Did you mean 'grade'"):
        contents((None, rows), ignore=("grades",))


def test_parts_are_joined_by_header_and_only_training_sets_the_categories():
    train = [["a", "kind", "a", "side"], [1, "x", 10, "l"], [2, "y", 30, "r"]]
    test = [["kind", "a", "side", "a"], ["z", 9, "l", 20]]
    found = contents(("train", train), ("test", test))
    assert (found.table[0].high, found.table[1].labels) == (2, ("x", "y"))
    assert "test.csv, line 2, column 'kind' holds 'z'" in " ".join(found.notes)
    *_, last = found.examples
    assert (last.name, last.split, last.values["image"].tolist()) == ("test/0", "test", [9, 0, 0, 20, 1, 0])


def test_a_later_table_is_spelt_as_the_first_was():
    first = contents(
        (
            None,
            [
                ["sales", "n", "land", "ok"],
                *[["2.107", "1,5", x, y] for x, y in (("DE", "no"), ("NA", "yes"), ("US", "no"))],
            ],
        )
    )
    later = pd.DataFrame({"sales": ["4.121"], "n": [1], "land": ["NA"], "ok": [1]}).set_index("land")
    assert columns.encode(first.table, later).tolist() == [[4121, 1, 0, 1, 0, 1]]


def test_naming_the_rows_does_not_move_them(write):
    folder = write(
        {
            "a.csv": "id,x\n" + "".join(f"r{x},{x}\n" for x in NUMBERS),
            "b.csv": "x\n" + "\n".join(map(str, NUMBERS)),
        }
    )
    assert prepare(Data(folder / "a.csv")).fingerprint == prepare(Data(folder / "b.csv")).fingerprint


def test_a_frame_gives_the_cache_of_its_csv_file(tmp_path):
    frame = pd.DataFrame(
        {"n": NUMBERS, "day": pd.date_range("2020-01-01", periods=30), "ok": [True, False] * 15}
    )
    frame["mixed"] = [1, "two", None] * 10
    frame.index = pd.Index([f"r{x}" for x in range(30)], name="key")
    frame.to_csv(tmp_path / "t.csv")
    ours, saved = prepare(Data.from_frame(frame)), prepare(Data(tmp_path / "t.csv"))
    assert (ours.fingerprint, ours.spec) == (saved.fingerprint, saved.spec)
    assert {*ours.names("train"), *ours.names("validation")} == {*frame.index}
    assert prepare(Data.from_frame(frame.replace({"mixed": {"two": "zwei"}}))).fingerprint != ours.fingerprint


def test_a_column_that_partitions_a_folder_is_kept(tmp_path):
    frame = pd.DataFrame({"n": NUMBERS, "town": ["New York", "Rye"] * 15})
    frame.to_parquet(tmp_path / "parts", partition_cols=["town"])
    assert prepare(Data(tmp_path / "parts")).labels == {"New York": 15, "Rye": 15}


def test_years_in_uneven_steps_are_a_header(write):
    rows = "".join(f"{'abc'[n % 3]},{n},{70 - n},{n * n % 50}\n" for n in range(30))
    prepared = prepare(Data(write({"t.csv": "country,2019,2020,2022\n" + rows}) / "t.csv", validation=0.0))
    assert (prepared.spec.field("image").columns, prepared.counts["train"]) == (("2019", "2020", "2022"), 30)
