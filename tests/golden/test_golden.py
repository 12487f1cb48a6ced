"""The golden runs can tell a wrong update. `tests/conformance/` compares the engines' runs with them."""

import numpy as np
import pytest
from conformance.runs import CASES
from golden import sketches

from tpugan.testing import Outcome, Outputs


def test_each_golden_run_has_a_case():
    assert {path.stem for path in sketches.path_of("").parent.glob("*.npz")} == CASES.keys()


@pytest.mark.parametrize("name", CASES)
def test_every_trained_kernel_moves_well_clear_of_rounding(name):
    """Or its momentum does: StyleGAN2's mapping learns too slowly for its kernels to show it."""
    golden = sketches.read(name)
    updates = {key: row[0] for key, row in golden.items() if key.startswith("update ") and row[0]}
    clear = [key for key, length in updates.items() if sketches.limit(golden, key) < 0.02 * length]
    kernels = [key.removeprefix("update ") for key in updates if key.endswith("kernel")]
    assert kernels
    assert [kernel for kernel in kernels if not any(kernel in key for key in clear)] == []


@pytest.mark.parametrize(
    "spoil", [lambda x: 1.01 * x, np.negative, np.transpose, np.zeros_like, lambda x: np.nan * x]
)
def test_a_wrong_update_shows_although_it_is_far_smaller_than_the_weights(spoil):
    kernel, update = np.random.default_rng(0).normal(size=(2, 20, 20))

    def run(change):
        return Outcome({"kernel": kernel}, {}, {"kernel": kernel + 1e-4 * change}, Outputs({}, {}))

    golden = sketches.of_run(run(update))
    assert sketches.differences(golden, run(update * (1 + 1e-4))) == {}
    assert list(sketches.differences(golden, run(spoil(update)))) == ["update kernel"]
