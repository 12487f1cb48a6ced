"""How preparation time, memory and the start of the stream grow with the number of pictures. Linux only.

python benchmarks/data_scaling.py [--counts 20000 200000] [--side=64] [--experiment=demo] [--parquet]

Each phase runs in a process of its own. Its heap is the peak of its anonymous resident memory.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from input_pipeline import BATCH, write_photos

from tpugan.data import Data, prepare, train_stream

STREAMED_STEPS = 2000


def as_parquet(folder: Path) -> Path:
    """One file with one group of rows, which is the hardest to read in little memory."""
    pictures = [{"bytes": path.read_bytes(), "path": path.name} for path in sorted(folder.iterdir())]
    table = pa.table({"image": pictures, "label": [number % 10 for number in range(len(pictures))]})
    # Most of the files are the same, and neither a dictionary nor compression may profit from that.
    path = folder.with_suffix(".parquet")
    pq.write_table(table, path, len(pictures), use_dictionary=False, compression="none")
    return path


def phase(name: str, data: Data) -> dict[str, float]:
    start, processor = time.perf_counter(), time.process_time()
    prepared = prepare(data)
    if name == "prepare":
        return {
            "prepare (s)": time.perf_counter() - start,
            "prepare (CPU s)": time.process_time() - processor,
        }
    figures = {"ready again (s)": time.perf_counter() - start}
    for step in (0, 0, 1_000_000):  # The first only warms TensorFlow up.
        start = time.perf_counter()
        next(iter(train_stream(prepared, seed=0, batch_size=BATCH, first_step=step)))
        figures[f"first batch at step {step:,} (s)"] = time.perf_counter() - start
    for _ in train_stream(prepared, seed=0, batch_size=BATCH).take(STREAMED_STEPS):
        pass
    return figures


def run(command: list[str]) -> tuple[str, float]:
    """A command's output, and its peak heap in MB."""
    peak = 0
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(command, stdout=output)
        while process.poll() is None:
            if heap := re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                peak = max(peak, int(heap[1]))
            time.sleep(0.02)
        if process.returncode:
            sys.exit(f"{' '.join(command)} failed.")
        output.seek(0)
        return output.read(), peak * 1024 / 1e6


def measure(count: int, options: argparse.Namespace) -> dict[str, float]:
    figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TPUGAN_HOME"] = f"{scratch}/home"
        folder = Path(scratch, "photos")
        write_photos(folder, count, tuple(options.photo))
        folder = as_parquet(folder) if options.parquet else folder
        for name in ("prepare", "stream"):
            output, heap = run(
                [sys.executable, __file__, f"--side={options.side}", "--phase", name, str(folder)]
            )
            figures.update({**json.loads(output), f"heap to {name} (MB)": heap})
        if options.experiment:
            train = [
                str(Path(sys.executable).with_name("tpugan-train")),
                f"--experiment={options.experiment}",
            ]
            train += [f"--data={folder}", f"--model_dir={scratch}/run", f"--steps={options.steps}"]
            figures["heap to train (MB)"] = run([*train, f"--set=data.size=[{options.side},{options.side}]"])[
                1
            ]
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=int, nargs=2, default=[20_000, 200_000])
    parser.add_argument("--photo", type=int, nargs=2, default=[218, 178], help="The JPEGs' height and width.")
    parser.add_argument("--side", type=int, default=64, help="The side of a prepared picture.")
    parser.add_argument("--experiment", help="Also measure the heap of tpugan-train on this experiment.")
    parser.add_argument("--parquet", action="store_true", help="Put the pictures in a Parquet file.")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--phase", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.phase:
        name, folder = options.phase
        print(json.dumps(phase(name, Data(folder, (options.side, options.side), 3))))
        return
    few, many = (measure(count, options) for count in options.counts)
    print(f"{'pictures':36}{options.counts[0]:10,}{options.counts[1]:10,}")
    for name in few:
        growth = (
            f"{many[name] - few[name]:+.0f} MB" if "MB" in name else f"{many[name] / few[name]:.1f} times"
        )
        print(f"{name:36}{few[name]:10.2f}{many[name]:10.2f}   {growth}")


if __name__ == "__main__":
    main()
