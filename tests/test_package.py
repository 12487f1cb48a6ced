import ast
import contextlib
import importlib
import json
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import tpugan

ROOT = Path(__file__).parent.parent
# A module may import only from its own row and the rows below it.
LAYERS = [
    {"cli", "testing"},
    {"tfgan", "spark"},
    {"training"},
    {"evaluation", "sampling"},
    {"serving", "checking"},
    {"engines"},
    {"report"},
    {"run"},
    {"experiment"},
    {"metrics"},
    {"steps"},
    {"state"},
    {"models"},
    {"networks"},
    {"layers", "losses", "penalties", "optimizers", "augment"},
    {"data"},
    {"tpu_random", "replicas", "step_context"},
    {"config", "files", "console"},
    {"errors"},
]
SOURCES = [path for path in (ROOT / "tpugan").rglob("*.py") if path != ROOT / "tpugan" / "__init__.py"]


def part_of(path):
    return path.relative_to(ROOT / "tpugan").parts[0].removesuffix(".py")


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = (prefix + alias.name for alias in node.names)
            yield from (name.split(".")[1] for name in names if name.startswith("tpugan."))


def test_imports_point_down():
    row = {part: index for index, parts in enumerate(LAYERS) for part in parts}
    assert [
        (path, part) for path in SOURCES for part in imported_parts(path) if row[part] < row[part_of(path)]
    ] == []


def test_only_the_engines_and_the_bridge_name_estimator_or_a_strategy():
    words = ("tensorflow_estimator", "tf.estimator", "v1.estimator", "tf.distribute.")
    naming = {part_of(path) for path in SOURCES if any(word in path.read_text() for word in words)}
    assert naming == {"engines", "tfgan"}


def public_api():
    """The names that the reference's table gives for each module."""
    api = {}
    reference = (ROOT / "docs" / "reference.md").read_text()
    for module, names in re.findall(r"^\| `(tpugan[\w.]*)` \| (.*?) \|", reference, re.MULTILINE):
        api.setdefault(module, set()).update(re.findall(r"`(\w+)`", names))
    return api


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.estimator] * ("tfgan" in name)) for name in public_api()]
)
def test_the_reference_lists_exactly_the_public_names(name):
    api, module = public_api(), importlib.import_module(name)
    inner = {other for other in module.__all__ if f"{name}.{other}" in api}
    assert set(module.__all__) - inner == api[name]
    assert all(getattr(module, other) for other in module.__all__)


def test_every_public_module_is_an_attribute_of_the_package():
    for name in {name.split(".")[1] for name in public_api() if "." in name}:
        # Not `getattr`, which also finds whatever an earlier test has imported.
        with contextlib.suppress(ImportError):  # The bridge, beyond TensorFlow 2.15.
            assert tpugan.__getattr__(name).__name__ == f"tpugan.{name}"


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", pytest.param("git", marks=pytest.mark.once)])
def test_an_installed_copy_trains(origin, tmp_path):
    def run(*line, cwd=tmp_path):
        done = subprocess.run(list(map(str, line)), cwd=cwd, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    source = tmp_path / "source"
    for name in ("tpugan", "experiments"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    if origin == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", source)
        requirement = next((tmp_path / "dist").glob("*.whl"))
    else:
        run("git", "init", "-q", cwd=source)
        run("git", "add", ".", cwd=source)
        run(
            "git",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.com",
            "commit",
            "-qm",
            "All",
            cwd=source,
        )
        requirement = f"git+{source.as_uri()}"
    # A bare environment that borrows this one's libraries, but not its link to the checkout.
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    python = tmp_path / "env" / "bin" / "python"
    packages = run(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))").strip()
    Path(packages, "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    run(
        python, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--ignore-installed", requirement
    )
    shutil.rmtree(source)
    assert run(python, "-c", "import tpugan.experiments as e; print(e.__file__)").startswith(packages)
    assert (
        json.loads(run(python.with_name("tpugan-train"), "--experiment=demo", "--steps=5", "--json"))["step"]
        == 5
    )
