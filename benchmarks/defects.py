"""Trains `anomaly_ae` on four fifths of the good magnetic tiles, and scores the rest beside those with defects.

Each tile was photographed at about six exposures, under nearby numbers. So the good pictures are sorted by number and
cut into runs of 24, and every fifth run is held out. A random split would leave most test pictures a twin in training.
"""

import argparse
import shutil
import time
from pathlib import Path

from contenders import command

NORMAL = "MT_Free"
RUN = 24


def split_by_tile(source: Path, data: Path) -> None:
    """In MVTec's layout, with each defect's mask under `ground_truth`."""
    shutil.rmtree(data, ignore_errors=True)
    for folder in source.glob("MT_*"):
        paths = sorted(folder.rglob("*.jpg"), key=lambda path: int(path.stem.rpartition("num_")[2]))
        for place, path in enumerate(paths):
            is_trained = folder.name == NORMAL and place // RUN % 5 != 2
            copies = {path: data / ("train" if is_trained else "test") / folder.name / path.name}
            if folder.name != NORMAL:
                copies[path.with_suffix(".png")] = (
                    data / "ground_truth" / folder.name / f"{path.stem}_mask.png"
                )
            for original, copy in copies.items():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(original, copy)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, required=True, help="the folder that holds MT_Free and the others"
    )
    parser.add_argument("--out", type=Path, default=Path("runs/defects"))
    options, flags = parser.parse_known_args()
    split_by_tile(options.data, data := options.out / "data")
    run, started = f"--model_dir={options.out / 'run'}", time.time()
    step = command("train", run, "--experiment=anomaly_ae", f"--data={data}", *flags)["step"]
    print(f"{step} steps in {time.time() - started:.0f} s")
    result = command("eval", run, f"--normal={NORMAL}")
    for name, value in [*result["metrics"].items(), *result["per_class"].items()]:
        print(f"{name:<24}{value}")


if __name__ == "__main__":
    main()
