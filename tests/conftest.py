import fcntl
import gc
import importlib.util
import os
import random
import shutil
import zlib

import numpy as np
import pytest

import tpugan

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# No test may reach a real TPU or a cloud metadata server.
os.environ["TPU_SKIP_MDS_QUERY"] = "1"
for variable in ("TPU_NAME", "TF_CONFIG"):
    os.environ.pop(variable, None)

HAS_ESTIMATOR = importlib.util.find_spec("tensorflow_estimator") is not None
HAS_JAX = importlib.util.find_spec("jax") is not None
HUB_CONSTANTS = "huggingface_hub.constants"


def seed_from(name):
    """Keras 2 and 3 both take the seed of an unseeded initializer from `random`."""
    import tensorflow as tf

    seed = zlib.crc32(name.encode())
    random.seed(seed)
    np.random.seed(seed)
    tf.random.set_seed(seed)


# Each fixture and each test starts from its own name, so neither the order nor the worker changes what it draws.
@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup(fixturedef):
    seed_from(fixturedef.argname)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item):
    seed_from(item.name)


def pytest_collection_finish(session):
    gc.freeze()  # Or each full collection spends a fifth of a second on TensorFlow's modules.


def pytest_runtest_setup(item):
    if item.get_closest_marker("estimator") and not HAS_ESTIMATOR:
        pytest.skip("TPUEstimator needs TensorFlow 2.15, on Python 3.10 or 3.11")
    if item.get_closest_marker("jax") and not HAS_JAX:
        pytest.skip("The JAX engine needs the jax extra")


def pytest_sessionstart(session):
    from tpugan.engines.selection import make_cpu_devices

    make_cpu_devices(8)
    if HAS_JAX:
        import jax

        jax.config.update("jax_num_cpu_devices", 8)


@pytest.fixture(scope="session")
def give_up():
    """Skips a test that lacks a program or a data set. CI installs them all, so there it fails the test."""
    return pytest.fail if os.environ.get("CI") == "true" else pytest.skip


@pytest.fixture(scope="session")
def common_folder(tmp_path_factory):
    """The one folder that all of a session's workers see."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session")
def shared(common_folder, tmp_path_factory):
    """`shared(name, make)` gives a copy of the folder that `make(folder)` fills, which is done once a session."""

    def copy(name, make):
        original = common_folder / "shared" / name
        original.parent.mkdir(exist_ok=True)
        with open(f"{original}.lock", "a+") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not os.path.getsize(lock.name):
                shutil.rmtree(original, ignore_errors=True)  # What a failed attempt left.
                original.mkdir()
                make(original)
                lock.write("made")
            return shutil.copytree(original, tmp_path_factory.mktemp("copy") / name)

    return copy


@pytest.fixture
def dense_run(shared):
    """A copy of the run of `tiny.DENSE`, with checkpoints at steps 2 and 4."""
    import tiny

    return shared("dense", lambda folder: tpugan.train(tiny.DENSE, model_dir=folder, engine="distribute"))


@pytest.fixture(scope="session", autouse=True)
def tpugan_home(common_folder):
    """Keeps prepared caches out of the user's own TPUGAN_HOME. Shared runs find their data and trust in it."""
    home = common_folder / "home"
    home.mkdir(exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TPUGAN_HOME", str(home))
        yield home


@pytest.fixture(scope="session", autouse=True)
def no_model_hub(tmp_path_factory):
    """Takes the model hub offline and empties its cache, for subprocesses too. Yields what it replaced."""
    closed = {"HF_HUB_OFFLINE": True, "HF_HUB_CACHE": str(tmp_path_factory.mktemp("hub"))}
    environment = {name: os.environ.get(name) for name in closed}
    # The hub's client reads the environment once, when it is imported.
    constants = {name: getattr(importlib.import_module(HUB_CONSTANTS), name) for name in closed}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in closed.items():
            patch.setenv(name, str(value))
            patch.setattr(f"{HUB_CONSTANTS}.{name}", value)
        yield environment, constants


@pytest.fixture(scope="session", autouse=True)
def few_samples():
    """In this process, draws a sample for each held-out example, not 1,000. Yields the number that it replaced."""
    from tpugan.evaluation import image_sets

    with pytest.MonkeyPatch.context() as patch:
        enough = image_sets.ENOUGH_PICTURES
        patch.setattr(image_sets, "ENOUGH_PICTURES", 0)
        yield enough


@pytest.fixture
def model_hub(no_model_hub, monkeypatch):
    """Gives one test the model hub, and the user's own cache of it."""
    environment, constants = no_model_hub
    for name, value in environment.items():
        if value is None:
            monkeypatch.delenv(name)
        else:
            monkeypatch.setenv(name, value)
    for name, value in constants.items():
        monkeypatch.setattr(f"{HUB_CONSTANTS}.{name}", value)


@pytest.fixture
def hub(tmp_path_factory, monkeypatch):
    """A model hub on loopback, with no repository yet."""
    from hub import serving

    with serving(monkeypatch, tmp_path_factory.mktemp("hub")) as served:
        yield served
