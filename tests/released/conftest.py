import pytest
from released import observe, sources


@pytest.fixture(scope="session")
def pretrained_weights(tmp_path_factory):
    sources.write_resnet(tmp_path_factory.mktemp("pretrained"))


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty TPUGAN_HOME."""
    monkeypatch.setenv("TPUGAN_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def stored_run(tmp_path, home, pretrained_weights):
    """Copies a run by a name such as `format1/gan`, and fills TPUGAN_HOME as its release left it."""

    def copy(name):
        observe.copy_home(name.partition("/")[0], home)
        return observe.Run(name, tmp_path, home)

    return copy
