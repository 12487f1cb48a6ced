"""Every built-in model keeps the promise, and on every engine gives the run that `tests/golden/` recorded."""

import pytest
from conformance.runs import CASES, Case
from golden import sketches

from tpugan import Model
from tpugan.config import Config
from tpugan.engines.placement import Placement
from tpugan.testing import ONE_REPLICA, placements

QUICK = ("autoencoder",)
# Every case meets Keras 3 in the test on JAX, whose first run is on `tf.distribute`.
ALSO_ON_CURRENT_TENSORFLOW = ("autoencoder",)
# One device runs the program of four without its sums, which no model changes.
ALSO_ON_ONE_JAX_DEVICE = ("autoencoder", "kfac")


def marks_of(name):
    marks = [] if name in QUICK else [pytest.mark.slow]
    return marks + [pytest.mark.both_versions] * (name in ALSO_ON_CURRENT_TENSORFLOW)


def assert_golden(name, runs):
    golden = sketches.read(name)
    assert [sketches.differences(golden, run) for run in runs] == [{}] * len(runs)


@pytest.mark.parametrize("name", [pytest.param(name, marks=marks_of(name)) for name in CASES])
def test_model_keeps_the_promise_and_trains_as_it_did(name, tmp_path):
    case = Case.named(name, tmp_path)
    # The golden run stands for one replica of `tf.distribute`, which also runs in the test on JAX.
    assert_golden(name, case.runs(placements([case.replicas])))


@pytest.mark.jax
@pytest.mark.parametrize("name", CASES)
def test_model_keeps_the_promise_and_trains_as_it_did_on_jax(name, tmp_path):
    counts = (1, 4) if name in ALSO_ON_ONE_JAX_DEVICE else (4,)
    devices = [Placement(engine="jax", replicas=count, tpu="") for count in counts]
    assert_golden(name, Case.named(name, tmp_path).runs([ONE_REPLICA, *devices]))


def test_no_built_in_model_is_left_out(tmp_path_factory):
    models = {part for part in Config.built_in.values() if issubclass(part, Model)} - {Model}
    assert models <= {type(Case.named(name, tmp_path_factory.mktemp("case")).model) for name in CASES}
