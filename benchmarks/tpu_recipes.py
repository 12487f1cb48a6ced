"""Checks each recipe on the TPU that its docstring names, and prints the table of docs/benchmarks.md.

python benchmarks/tpu_recipes.py [RECIPE ...] [--set=KEY=VALUE ...]

It needs `tpugan-check --install_compiler`, and exits 1 if a recipe has a problem.
"""

import argparse
import importlib
import re
import sys

from tpugan.experiments import list_experiments

import tpugan


def named_tpus() -> dict[str, str]:
    texts = {
        name: importlib.import_module(f"tpugan.experiments.{name}").__doc__ for name in list_experiments()
    }
    return {name: found[1] for name, text in texts.items() if (found := re.search(r"--tpu_type=(\S+)", text))}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*")
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    tpus, passed = named_tpus(), True
    print("| Recipe | TPU | Cores | Batch | GiB a core | GiB on offer | TFLOP a step | GB moved a step |")
    print("|---" * 8 + "|")
    for name in arguments.recipes or tpus:
        result = tpugan.check(name, tpu_type=tpus.get(name, "v5e-8"), overrides=arguments.set)
        figures = [
            (result.bytes_per_core, 2**30, 2),
            (result.bytes_available, 2**30, 2),
            (result.flops_per_step, 1e12, 2),
            (result.bytes_moved_per_step, 1e9, 1),
        ]
        cells = [f"`{name}`", result.tpu_type, result.cores, f"{result.batch_size:,}"]
        cells += ["" if value is None else f"{value / unit:,.{digits}f}" for value, unit, digits in figures]
        print("|", " | ".join(map(str, cells)), "|", flush=True)
        for problem in result.problems:
            print(f"{name}: {problem.message}", file=sys.stderr)
        passed &= result.passed
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
