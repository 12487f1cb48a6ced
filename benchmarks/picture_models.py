"""Trains the autoencoder and translation recipes, and compares each with what needs no training.

python benchmarks/picture_models.py [NAME...] [--runs=DIR] [--pictures=docs/pictures]

Every figure is on the test split. A run that has finished is not trained again.
"""

import argparse
import os
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageFilter

import tpugan
from tpugan import files
from tpugan.data import pictures
from tpugan.run.trained import TrainedRun

Arrays = dict[str, np.ndarray]
# Takes the trained model, the test examples and some training examples. Gives figures, and rows of pictures.
Report = Callable[[Any, Arrays, Arrays], tuple[dict[str, float], Sequence[np.ndarray]]]

EXAMPLES = 10_000
SHEET_WIDTH = 768


def psnr(real: np.ndarray, made: np.ndarray) -> float:
    return float(np.mean(-10 * np.log10(np.mean(np.square(real - made), (1, 2, 3)))))


def detail(images: np.ndarray) -> float:
    """The mean squared step between neighbouring pixels, which blur lowers."""
    return sum(float(np.mean(np.square(np.diff(images, axis=axis)))) for axis in (1, 2))


def blurred(images: np.ndarray, radius: float) -> np.ndarray:
    greys = (Image.fromarray(image[..., 0]) for image in to_pixels(images))
    return np.stack([grey.filter(ImageFilter.GaussianBlur(radius)) for grey in greys])[..., None] / 255


def to_pixels(images: np.ndarray) -> np.ndarray:
    return np.rint(images.clip(0, 1) * 255).astype(np.uint8)


def denoiser(model: Any, test: Arrays, train: Arrays) -> tuple[dict[str, float], Sequence[np.ndarray]]:
    clean = test["image"]
    # As a user's noisy files would arrive: in 8 bits, through `reconstruct`.
    noisy = to_pixels(model.predict(image=clean)["noisy"]) / 255
    cleaned = model.reconstruct(noisy)
    best_blur = max(psnr(clean, blurred(noisy, radius)) for radius in np.arange(0.4, 2, 0.1).tolist())
    figures = {"psnr": psnr(clean, cleaned), "noisy input": psnr(clean, noisy), "best blur": best_blur}
    return figures, [noisy, cleaned, clean]


def vae(model: Any, test: Arrays, train: Arrays) -> tuple[dict[str, float], Sequence[np.ndarray]]:
    real, made = test["image"], model.reconstruct(test["image"])
    figures = {"psnr": psnr(real, made), "mean picture": psnr(real, train["image"].mean(0))}
    return figures, [real, made, *np.split(model.generate(64), 2)]


def vqvae(model: Any, test: Arrays, train: Arrays) -> tuple[dict[str, float], Sequence[np.ndarray]]:
    real, predictions = test["image"], model.predict(image=test["image"])
    made = predictions["reconstruction"]
    figures = {
        "psnr": psnr(real, made),
        "mean picture": psnr(real, train["image"].mean(0)),
        "codes in use": len(np.unique(predictions["indices"])),
        "share of detail kept": detail(made) / detail(real),
    }
    return figures, [real, made]


def translator(model: Any, test: Arrays, train: Arrays) -> tuple[dict[str, float], Sequence[np.ndarray]]:
    image, target, made = test["image"], test["target"], model.translate(test["image"])
    figures = {
        "psnr": psnr(target, made),
        "against another example's target": psnr(np.roll(target, 1, 0), made),
        "copy of the input": psnr(target, image),
        "mean target": psnr(target, train["target"].mean(0)),
    }
    return figures, [image, made, target]


def both_ways(model: Any, test: Arrays, train: Arrays) -> tuple[dict[str, float], Sequence[np.ndarray]]:
    figures, rows = translator(model, test, train)
    back = model.model.to_unit_range(model.predict(image=test["target"])["inverse_data"])
    figures["psnr of the way back"] = psnr(test["image"], back)
    figures["against another example's image"] = psnr(np.roll(test["image"], 1, 0), back)
    figures["mean image"] = psnr(test["image"], train["image"].mean(0))
    return figures, [*rows, back]


RUNS: dict[str, Report] = {
    "denoising_ae": denoiser,
    "fashion_vae": vae,
    "vqvae": vqvae,
    "pix2pix": translator,
    "cyclegan": both_ways,
}


def write_sheet(path: str, rows: Sequence[np.ndarray]) -> None:
    zoom = max(1, 64 // rows[0].shape[2])
    columns = SHEET_WIDTH // (zoom * rows[0].shape[2])
    sheet = pictures.sheet(to_pixels(np.concatenate([row[:columns] for row in rows])), columns)
    files.write_bytes(files.absolute(path), pictures.encode_png(sheet.repeat(zoom, 0).repeat(zoom, 1)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(RUNS)}; by default all")
    parser.add_argument("--runs", default="runs", help="the folder of the model directories")
    parser.add_argument("--pictures", help="a folder to write a sheet of each to")
    options = parser.parse_args()
    for name in set(options.names) - set(RUNS):
        parser.error(f"there is no run {name}")
    for name in options.names or RUNS:
        folder = os.path.join(options.runs, name)
        began = time.process_time()
        tpugan.train(name, model_dir=folder, engine="distribute")
        seconds = time.process_time() - began
        prepared = TrainedRun(folder).data()
        test, train = (
            {field: values / 255 for field, values in next(prepared.read(split, EXAMPLES)).items()}
            for split in ("test", "train")
        )
        figures, rows = RUNS[name](tpugan.load(folder), test, train)
        figures["CPU seconds of training"] = seconds
        print(f"{name}: " + ", ".join(f"{figure} {value:.4g}" for figure, value in figures.items()))
        if options.pictures:
            write_sheet(os.path.join(options.pictures, f"{name}.png"), rows)


if __name__ == "__main__":
    main()
