"""Parquet files and repositories, laid out as Hugging Face's `datasets` writes them."""

import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tpugan import UserError, files
from tpugan.data import Data, describe, prepare

NAMES = ["zebra", "ant", "unused"]
EXPECTED = {1: ("train", "ant"), 2: ("train", "zebra"), 3: ("train", "ant"), 4: ("validation", "zebra")}


def parquet(classes=(), **columns):
    features = {name: {"names": NAMES, "_type": "ClassLabel"} for name in classes}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table(columns, metadata=metadata), sink := pa.BufferOutputStream(), row_group_size=1)
    return sink.getvalue().to_pybytes()


@pytest.fixture
def pictures(png):
    return lambda *levels: [{"bytes": png(level), "path": None} for level in levels]


@pytest.fixture
def repository(pictures, png):
    def make(path="data/{split}-{part:05}-of-00002.parquet"):
        parts = [
            ("train", [1, 2], [1, 0]),
            ("train", [3], [1]),
            ("validation", [4], [0]),
            ("test", [5], [-1]),
        ]
        contents = {
            path.format(split=split, part=part): parquet(["labels"], img=pictures(*levels), labels=labels)
            for part, (split, levels, labels) in enumerate([*parts, ("unsupervised", [6], [-1])])
        }
        return contents | {"README.md": b"![](a.png)", "a.png": png(90), "assets/b.png": png(91)}

    return make


@pytest.mark.parametrize(
    "path", ["data/{split}-{part:05}-of-00002.parquet", "default/{split}/{part}.parquet"]
)
def test_a_repository_gives_its_splits_and_class_names(path, repository, write, held):
    prepared = prepare(Data(write(repository(path))))
    assert (held(prepared), list(prepared.spec.class_names)) == (EXPECTED, NAMES)
    assert [note.partition(" (")[0] for note in prepared.notes if "Left" in note] == [
        f"Left out {what}"
        for what in ("files of other splits", "pictures that have no label", "pictures beside the data")
    ]


@pytest.mark.both_versions
def test_the_hub_a_zip_and_a_bucket_give_what_the_folder_gives(repository, write, hub, tmp_path):
    folder = write(repository())
    hub.add("owner/animals", repository(), "dataset")
    for name, content in repository().items():
        files.write_bytes(f"ram://{tmp_path.name}/{name}", content)
    archive = shutil.make_archive(tmp_path / "animals", "zip", folder)
    sources = (
        folder,
        archive,
        f"ram://{tmp_path.name}",
        "hf://owner/animals",
        "hf://datasets/owner/animals/data",
    )
    assert len({prepare(Data(source)).fingerprint for source in sources}) == 1


def test_one_set_of_a_repository_at_one_revision(pictures, hub, held):
    sets = {f"{name}/train-0.parquet": parquet(image=pictures(n)) for n, name in enumerate(("full", "small"))}
    hub.add("owner/sets", sets, "dataset", revision="v1")
    assert describe(Data("hf://owner/sets@v1", (8, 8))).image_shape == (8, 8, 3)
    assert not hub.requests
    assert held(prepare(Data("hf://owner/sets@v1/small"))) == {1: ("train", None)}
    assert not any("resolve" in path and "full" in path for _, path in hub.requests)
    for source, message in {
        "hf://owner/sets@v1": "several sets: full, small. Name one, as hf://owner/sets@v1/small",
        "hf://owner/sets@v1/tiny": "has no tiny",
        "hf://owner/other": "did not give the data set owner/other",
        "hf://owner/sets@v1/../x": "names no data set",
    }.items():
        with pytest.raises(UserError, match=message):
            prepare(Data(source))


def test_one_file_with_bare_bytes_words_and_a_missing_picture(write, png, held):
    content = parquet(jpg=[png(1), png(2), None], label=["b", "a", "a"], caption=["x", "y", "z"])
    prepared = prepare(Data(write({"test-0.parquet": content}) / "test-0.parquet", validation=0))
    assert held(prepared) == {1: ("train", "b"), 2: ("train", "a")}
    assert list(prepared.unreadable) == ["2"]


def test_paths_in_place_of_pictures_are_refused(write):
    with pytest.raises(UserError, match=r"only the path a\.png"):
        prepare(Data(write({"a.parquet": parquet(image=[{"bytes": None, "path": "a.png"}])})))


def test_other_columns_and_folders_give_splits_and_labels(write, pictures, held):
    content = parquet(image=pictures(1, 2, 3), species=["a", "b", "a"], Set=[0, 0, 2])
    found = held(prepare(Data(write({"a.parquet": content}), validation=0)))
    assert found == {1: ("train", "a"), 2: ("train", "b"), 3: ("test", "a")}
    classes = write({f"{x}/a.parquet": parquet(image=pictures(1)) for x in ("cat", "dog")}, "classes")
    assert prepare(Data(classes)).labels == {"cat": 1, "dog": 1}
    with pytest.raises(UserError, match="no training pictures"):
        prepare(Data(write({"data/test-0.parquet": parquet(image=pictures(1))}, "tests")))


def test_targets_and_masks(write, pictures):
    columns = {"input": pictures(1, 2), "target": pictures(101, 102), "mask": [*pictures(255), None]}
    prepared = prepare(Data(write({"a.parquet": parquet(**columns)}), validation=0))
    batch, masks = (next(x.read("train", 2)) for x in (prepared, prepared.masks))
    found = zip(
        *(x[:, 0, 0, 0].tolist() for x in (batch["image"], batch["target"], masks["image"])), strict=True
    )
    assert sorted(found) == [(1, 101, 255), (2, 102, 0)]


def test_two_labels_or_two_pictures_need_a_choice(write, pictures, held):
    content = parquet(["fine", "coarse"], left=pictures(1), right=pictures(2), fine=[0], coarse=[1])
    data = Data(write({"a.parquet": content}))
    with pytest.raises(UserError, match=r"left, right.* `image`"):
        prepare(data)
    with pytest.raises(UserError, match=r"fine, coarse.* `label`"):
        prepare(data.replace(image="right"))
    assert held(prepare(data.replace(image="right", label="coarse"))) == {2: ("train", "ant")}


@pytest.mark.parametrize("name", ["data/train.parquet", "train.csv"])
def test_a_table_is_not_read_as_the_pictures_of_its_readme(name, write):
    table = (
        parquet(a=[0.5, 1.5, 2.5], b=[1.5, 0.1, 7.5]) if "/" in name else "a,b\n0.5,1.5\n1.5,0.1\n2.5,7.5\n"
    )
    assert prepare(Data(write({name: table, "README.md": "", "a.png": 1, "b.png": 2}))).spec.image_shape == (
        2,
    )


def test_parquet_may_label_pictures_that_lie_beside_it(write):
    table = parquet(file_name=["a.png", "b.png"], label=[7, 9])
    folder = write({"metadata.parquet": table, "a.png": 1, "b.png": 2})
    assert (
        prepare(Data(folder)).labels == prepare(Data(folder / "metadata.parquet")).labels == {"7": 1, "9": 1}
    )


def test_a_damaged_file_is_not_passed_over(repository, write):
    pointer = {"data/train-00000-of-00002.parquet": b"version https://git-lfs"}
    with pytest.raises(UserError, match=r"train-00000.* cannot be read as Parquet.*git lfs pull"):
        prepare(Data(write(repository() | pointer)))
