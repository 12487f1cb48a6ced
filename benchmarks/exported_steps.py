"""Runs the steps that `export_steps.py` wrote, on JAX's first device. It needs neither TensorFlow nor tpugan.

It compares a step's gradients with the CPU's, and times it beside the same step by hand in JAX and in PyTorch.
"""

import argparse
import importlib.util
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch shares the GPU.
sys.path.insert(0, str(Path(__file__).with_name("peers")))

import jax
import jax.experimental
import jax.export
import jax_loop
import numpy as np

# Takes so many steps, and returns when the device has finished them.
Steps = Callable[[int], object]
int64_allowed = jax.enable_x64 if hasattr(jax, "enable_x64") else jax.experimental.enable_x64


def repeated(step: Callable[[Any], tuple[Any, Any]], state: Any) -> Steps:
    def run(count: int) -> Any:
        nonlocal state
        for _ in range(count):
            state, _ = step(state)
        return jax.block_until_ready(state)

    return run


def exported(path: Path, device: Any, deterministic: bool = False) -> Steps:
    options = {"xla_gpu_deterministic_ops": True} if deterministic else {}
    function = jax.jit(
        jax.export.deserialize(bytearray(path.read_bytes())).call, donate_argnums=0, compiler_options=options
    )
    whole = jax.NamedSharding(jax.sharding.Mesh([device], "replicas"), jax.sharding.PartitionSpec())
    with int64_allowed(True):
        stored = [dict(np.load(path.with_suffix(f".{part}.npz"))) for part in ("variables", "batches")]
        variables, *inputs = jax.device_put([*stored, np.int32(0), np.int32(1)], whole)

    def step(variables: Any) -> tuple[Any, Any]:
        with int64_allowed(True):
            return function(variables, *inputs)

    return repeated(step, variables)


def by_hand(name: str, pixels: np.ndarray) -> Steps:
    (state, step), on_device = jax_loop.jitted(name), jax.device_put(pixels)
    return repeated(lambda state: step(state, on_device), state)


def pytorch(name: str, pixels: np.ndarray, device: str) -> Steps:
    import torch
    import torch_loop

    torch.set_default_device(device)
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True  # As JAX does by default.
    step, on_device = getattr(torch_loop, name)(), torch.from_numpy(pixels).to(device).permute(0, 3, 1, 2)
    return lambda count: [step(on_device) for _ in range(count)][-1].item()


def gradients(variables: dict[str, Any]) -> np.ndarray:
    """After one step, Adam's means are a multiple of them."""
    return np.concatenate([np.ravel(x) for name, x in sorted(variables.items()) if name.endswith("/m")])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--steps", type=int, default=50, help="In each turn.")
    options, device = parser.parse_args(), jax.devices()[0]
    for path in sorted(options.folder.glob("*.step")):
        with np.load(path.with_suffix(".batches.npz")) as batches:
            pixels = batches["image"][0, :: 2 if path.stem == "fashion_dcgan" else 1]  # It has two sub-steps.
        contenders = {"tpugan": exported(path, device, device.platform == "gpu")}
        found, expected = (
            gradients(run(1)) for run in (contenders["tpugan"], exported(path, jax.devices("cpu")[0]))
        )
        difference = np.linalg.norm(found - expected) / np.linalg.norm(expected)
        print(
            f"{path.stem} at batch {len(pixels)} on {device.device_kind}: {difference:.2g} from the CPU's gradients"
        )
        if device.platform == "gpu":
            contenders["tpugan --nodeterministic"] = exported(path, device)
        contenders["JAX by hand"] = by_hand(path.stem, pixels)
        if device.platform != "tpu" and importlib.util.find_spec("torch"):
            contenders["PyTorch"] = pytorch(path.stem, pixels, "cuda" if device.platform == "gpu" else "cpu")
        seconds: dict[str, list[float]] = {name: [] for name in contenders}
        for _ in range(options.rounds + 1):  # The first round compiles.
            for name, run in contenders.items():
                start = time.perf_counter()
                run(options.steps)
                seconds[name].append((time.perf_counter() - start) / options.steps)
        for name, own in seconds.items():
            ratio = statistics.median(np.divide(own, seconds["tpugan"])[1:])
            print(
                f"  {name:<26}{1000 * statistics.median(own[1:]):>10.2f} ms a step{ratio:>8.2f} of tpugan's time"
            )


if __name__ == "__main__":
    main()
