"""What the data's notes and errors advise can be done, and then works."""

import re

import numpy as np
import pytest
from PIL import Image

from tpugan.cli import data as command
from tpugan.data import Data, decoding, prepare
from tpugan.data.preparation import like_run
from tpugan.errors import UserError


@pytest.fixture
def levels(tmp_path):
    """Saves pictures that reach from 0 to a level."""

    def save(white, dtype):
        np.save(tmp_path / "x.npy", np.linspace(0, white, 4 * 64, dtype=dtype).reshape(4, 8, 8))
        return str(tmp_path / "x.npy")

    return save


def test_tpugan_data_takes_the_setting_that_it_advises(levels, capsys):
    flag = f"--data={levels(3000, 'float32')}"
    assert command.main([flag]) == 2
    assert command.main([flag, re.search(r"--set=\S+\d", capsys.readouterr().err)[0]]) == 0


def test_a_trained_model_is_never_told_to_change_a_setting(levels):
    with pytest.raises(UserError, match="8 bits") as refusal:
        prepare(like_run(Data(levels(3000, "float32"))))
    (note,) = prepare(like_run(Data(levels(3000, "uint16")))).notes
    assert "data.range" not in f"{refusal.value} {note}"


def test_files_are_read_again_once_their_format_can_be(write, png, monkeypatch):
    folder = write({"a.png": png(1)})
    Image.new("L", (2, 2)).save(f"{folder}/b.jpg")
    with monkeypatch.context() as before:
        before.setattr(decoding, "readable_formats", lambda: ["PNG"])
        assert [*prepare(Data(folder)).unreadable] == ["b.jpg"]
    assert not prepare(Data(folder)).unreadable
