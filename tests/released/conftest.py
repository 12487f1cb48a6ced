import pytest
from released import observe


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A TPUGAN_HOME as the release left it."""
    monkeypatch.setenv("TPUGAN_HOME", str(tmp_path / "home"))
    observe.copy_home(tmp_path / "home")
    return tmp_path / "home"


@pytest.fixture
def stored_run(tmp_path, home):
    return lambda name: observe.Run(name, tmp_path, home)
