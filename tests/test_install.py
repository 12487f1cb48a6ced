"""What a user's plain install gets: the newest release of every dependency, and nothing from the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
SUPPORTED = sorted(path.stem.removeprefix("python-") for path in ROOT.glob("constraints/python-*.txt"))
UV = (sys.executable, "-m", "uv", "--quiet", "--no-config")


def run(*line, cwd):
    """With no pins, and no way to the checkout. Python may cache its modules, which spares most of an import."""
    unset = ("CONSTRAINT", "PYTHONPATH", "PYTHONDONTWRITEBYTECODE")
    environment = {name: value for name, value in os.environ.items() if not name.endswith(unset)}
    done = subprocess.run(list(map(str, line)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def pythons():
    """Those that are supported and at hand, on the PATH or in pyenv, oldest first."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    return [
        python
        for version in SUPPORTED
        for python in (shutil.which(f"python{version}"), *pyenv.glob(f"versions/{version}.*/bin/python"))
        if python and subprocess.run([python, "-V"], capture_output=True).returncode == 0  # A shim may fail.
    ]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of what git would hold, so that nothing built in the checkout can hide a missing file."""
    folder = tmp_path_factory.mktemp("source")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", ":!tests", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run("git", "init", "-q", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run(
        "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "All", cwd=folder
    )
    return folder


@pytest.fixture(scope="module")
def wheel(source):
    run(*UV, "build", "--python", sys.executable, cwd=source)  # By way of the source distribution.
    return next(source.glob("dist/*.whl"))


@pytest.mark.parametrize("which", [0, -1], ids=["oldest Python", "newest Python"])
def test_an_unpinned_install_trains_scores_and_samples(which, pythons, wheel, tmp_path):
    def command(name, *flags):
        return json.loads(run(f"env/bin/tpugan-{name}", "--model_dir=run", "--json", *flags, cwd=tmp_path))

    run(*UV, "venv", "--python", pythons[which], "env", cwd=tmp_path)
    run(*UV, "pip", "install", "--python", "env", wheel, cwd=tmp_path)
    assert command("train", "--experiment=demo", "--data=toy_faces:100", "--steps=2")["step"] == 2
    assert command("eval", "--features=random_conv", "--count=16")["metrics"]["frechet_distance"] > 0
    first, second = map(Image.open, command("sample", "--out=pictures", "--count=2")["files"])
    assert not np.array_equal(first, second)
    shutil.rmtree(tmp_path / "env")


def test_a_git_url_installs_what_the_wheel_does(source, wheel, tmp_path):
    def installed(requirement, folder):
        options = ("--python", sys.executable, "--no-deps", "--target", folder)
        run(*UV, "pip", "install", *options, requirement, cwd=tmp_path)
        paths = [*folder.glob("tpugan/**/*.*"), *folder.glob("bin/*"), *folder.glob("*.dist-info/METADATA")]
        return {str(path.relative_to(folder)): path.read_bytes() for path in paths}

    from_git = installed(f"git+{source.as_uri()}", tmp_path / "git")
    assert from_git == installed(wheel, tmp_path / "wheel")
    assert {"bin/tpugan-train", "tpugan/experiments/demo.py", "tpugan/py.typed"} <= from_git.keys()
