"""Trains `table_ae` and `table_gan` on a CSV of points on a curved sheet, and compares the first with PCA.

python benchmarks/table_models.py [--runs=DIR]
"""

import argparse
from pathlib import Path

import numpy as np

import tpugan

UNITS, ORIGIN = np.array([100, 30, 100]), np.array([1000, -50, 0])


def sheet(count: int, seed: int) -> np.ndarray:
    """Three quarters of a cylinder's side."""
    angle, depth = np.random.default_rng(seed).uniform((0, -1), (1.5 * np.pi, 1), (count, 2)).T
    return np.stack([np.cos(angle), depth, np.sin(angle)], 1) * UNITS + ORIGIN


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="the folder of the model directories")
    folder = parser.parse_args().runs
    folder.mkdir(parents=True, exist_ok=True)
    training, test = sheet(4000, 0), sheet(2000, 1)
    np.savetxt(folder / "sheet.csv", training, delimiter=",", header="x,y,z", comments="")
    for name in ("table_ae", "table_gan"):
        tpugan.train(name, data=str(folder / "sheet.csv"), model_dir=folder / name, engine="distribute")

    mean = training.mean(0)
    axes = np.linalg.svd(training - mean, full_matrices=False)[2][:2]
    results = {
        "PCA": (test - mean) @ axes.T @ axes + mean,
        "table_ae": tpugan.load(folder / "table_ae").reconstruct(test),
    }
    for name, points in results.items():
        print(f"{name}: mean squared error {np.mean((points - test) ** 2):.3g}, with a code of 2")
    samples = tpugan.load(folder / "table_gan").generate(2000).to_numpy()
    off = np.abs(np.hypot(*((samples - ORIGIN) / UNITS)[:, ::2].T) - 1)
    print(f"table_gan: {np.mean(off < 0.05):.0%} of samples are within 5% of the cylinder's radius")
    print(f"Their deviations are {samples.std(0).round(1)}, and the data's {test.std(0).round(1)}")


if __name__ == "__main__":
    main()
