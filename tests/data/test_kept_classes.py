"""`keep_classes`."""

import numpy as np
import pytest
import stand_in
import tiny
from PIL import Image

import tpugan
from tpugan.config.overrides import apply_override
from tpugan.data import Data, describe, prepare
from tpugan.data.preparation import renewal
from tpugan.errors import UserError

NAMES = ("bad", "good", "so-so")
CLASSES = np.arange(90) % 3


def folder(path, **settings):
    for number, label in enumerate(CLASSES):
        (path / NAMES[label]).mkdir(exist_ok=True)
        Image.new("L", (1, 1), number).save(path / NAMES[label] / f"{number}.png")
    return Data(path, channels=1, **settings)


def table(path, **settings):
    (path / "t.csv").write_text("x,label\n" + "".join(f"{x}.0,{NAMES[c]}\n" for x, c in enumerate(CLASSES)))
    return Data(path / "t.csv", kind="numbers", **settings)


def arrays(path, **settings):
    return Data.from_arrays(np.arange(90.0)[:, None], CLASSES, class_names=NAMES, **settings)


def cache(path, **settings):
    return Data(prepare(table(path)).copy_to(str(path / "cache")).path, **settings)


def labels_by_value(prepared, split):
    batch = next(prepared.read(split, 100))
    return dict(zip(batch["image"].ravel().tolist(), batch["label"].tolist(), strict=True))


@pytest.mark.parametrize("source", [folder, table, arrays, cache])
def test_every_source_keeps_those_classes_alone_and_numbers_them_anew(source, tmp_path):
    data = source(tmp_path, keep_classes=("so-so", "good"))
    prepared = prepare(data)
    assert (prepared.spec.class_names, prepared.labels) == (NAMES[1:], {"good": 30, "so-so": 30})
    trained, held_out = (labels_by_value(prepared, split) for split in ("train", "validation"))
    assert trained | held_out == {x: x % 3 - 1 for x in range(90) if x % 3}
    assert len(trained) + len(held_out) == 60
    if source is table:
        assert prepared.spec.mean == pytest.approx([np.mean([*trained])])
    assert not renewal(prepared, data)
    assert sum(prepare(data.replace(keep_classes=())).counts.values()) == 90


def test_validation_keeps_an_example_if_it_had_none_of_the_class(tmp_path):
    data = table(tmp_path, validation=1e-9)
    (held_out,) = labels_by_value(prepare(data), "validation").values()
    kept = prepare(data.replace(keep_classes=[NAMES[held_out - 1]]))
    assert kept.counts == {"train": 29, "validation": 1}
    assert len(labels_by_value(kept, "train") | labels_by_value(kept, "validation")) == 30


@pytest.mark.parametrize(
    ("text", "kept"), [("so-so", ("so-so",)), ("0, 007", ("0", "007")), ("[3]", (3,)), ("'a,b'", ("a,b",))]
)
def test_set_takes_any_name(text, kept):
    assert apply_override(Data("mnist"), f"keep_classes={text}").keep_classes == kept


def test_a_check_that_reads_no_data_knows_the_classes():
    assert describe(Data("mnist", keep_classes=(3, 7))).class_names == ("3", "7")


def test_a_run_does_not_resume_with_other_classes(tmp_path):
    experiment = tpugan.Experiment(tiny.dense_autoencoder(), table(tmp_path, keep_classes=["good"]), steps=1)
    run = stand_in.train(experiment, model_dir=tmp_path / "run").model_dir
    assert stand_in.train(model_dir=run, steps=2).step == 2
    with pytest.raises(UserError, match=r"data\.keep_classes was"):
        stand_in.train(model_dir=run, steps=3, overrides=["data.keep_classes=bad"])


def test_mistakes_are_named(tmp_path):
    with pytest.raises(UserError, match="Did you mean 'good'"):
        prepare(table(tmp_path, keep_classes=["god"]))
    with pytest.raises(UserError, match="needs labels"):
        prepare(Data("toy_points:10", keep_classes=["good"]))
    with pytest.raises(UserError, match="no training example of the class b"):
        prepare(Data.from_arrays(np.eye(3), [0, 0, 0], class_names=["a", "b"], keep_classes=["a", "b"]))
