"""The runner of the guides' examples must fail when an example does."""

import json

import pytest
import warm

pytestmark = pytest.mark.slow


def test_a_command_gets_the_shell_s_folder_and_variables_and_gives_back_its_output(tmp_path):
    code = "mkdir in; cd in; TPUGAN_HOME=$PWD/home tpugan-data --data=toy_faces:20 --dump='a b' --json > out.json"
    warm.run_shell(code, tmp_path)
    assert json.loads((tmp_path / "in" / "out.json").read_text())
    assert len(list((tmp_path / "in" / "a b").rglob("*.png"))) == 20
    assert (tmp_path / "in" / "home").is_dir()


def test_a_failing_command_stops_the_example(tmp_path):
    with pytest.raises(AssertionError, match="Did you mean '--steps'"):
        warm.run_shell("tpugan-train --step=3\ntouch reached", tmp_path)
    assert not (tmp_path / "reached").exists()


def test_failing_python_stops_the_example(tmp_path):
    assert warm.run_python("print(__name__)", tmp_path) == "__main__\n"
    with pytest.raises(AssertionError, match="ZeroDivisionError"):
        warm.run_python("1 / 0", tmp_path)
