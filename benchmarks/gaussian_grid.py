"""Trains a small GAN with the relativistic loss, R1 and R2 on a 5x5 grid of Gaussians, and counts its modes.

python benchmarks/gaussian_grid.py [--runs=DIR] [--seed=N] [--picture=docs/pictures/gaussian_grid.png]

A sample is on a mode if it lies within 3 deviations of its centre. A mode is covered if it holds a quarter of
its fair share of the samples, so a blur over the whole square covers none.
"""

import argparse
import itertools
import os

import numpy as np
import tensorflow as tf

import tpugan
from tpugan import files
from tpugan.data import pictures
from tpugan.losses import Relativistic
from tpugan.optimizers import Adam, CosineDecay
from tpugan.penalties import R1, R2

CENTRES = np.array(list(itertools.product(range(-4, 5, 2), repeat=2)), np.float32)
DEVIATION = 0.05
SAMPLES = 10_000
STEPS = 12_000
GAMMA = CosineDecay(0.1, STEPS, end=0.02)
PANEL = 240


def perceptron(outputs: int) -> tf.keras.Sequential:
    hidden = [tf.keras.layers.Dense(64, "relu", kernel_initializer="he_normal") for _ in range(3)]
    return tf.keras.Sequential([*hidden, tf.keras.layers.Dense(outputs)])


class PointGAN(tpugan.GAN):
    latent_size = 8
    loss = Relativistic()
    penalties = (R1(GAMMA), R2(GAMMA))
    generator_optimizer = Adam(CosineDecay(3e-3, STEPS), beta1=0.0, beta2=0.99)
    discriminator_optimizer = Adam(CosineDecay(6e-3, STEPS), beta1=0.0, beta2=0.99)
    joint = True

    def generator(self, data: tpugan.DataSpec) -> tf.keras.Sequential:
        return perceptron(2)

    def discriminator(self, data: tpugan.DataSpec) -> tf.keras.Sequential:
        return perceptron(1)


def real_points(count: int) -> np.ndarray:
    noise = np.random.default_rng(0).normal(0, DEVIATION, (count, 2))
    return (CENTRES[np.arange(count) % len(CENTRES)] + noise).astype(np.float32)


def coverage(points: np.ndarray) -> str:
    on_mode = np.linalg.norm(points[:, None] - CENTRES, axis=2) < 3 * DEVIATION
    shares = on_mode.mean(0)
    covered = np.count_nonzero(shares >= 1 / 4 / len(CENTRES))
    return (
        f"{covered} of {len(CENTRES)} modes, {shares.sum():.0%} of samples on a mode, "
        f"{shares.min():.1%} to {shares.max():.1%} on each"
    )


def scatter(points: np.ndarray) -> np.ndarray:
    counts, _, _ = np.histogram2d(*points.T, PANEL, [(-5, 5)] * 2)
    return np.pad(255 * 0.6**counts, 1, constant_values=160).astype(np.uint8)[..., None]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", default="runs", help="the folder of the model directory")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--picture", help="a PNG file for the data and the samples, side by side")
    options = parser.parse_args()
    folder = os.path.join(options.runs, f"gaussian_grid_{options.seed}")
    data = tpugan.Data.from_arrays(real_points(50_000))
    rarely = {"validate_every": STEPS, "checkpoint_every": STEPS, "log_every": 500}
    experiment = tpugan.Experiment(PointGAN(), data, batch_size=256, steps=STEPS, **rarely)
    tpugan.train(experiment, model_dir=folder, seed=options.seed, engine="distribute")
    samples = {"data": real_points(SAMPLES), "samples": tpugan.load(folder).generate(SAMPLES)}
    for name, points in samples.items():
        print(f"{name}: {coverage(points)}")
    if options.picture:
        sheet = pictures.sheet(np.stack([scatter(points) for points in samples.values()]), len(samples))
        files.write_bytes(files.absolute(options.picture), pictures.encode_png(sheet))


if __name__ == "__main__":
    main()
