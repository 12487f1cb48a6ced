"""No command deletes a file, or overwrites one that it reads or that is not its own earlier version."""

import shutil

import numpy as np
import pytest
import stand_in
import tiny
from PIL import Image
from using.runs import levels, png

import tpugan
from tpugan import RunError, UserError
from tpugan.cli import sample as command
from tpugan.run.trained import TrainedRun
from tpugan.sampling.inputs import Examples


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_request_replaces_its_own_files_and_numbers_them_beside_another_s(run, tmp_path):
    gan = run("dense_gan")
    tpugan.sample(gan, tmp_path, count=3)
    first = contents(tmp_path)
    assert tpugan.sample(gan, tmp_path, count=2).replaced == 2
    for replaced in (0, 2):
        other = tpugan.sample(gan, tmp_path, count=2, seed=1)
        assert (other.files, other.replaced) == ([f"{tmp_path}/00000{i}-2.png" for i in (0, 1)], replaced)
    np.testing.assert_array_equal([*map(png, other.files)], levels(tpugan.load(gan).generate(2, seed=1)))
    assert tpugan.sample(run("grainy"), tmp_path, count=1).files == [f"{tmp_path}/000000-3.png"]
    assert first.items() <= contents(tmp_path).items()

    shutil.copy(tmp_path / "000000.png", tmp_path / "000003.png")  # A favourite, kept under a new name.
    Image.new("L", (2, 2)).save(tmp_path / "grid.png")
    before = contents(tmp_path)
    with pytest.raises(UserError, match=r"grid\.png is in the way"):
        tpugan.sample(gan, tmp_path, grid=True)
    tpugan.sample(gan, tmp_path, count=4)
    assert before.items() <= contents(tmp_path).items()


@pytest.mark.parametrize("is_listed", [False, True], ids=["folder", "table"])
def test_results_written_among_their_inputs_leave_those_whole(is_listed, run, tmp_path, capsys):
    tpugan.sample(run("dense_gan"), tmp_path, count=2)
    for count in (2, 4):  # The second time, its own results are inputs.
        if is_listed:
            (tmp_path / "list.txt").write_text("\n".join(path.name for path in tmp_path.glob("*.png")))
        before, data = contents(tmp_path), tmp_path / "list.txt" if is_listed else tmp_path
        assert (
            command.main([f"--model_dir={run('dense_autoencoder')}", f"--data={data}", f"--out={tmp_path}"])
            == 0
        )
        assert f"Wrote {count} reconstructions" in capsys.readouterr().out
        assert before.items() <= contents(tmp_path).items()
        assert len(contents(tmp_path)) == len(before) + count


def test_projecting_one_sample_leaves_the_others(run, tmp_path):
    (first, *_) = tpugan.sample(run("dense_gan"), tmp_path, count=3).files
    before = contents(tmp_path)
    tpugan.sample(run("dense_gan"), tmp_path, data=first, project=True, project_steps=1)
    assert before.items() <= contents(tmp_path).items()


def test_an_input_that_can_no_longer_be_read_is_not_counted_as_done(run, tmp_path):
    tpugan.sample(run("dense_gan"), tmp_path, count=2)
    examples = Examples(TrainedRun(run("dense_autoencoder")), str(tmp_path), None)
    (tmp_path / "000001.png").write_bytes(b"")
    with pytest.raises(RunError, match=r"000001\.png could be read"):
        list(examples.whole_pictures())


def test_per_example_replaces_only_its_own_unedited_table(run, tmp_path):
    table, model_dir = tmp_path / "scores.csv", run("points_autoencoder")
    rows = np.random.normal(size=(20, 2))
    saved_by_r = '"name","a","b"\n' + "".join(f'"row {i}",{a},{b}\n' for i, (a, b) in enumerate(rows))
    table.write_text(saved_by_r)
    with pytest.raises(UserError, match=r"in the way|is the data"):
        tpugan.evaluate(model_dir, data=str(table), per_example=table, engine="distribute")
    assert table.read_text() == saved_by_r

    table.unlink()
    np.save(tmp_path / "points.npy", rows)
    options = {"data": str(tmp_path / "points.npy"), "per_example": table, "engine": "distribute"}
    for _ in range(2):
        tpugan.evaluate(model_dir, split="all", **options)
    table.write_text(annotated := table.read_text() + '"my note",1\n')
    with pytest.raises(UserError, match="in the way"):
        tpugan.evaluate(model_dir, **options)
    assert table.read_text() == annotated


def test_a_dump_or_a_sheet_overwrites_only_its_own(tmp_path):
    dump, sheet = tmp_path / "dump", tmp_path / "sheet.png"
    for _ in range(2):
        tpugan.prepare_data(tpugan.Data("toy_faces:20", (4, 4)), dump=dump, sheet=sheet)
    before = contents(tmp_path)
    for data, where in [("toy_faces:30", {"dump": dump}), (dump, {"sheet": next(dump.rglob("*.png"))})]:
        with pytest.raises(UserError, match="in the way"):
            tpugan.prepare_data(tpugan.Data(str(data), (4, 4)), **where)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["metrics.jsonl", "report.html", "experiment.json", "samples/step-1.png"])
def test_a_new_run_does_not_begin_over_the_user_s_files(name, tmp_path):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    with pytest.raises(UserError, match="another --model_dir"):
        stand_in.train(tiny.small_experiment(stand_in.Idle()), model_dir=tmp_path)
    assert (tmp_path / name).read_text() == "{}"


def test_resuming_leaves_samples_that_were_written_into_the_run(tmp_path):
    stand_in.train(tiny.small_experiment(stand_in.Drawing(), validation_scores=False), model_dir=tmp_path)
    Image.new("L", (2, 2)).save(kept := tmp_path / "samples" / "000050.png")
    stand_in.train(model_dir=tmp_path, steps=4)
    assert kept.exists()


@pytest.mark.parametrize("name", ["walk.gif", "weights.safetensors", "Sheet.PNG"])
def test_a_file_s_name_does_not_become_a_folder(name, run, tmp_path):
    for write in (
        lambda out: tpugan.sample(run("dense_gan"), out),
        lambda out: tpugan.prepare_data("toy_faces:20", out=out),
    ):
        with pytest.raises(UserError, match="names a folder"):
            write(tmp_path / name)
    assert not (tmp_path / name).exists()
