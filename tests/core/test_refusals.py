"""Absurd requests are refused at once, and no name commands the terminal."""

import errno

import pytest
from PIL import Image

import tpugan
from tpugan import RunError, files
from tpugan.cli import check, data, evaluate, train


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--batch_size=10000000"], "262,144 at most"),
        (["--batch_size=200000", "--set=model.discriminator_steps=200"], "One step would read"),
        (["--replicas=100000"], "256 at most"),
        ([f"--steps={10**30}"], "below 2**53"),
        (["--epochs=1e308"], "below 2**32"),
        (["--set=model.latent_size=1000000000"], "262,144 at most"),
        (["--set=model.latent_size=" + "9" * 1000], "far too large"),
        (["--set=model.latent_size=" + "9" * 100_000], "too long"),
        (["--set=model.penalties=" + "[" * 500 + "]" * 500], "too deeply nested"),
        (["--set=model.latent_size=" + "-" * 3900 + "1"], "must be a whole number"),
        (["--set=model.latent_size=1" + "+1" * 1900], "must be a whole number"),
        (["--set=model.generator.depth=40"], "12 at most"),
        (["--set=model.generator_steps=1000000"], "256 at most"),
        (
            ["--set=model.generator.width=16000", "--set=model.latent_size=200000"],
            "Make the networks smaller",
        ),
    ],
)
def test_a_request_past_a_limit(flags, words, tmp_path, capsys):
    common = ["--experiment=demo", "--data=toy_faces:100", "--set=data.size=8x8", f"--model_dir={tmp_path}"]
    assert train.main([*common, *flags]) == 2
    said = capsys.readouterr().err
    assert words in said and len(said) < 1000


def test_the_other_commands_have_the_limits_too(tmp_path, capsys):
    assert evaluate.main([f"--model_dir={tmp_path}", f"--count={10**12}"]) == 2
    assert "at most 10,000,000" in capsys.readouterr().err
    assert check.main(["--experiment=demo", "--batch_size=10000000"]) == 2
    assert "262,144 at most" in capsys.readouterr().err


def test_control_characters_in_names_never_reach_the_terminal(tmp_path, capsys):
    for name in ("red\x1b[31m", "bell\a\r\x9b\u202e", "two\nlines"):
        (tmp_path / name).mkdir()
        Image.new("RGB", (8, 8)).save(tmp_path / name / "a.png")
        (tmp_path / name / f"{name}.png").write_text("no picture")
    for flags, code in (([], 0), (["--json"], 0), (["--strict"], 2)):
        assert data.main([f"--data={tmp_path}", *flags]) == code
        said = "".join(capsys.readouterr())
        assert said.replace("\n", "").isprintable() and r"bell\x07\r\x9b\u202e" in said


def test_sampling_says_that_earlier_files_are_intact_only_if_they_are(dense_run, tmp_path, monkeypatch):
    run, out, publish = dense_run, tmp_path / "out", files.publish
    tpugan.sample(run, out, count=3)
    for room, words in ((0, "is intact"), (1, "1 of 3 new files were written")):
        written = []

        def fill(partial, path, room=room, written=written):
            if len(written) == room:
                raise OSError(errno.ENOSPC, "No space left on device")
            written.append(publish(partial, path))

        monkeypatch.setattr(files, "publish", fill)
        with pytest.raises(RunError, match=words) as failure:
            tpugan.sample(run, out, count=3)
        assert len(list(out.iterdir())) == 3 and ("intact" in str(failure.value)) == (room == 0)
