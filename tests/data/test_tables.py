import pytest

from tpugan import files
from tpugan.data import Data, prepare
from tpugan.data.text import decode_text
from tpugan.errors import UserError

PICTURES = {"pics/a.png": 1, "pics/café, au lait.png": 2, "pics/c.png": 3}
TABLE = 'file,label\npics/a.png,cat\n"pics/café, au lait.png",sea lion\npics/c.png,cat\n'
LABELS = {1: ("train", "cat"), 2: ("train", "sea lion"), 3: ("train", "cat")}
LIST = "".join(f"{name}\n" for name in PICTURES)

ANY_TEXT = {
    "clean": lambda text: text,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no bom": lambda text: text.encode("utf-16-be"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "ctrl-z": lambda text: (text + "\x1a" * 3).encode("cp1252"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n \n"),
    "title": lambda text: "My pets, 2021\n\n" + text,
    "comment": lambda text: text + "# pics/old.png\n",
    "backslashes": lambda text: text.replace("/", "\\"),
    "drive letter": lambda text: text.replace("pics/", "C:\\Users\\me\\pics\\"),
    "other case": lambda text: text.replace("pics/a.png", "Pics/A.PNG"),
    "decomposed": lambda text: text.replace("é", "e\u0301"),
    "bare names": lambda text: text.replace("pics/", ""),
    "no endings": lambda text: text.replace("pics/", "").replace(".png", ""),
}
ONLY_TABLES = {
    "semicolons": lambda text: "sep=;\n" + text.replace(",", ";").replace("; ", ", ").replace('"', ""),
    "tabs": lambda text: text.replace(",", "\t").replace("\t ", ", ").replace('"', ""),
    "header case": lambda text: text.replace("file,label", " File Name , LABEL"),
    "no header": lambda text: text.partition("\n")[2],
    "empty cells": lambda text: "Pets,,\n,,\n" + text.replace("\n", ",,\n") + ",,\n",
    "index": lambda text: "".join(f"{n or ''},{line}\n" for n, line in enumerate(text.splitlines())),
    "label first": lambda text: "".join(
        "{2},{0}\n".format(*line.rpartition(",")) for line in text.splitlines()
    ),
}


@pytest.fixture
def table(write):
    return lambda content, **settings: prepare(
        Data(write({**PICTURES, "table.txt": content}) / "table.txt", **{"validation": 0, **settings})
    )


@pytest.mark.parametrize("form", [*ANY_TEXT, *ONLY_TABLES])
def test_every_form_of_a_table_gives_the_clean_result(table, held, form):
    prepared = table((ANY_TEXT | ONLY_TABLES)[form](TABLE))
    assert held(prepared) == LABELS
    assert [note.endswith("/pics.") for note in prepared.notes] == [True] * (
        form in ("bare names", "no endings")
    )
    assert sorted(prepared.names("train")) == sorted(PICTURES)


@pytest.mark.parametrize("form", ANY_TEXT)
def test_every_form_of_a_list_gives_what_the_folder_gives(table, write, form):
    prepared = table(ANY_TEXT[form](LIST))
    assert prepared.fingerprint == prepare(Data(write({}), validation=0)).fingerprint
    assert not prepared.unreadable


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize(
    "text", ["é.png", "a.png;€", "Größe.jpg\n", "a.png,x\n" * 30_000 + "œ.png,x"], ids=len
)
def test_one_accent_is_enough_to_tell_the_encoding(text, encoding):
    assert decode_text(text.encode(encoding), "list.txt") == text


def test_a_title_with_a_comma_is_no_header_of_a_list(table, held):
    assert held(table("My pets, 2021\npics/a.png\npics/c.png\n")) == {1: ("train", None), 3: ("train", None)}


@pytest.mark.both_versions
def test_paths_may_be_absolute_or_in_a_bucket_but_not_from_the_working_folder(
    write, tmp_path, png, held, monkeypatch
):
    monkeypatch.chdir(write(PICTURES))
    files.write_bytes(f"ram://{tmp_path.name}/d.png", png(4))
    lines = f'"{tmp_path}/data/pics/a.png"\nram://{tmp_path.name}/d.png\npics/c.png\n'
    prepared = prepare(Data(write({"list.txt": lines}, "lists") / "list.txt"))
    assert (set(held(prepared)), list(prepared.unreadable)) == ({1, 4}, ["pics/c.png"])


def test_paths_may_start_from_a_folder_above(write, held):
    assert (
        held(prepare(Data(write({**PICTURES, "lists/a/t.csv": TABLE}) / "lists/a/t.csv", validation=0)))
        == LABELS
    )


def test_a_listed_picture_in_a_test_folder_is_not_trained_on(write, held):
    folder = write({"train/a.png": 1, "test_ood/b.png": 2, "t.txt": "train/a.png\ntest_ood/b.png\n"})
    assert held(prepare(Data(folder / "t.txt"))) == {1: ("train", None), 2: ("test", None)}
    with pytest.raises(UserError, match="no training pictures"):
        prepare(Data(write({"test/c.png": 3, "lists/t.txt": "../test/c.png\n"}) / "lists/t.txt"))


