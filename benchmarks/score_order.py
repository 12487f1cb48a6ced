"""Whether the scores put spoilt photographs in the order that an eye does: the default extractor, and random_conv.

Each set is scored against the folder's validation split at 64x64. Look at OUT/sets.png, which has a row for each.
DINOv2 takes about 3 pictures a second on a CPU core.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

import tpugan
from tpugan import console
from tpugan.data import pictures, prepare

METRICS = ("frechet_distance", "kid", "precision", "recall", "coverage", "diversity")
SHOWN = 12


def blurred(images: np.ndarray, radius: float) -> np.ndarray:
    return np.array([Image.fromarray(image).filter(ImageFilter.GaussianBlur(radius)) for image in images])


def noisy(images: np.ndarray, deviation: float) -> np.ndarray:
    noise = np.random.RandomState(0).normal(0, deviation, images.shape)
    return np.rint(images + noise).clip(0, 255).astype(np.uint8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="A folder of colour photographs.")
    parser.add_argument("--count", type=int, default=1000, help="Pictures in each set.")
    parser.add_argument(
        "--out", type=Path, default=Path("runs/score_order"), help="OUT/run is trained if it is missing."
    )
    options = parser.parse_args()

    data, run = tpugan.Data(options.data, size=(64, 64), channels=3), options.out / "run"
    real = next(prepare(data).read("train", options.count))["image"]
    tpugan.train("folder_gan", data=options.data, model_dir=run, steps=300)
    sets = {
        "real": real,
        "noise of deviation 10": noisy(real, 10),
        "noise of deviation 40": noisy(real, 40),
        "blur of radius 1": blurred(real, 1),
        "blur of radius 3": blurred(real, 3),
        "collapsed to 4 pictures": noisy(real[np.arange(len(real)) % 4], 2),
        "trained for 300 steps": np.rint(255 * tpugan.load(run).generate(len(real))).astype(np.uint8),
    }
    shown = np.concatenate([images[:SHOWN] for images in sets.values()])
    Image.fromarray(pictures.sheet(shown, SHOWN)).save(options.out / "sets.png")

    for features in ("random_conv", None):
        rows = [["", *METRICS]]
        for name, images in sets.items():
            generated = tpugan.Data.from_arrays(images, validation=0.0)
            scores = tpugan.evaluate(
                real=data, split="validation", generated=generated, features=features, metrics=METRICS
            )
            rows.append([name, *(f"{scores.metrics[metric]:.4g}" for metric in METRICS)])
            console.say(f"{name}: {console.metrics_text(scores.metrics)}")
        title = "{extractor}: {generated_count:,} pictures a set, against {real_count:,}".format(
            **scores.record
        )
        print(title, *console.table(rows), sep="\n", flush=True)


if __name__ == "__main__":
    main()
