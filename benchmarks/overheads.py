"""What a run costs beside its steps: start-up, logs, validation, checkpoints, and memory over a long run.

Run it on an idle machine, with TensorFlow 2.15. It takes about five minutes.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from contenders import PEERS, TIMED_TRAINING, run, save_images

TINY = ("data.size=8x8", "batch_size=8", "model.generator.width=8", "model.discriminator.width=8")


def train(experiment: str, steps: int, *overrides: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"--experiment={experiment}", f"--steps={steps}", f"--model_dir={folder}"]
        return run(sys.executable, TIMED_TRAINING, 0, *flags, *(f"--set={change}" for change in overrides))


def help_seconds() -> float:
    start = time.time()
    subprocess.run(
        [Path(sys.executable).with_name("tpugan-train"), "--help"], capture_output=True, check=True
    )
    return time.time() - start


def print_start_up() -> None:
    print(f"--help: {statistics.median(help_seconds() for _ in range(5)):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        # Few, since the peer's pictures are a constant of its graph, which Estimator writes out as it starts.
        images = save_images(Path(folder, "images.npy"), "fashion_dcgan", "fashion_mnist", 128)
        starts = {
            "tpugan": lambda: train("fashion_dcgan", 1, "validation_examples=2"),
            "TF-GAN": lambda: run(sys.executable, PEERS / "tfgan_dcgan.py", images, "--steps=1"),
        }
        rounds = [{name: start() for name, start in starts.items()} for _ in range(5)]
    for name in starts:
        waits = sorted(each[name]["first_step"] - each[name]["started"] for each in rounds)
        spread = f"{waits[0]:.1f} to {waits[-1]:.1f}"
        print(f"From process start to the first step, {name}: {statistics.median(waits):.1f} s ({spread})")


def main() -> None:
    print_start_up()
    overhead = train("fashion_dcgan", 1000)["overhead"]
    print(
        f"Share of 1,000 steps of fashion_dcgan spent on logs, a validation and a checkpoint: {overhead:.1%}"
    )
    print("MB by step, of a small GAN:", train("demo", 10_000, *TINY)["by_step"])


if __name__ == "__main__":
    main()
