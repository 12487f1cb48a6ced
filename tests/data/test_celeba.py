import re
import shutil

import pytest

from tpugan.data import Data, describe, prepare
from tpugan.errors import UserError

NAMES = [f"00000{number}.jpg" for number in range(1, 5)]
PARTITION = "".join(f"{name} {split}\n" for name, split in zip(NAMES, "0012", strict=True))
ROWS = [f"{name} -1 {smiling}\n" for name, smiling in zip(NAMES, [" 1", "-1", "-1", " 1"], strict=True)]
ATTRIBUTES = "4\nBald Smiling \n" + "".join(
    reversed(ROWS)
)  # Reversed, so that a join by order would be wrong.
EXPECTED = {
    1: ("train", "Smiling"),
    2: ("train", "Not_Smiling"),
    3: ("validation", "Not_Smiling"),
    4: ("test", "Smiling"),
}


def pictures(folder):
    return {f"{folder}/{name}": level for level, name in enumerate(NAMES, 1)}


def official(attributes=ATTRIBUTES, partition=PARTITION):
    return {
        **pictures("img_align_celeba"),
        "list_attr_celeba.txt": attributes,
        "list_eval_partition.txt": partition,
    }


def kaggle(delimiter=",", title="", encoding="utf-8"):
    def table(text):
        return (title + "".join(delimiter.join(line.split()) + "\r\n" for line in text.splitlines())).encode(
            encoding
        )

    return {
        **pictures("img_align_celeba/img_align_celeba"),
        "list_attr_celeba.csv": table("image_id Bald SMILING\n" + "".join(ROWS)),
        "list_eval_partition.csv": table("image_id partition\n" + PARTITION),
    }


@pytest.mark.parametrize(
    "layout",
    [
        official(),
        official(ATTRIBUTES.replace("\n", "\r\n\r\n").encode("utf-16"), PARTITION.encode("utf-8-sig")),
        official(partition=PARTITION.replace("0000", "img_align_celeba\\0000").replace(" ", "\t")),
        kaggle(),
        kaggle(";", "CelebA labels;;\r\n;;\r\n", "utf-8-sig"),
        kaggle("\t", "", "utf-16"),
        official(partition=re.sub(r"(\S+) +(\S+)", r'"\1" , "\2"', PARTITION)),
    ],
)
def test_every_layout_gives_the_same_pictures_splits_and_labels(write, held, layout):
    data = Data(write(layout), label="smiling")
    prepared = prepare(data)
    assert (held(prepared), prepared.notes) == (EXPECTED, ())
    assert prepared.fingerprint == prepare(data.replace(source=write(official(), "other"))).fingerprint


def test_by_name_with_zipped_pictures(write, home, held):
    data = Data("celeba", (4, 4), label="Smiling")
    with pytest.raises(UserError, match=r"img_align_celeba\.zip.*--data=toy_faces runs now"):
        prepare(data)
    folder = write(
        {"Anno/list_attr_celeba.txt": ATTRIBUTES, "Eval/list_eval_partition.txt": PARTITION}, home / "CelebA"
    )
    write({"Img/img_align_celeba.zip": "<!DOCTYPE html><title>Quota exceeded</title>"}, folder)
    with pytest.raises(UserError, match=r"img_align_celeba\.zip is a web page"):
        prepare(data)
    shutil.make_archive(folder / "Img/img_align_celeba", "zip", write(pictures("img_align_celeba")))
    assert held(prepare(data)) == EXPECTED
    assert prepare(data).spec.class_names == describe(data).class_names


def test_rows_that_lack_a_picture_are_reported(write, held):
    folder = write(official())
    (folder / "img_align_celeba/000002.jpg").unlink()
    prepared = prepare(Data(folder, label="Smiling"))
    assert held(prepared) == {level: EXPECTED[level] for level in (1, 3, 4)}
    assert prepared.notes == ("Left out rows that lack a picture (1): 000002.jpg.",)


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        (official(ATTRIBUTES.replace("Smiling", "Smilling")), "Did you mean 'Smilling'"),
        (
            official(ATTRIBUTES.replace("Bald", "Quite Bald")),
            "2 values in a row, and no header that names as many",
        ),
        (official(ATTRIBUTES.replace("3.jpg -1", "3.jpg")), "line 4 has too few cells"),
        (official(partition=PARTITION.replace(" 2", " 7")), "line 4: partition is '7'"),
        (official(partition=PARTITION + "000001.jpg 2\n"), "line 5: 000001.jpg was listed before"),
        (official(partition="<html>Sign in</html>"), "no row that names a picture"),
    ],
)
def test_a_fault_in_a_list_is_named(write, layout, message):
    with pytest.raises(UserError, match=message):
        prepare(Data(write(layout), label="Smiling"))
