"""Writes the train steps of `fashion_dcgan` and `celeba_ae` to a folder, for `exported_steps.py` to time elsewhere."""

import argparse
from pathlib import Path

import numpy as np

from tpugan.checking.tracing import CoreStep
from tpugan.data import POSITION, describe
from tpugan.engines import jax_programs
from tpugan.engines.lowering import Program
from tpugan.experiment import load_recipe
from tpugan.state import State, Weights


def lowered_recipe(name: str, batch_size: int | None = None) -> tuple[Program, Weights, Weights]:
    """A recipe's step, its first weights, and a stack of one batch of random pictures."""
    experiment = load_recipe(name).experiment
    state = State.initial(experiment.setup(describe(experiment.data)))
    program = CoreStep(state, "train", batch_size or experiment.batch_size, 1).lower()
    chance = np.random.default_rng(0)
    batches = {
        field: chance.integers(
            256 if field == "image" else 1, size=(1, *x.shape), dtype=x.dtype.as_numpy_dtype
        )
        for field, x in program.features.items()
    }
    batches[POSITION] += np.arange(batches[POSITION].size)
    return program, state.read(), batches


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--batch_size", type=int, help="By default, each recipe's own.")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in ("fashion_dcgan", "celeba_ae"):
        program, variables, batches = lowered_recipe(name, options.batch_size)
        exported = jax_programs.export_train_steps(program, 1, ["cpu", "cuda", "tpu"])
        (options.folder / f"{name}.step").write_bytes(exported.serialize())
        np.savez_compressed(options.folder / f"{name}.variables.npz", **variables)
        np.savez_compressed(options.folder / f"{name}.batches.npz", **batches)


if __name__ == "__main__":
    main()
