"""The time of a step of `fashion_dcgan` and `celeba_ae`, beside peers with the same networks, batch and updates.

Run it on an idle machine, with TensorFlow 2.15. The contenders take turns of about half a second, each in a
process of its own. tpugan reads its input as in any run; the peers hold theirs in memory.
All stay in memory together, which takes 12 GB.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from contenders import PEERS, TIMED_TRAINING, Contender, in_turns, save_images

WARM_UP_TURNS = 3
_LIMIT = "The limit"


class Workload(NamedTuple):
    source: str
    batch_size: int
    steps_a_turn: int
    # Twice the multiplications in the convolutions and dense layers that the updates need.
    flops: float


WORKLOADS = {
    "fashion_dcgan": Workload("fashion_mnist", 64, 6, 10.3e9),
    "celeba_ae": Workload("toy_faces:400", 16, 1, 144e9),
}


def contenders(name: str, folder: Path, options: argparse.Namespace) -> dict[str, dict[str, Contender]]:
    """By the version of TensorFlow, with tpugan first."""
    work, turns = WORKLOADS[name], WARM_UP_TURNS + options.rounds
    images = save_images(folder / "images.npy", name, work.source, 16 * work.batch_size)
    common = [f"--batch_size={work.batch_size}", f"--steps={turns * work.steps_a_turn}"]

    def tpugan(python: str, *more: str) -> Contender:
        flags = [*more, f"--experiment={name}", f"--data={work.source}", "--set=validation_examples=16"]
        flags.append(f"--model_dir={tempfile.mkdtemp(dir=folder)}")
        return Contender(python, TIMED_TRAINING, work.steps_a_turn, *flags, *common)

    def peer(script: str, python: str = sys.executable, onednn: bool | None = None) -> Contender:
        flags = [f"--model={name}", f"--turn={work.steps_a_turn}"]
        return Contender(python, PEERS / script, images, *flags, *common, onednn=onednn)

    home = {"tpugan": tpugan(sys.executable)}
    if name == "fashion_dcgan":
        home["TF-GAN as shipped"] = peer("tfgan_dcgan.py")
        home["TF-GAN without oneDNN"] = peer("tfgan_dcgan.py", onednn=False)
        home["TF-GAN with oneDNN"] = peer("tfgan_dcgan.py", onednn=True)
    else:
        home["Keras without oneDNN"] = peer("keras_loop.py", onednn=False)
    home["Keras with oneDNN"] = peer("keras_loop.py", onednn=True)
    if options.torch_python:
        home["PyTorch"] = peer("torch_loop.py", options.torch_python)
    home[_LIMIT] = Contender(sys.executable, PEERS / "matrix_product.py", turns, work.flops, onednn=True)
    groups = {"TensorFlow 2.15": home}
    if options.current_python:
        groups["current TensorFlow"] = {
            "tpugan": tpugan(options.current_python),
            "Keras 3 without oneDNN": peer("keras_loop.py", options.current_python, onednn=False),
            "Keras 3 with oneDNN": peer("keras_loop.py", options.current_python, onednn=True),
        }
    if options.jax_python:
        groups["JAX"] = {
            "tpugan": tpugan(options.jax_python, "--engine=jax"),
            "JAX by hand": peer("jax_loop.py", options.jax_python),
            "tpugan on distribute": tpugan(options.jax_python, "--engine=distribute"),
        }
    return groups


def print_table(results: dict[str, dict[str, Any]]) -> None:
    print(f"  {'':<24}{'ms a step':>10}{'quartiles':>16}{'to tpugan':>11}{'quartiles':>14}{'peak MB':>9}")
    own = results["tpugan"]["by_turn"][WARM_UP_TURNS:]
    for name, result in results.items():
        turns = result["by_turn"][WARM_UP_TURNS:]
        times = statistics.quantiles([1000 * seconds for seconds in turns])
        ratios = statistics.quantiles([theirs / ours for theirs, ours in zip(turns, own, strict=True)])
        print(
            f"  {name:<24}{times[1]:>10.1f}{f'{times[0]:.0f} to {times[2]:.0f}':>16}"
            f"{ratios[1]:>11.2f}{f'{ratios[0]:.2f} to {ratios[2]:.2f}':>14}"
            + (f"{result['megabytes']:>9.0f}" if name != _LIMIT else ""),
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--only", choices=WORKLOADS)
    parser.add_argument("--torch_python", help="A Python that has PyTorch.")
    parser.add_argument("--current_python", help="A Python 3.12 or later that has tpugan.")
    parser.add_argument("--jax_python", help="A Python that has tpugan and JAX.")
    options = parser.parse_args()
    if options.rounds < 2:
        parser.error("--rounds must be 2 or more.")
    for name in [options.only] if options.only else WORKLOADS:
        with tempfile.TemporaryDirectory() as folder:
            groups = contenders(name, Path(folder), options)
            in_turns([contender for group in groups.values() for contender in group.values()])
        for version, group in groups.items():
            print(f"{name} at batch {WORKLOADS[name].batch_size}, {version}")
            print_table({who: contender.result for who, contender in group.items()})


if __name__ == "__main__":
    main()
