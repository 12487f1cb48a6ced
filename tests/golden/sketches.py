"""A golden run: each variable's first value and its update, and the model's outputs, in a few numbers each.

An array's sketch is its length as a vector, and its products with fixed vectors of normal numbers. An error of any
pattern moves those products by about its own length. So a file stays small, and a wrong sign or order still shows.
"""

from pathlib import Path

import numpy as np

PRODUCTS = 6
# As fractions of an array's length. An update is held to its own length, which is far below that of the weights.
TOLERANCES = {"start": 1e-5, "update": 1e-3, "prediction": 5e-4, "mean": 5e-4}
# What float32 loses as it adds a few updates to a weight, as a fraction of the weight.
ROUNDING = 3e-7
# The rounding in a sum whose true value is zero.
FLOOR = 1e-6


def path_of(name):
    return Path(__file__).with_name(f"{name}.npz")


def sketch(array):
    values = np.ravel(array).astype(np.float64)
    # Unlike a Generator's, these numbers are the same in every NumPy.
    vectors = np.random.RandomState(0).normal(size=(PRODUCTS, values.size))
    return np.array([np.linalg.norm(values), *(vectors @ values)])


def of_run(run):
    updates = {name: run.end[name].astype(np.float64) - first for name, first in run.start.items()}
    kinds = zip(TOLERANCES, (run.start, updates, run.outputs.predictions, run.outputs.means), strict=True)
    return {f"{kind} {name}": sketch(array) for kind, arrays in kinds for name, array in arrays.items()}


def write(name, run):
    sketches = of_run(run)
    np.savez_compressed(path_of(name), names=np.bytes_(list(sketches)), rows=np.float32([*sketches.values()]))


def read(name):
    with np.load(path_of(name)) as stored:
        return dict(zip(stored["names"].astype(str).tolist(), stored["rows"], strict=True))


def limit(golden, key):
    kind, name = key.split(" ", 1)
    rounding = ROUNDING * golden[f"start {name}"][0] if kind == "update" else 0
    return TOLERANCES[kind] * golden[key][0] + rounding + FLOOR


def differences(golden, run):
    """Each array that is not as it was, and how many times its limit it is off."""
    found = of_run(run)
    assert found.keys() == golden.keys()
    ratios = {key: np.abs(found[key] - golden[key]).max() / limit(golden, key) for key in golden}
    return {key: ratio for key, ratio in ratios.items() if not ratio <= 1}