def test_names_that_fit_two_folders_are_refused_unless_one_is_for_testing(write, held):
    path = write({"test/a.png": 1, "train/a.png": 2, "labels.csv": "file,label\na.png,x\n"}) / "labels.csv"
    assert set(held(prepare(Data(path)))) == {2}
    write({"other/a.png": 3})
    with pytest.raises(UserError, match=r"fit both .*other and .*train"):
        prepare(Data(path))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("a,b,c", "{0},{1},{2}"),
        ("id,b,c", "{0},{1},{2}"),
        ("customer_id,spend", "{0},{1}"),
        ("height,weight", "{0},{2}"),
        ("name,u,v", "n{0},{1},{2}"),
        ("u,v,logo", "{1},{2},https://example.invalid/{0}.png"),
    ],
)
def test_what_a_table_is_does_not_depend_on_pictures_beside_it(header, row, write):
    table = {"t.csv": f"{header}\n" + "".join(row.format(n, n / 2, n * n) + "\n" for n in range(12))}
    folder = write(table | {f"other/{x}{n}.png": n for n in range(12) for x in ("", "n")})
    alone = prepare(Data(write(table, "alone") / "t.csv"))
    assert prepare(Data(folder / "t.csv")).fingerprint == alone.fingerprint
    if header.startswith("id"):
        assert prepare(Data(folder / "t.csv", image="id")).spec.image_shape == (4, 4, 3)


def test_a_folder_of_a_table_and_a_plot_needs_a_choice(write):
    data = Data(write({"t.csv": "a,b\n0.5,1.5\n1.5,0.1\n2.5,7.5\n", "plot.png": 1}))
    with pytest.raises(UserError, match=r"data\.kind=numbers .* data\.kind=pictures"):
        prepare(data)
    assert [prepare(data.replace(kind=x)).spec.image_shape for x in ("numbers", "pictures")] == [
        (2,),
        (4, 4, 3),
    ]


@pytest.mark.both_versions
def test_a_list_in_a_bucket_starts_from_its_own_folder(tmp_path, png, held):
    files.write_bytes(f"ram://{tmp_path.name}/pics/a.png", png(4))
    files.write_bytes(f"ram://{tmp_path.name}/list.txt", b"./pics/a.png\n")
    assert set(held(prepare(Data(f"ram://{tmp_path.name}/list.txt")))) == {4}


def test_a_missing_picture_is_reported_with_its_line(table):
    assert table(LIST + "pics/gone.png\n").unreadable == {"pics/gone.png": "it does not exist; see line 4"}
    assert list(table("pics/gone.png\n" + LIST).unreadable) == ["pics/gone.png"]


def test_numbers_splits_and_a_choice_of_columns(table, held):
    assert table("pics/a.png 10\npics/c.png 2\n").spec.class_names == ("2", "10")
    content = "path;age;colour;Split\npics/a.png;1,0;red;Train\npics/c.png;1E+00;blue;val\nTotal;2\n"
    assert held(table(content, label="Age")) == {1: ("train", "1"), 3: ("validation", "1")}
    undecided = table(content)
    assert not undecided.labels
    assert "one of age, colour" in undecided.notes[0]
    assert "line 4 (Total 2)" in undecided.notes[1]
    with pytest.raises(UserError, match="Did you mean 'colour'"):
        table(content, label="color")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TABLE.replace("sea lion", ""), "line 3 has no label"),
        (TABLE.replace("sea lion", "#N/A"), "line 3 has no label"),
        ("file,label\npics/a.png,\npics/c.png,\n", "line 2 has no label"),
        (TABLE + "pics/a.png,dog\n", "line 5: line 2 gives the same file another label"),
        (TABLE.replace("sea lion", "sea, lion"), "line 3 has 3 cells"),
        ('file,label\npics/a.png,"cat\npics/c.png,dog\n', "a quotation mark is left open"),
        ("file,split\npics/a.png,later\n", "line 2: the split is 'later'"),
        ("file,label\nx.png,cat\n", r"line 2: x\.png does not exist"),
        ("file,label\n", "names no picture files"),
        ("", "names no picture files"),
    ],
    ids=range(10),
)
def test_a_fault_is_named_with_its_line(table, content, message):
    with pytest.raises(UserError, match=message):
        table(content)


@pytest.mark.both_versions
def test_a_name_with_no_ending_means_the_photo_and_not_its_mask(tmp_path, png, held):
    for folder in (tmp_path, f"ram://{tmp_path.name}"):
        for name, content in {"a.jpg": png(4), "a.png": png(255), "list.txt": b"a\n"}.items():
            files.write_bytes(f"{folder}/{name}", content)
        assert set(held(prepare(Data(f"{folder}/list.txt")))) == {4}
