"""Trains recipes on a folder of photographs for equal times, and scores them by DINOv2 against held-out pictures.

Run it on an idle machine. Each run is resumed from one time to the next, and is not validated on the way.
"""

import argparse
import shutil
import sys
from pathlib import Path

from contenders import command

METRICS = ("frechet_distance", "precision", "coverage", "copies")
# The default share would leave too few pictures for a Fréchet distance of 384 features.
SETTINGS = ["--set=data.validation=0.15", "--set=validate_every=1000000", "--set=validation_scores=false"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--out", type=Path, default=Path("runs/photographs"))
    parser.add_argument("--recipes", nargs="*", default=["photo_gan", "folder_gan"])
    parser.add_argument("--minutes", type=float, nargs="+", default=[12, 45])
    parser.add_argument("--count", type=int, default=807, help="Samples. As many flowers are held out.")
    options = parser.parse_args()
    print(f"{'':<20}{'minutes':>8}{'steps':>8}" + "".join(f"{name:>18}" for name in METRICS))
    for name in options.recipes:
        folder, spent = options.out / name, 0.0
        if folder.exists():
            sys.exit(f"{folder} would be resumed, and so get more time. Remove it, or choose another --out.")
        run = f"--model_dir={folder}"
        for minutes in sorted(options.minutes):
            flags = [f"--experiment={name}", f"--data={options.data}", f"--minutes={minutes - spent}"]
            step, spent = command("train", run, *flags, *SETTINGS)["step"], minutes
            protocol = ["--features=dinov2", "--split=validation", f"--count={options.count}"]
            scores = command("eval", run, *protocol, f"--metrics={','.join(METRICS)}")["metrics"]
            command("sample", run, f"--out={folder / 'sheet'}", "--grid", "--count=48")
            shutil.move(folder / "sheet", options.out / f"{name}-{minutes:g}")
            row = "".join(f"{scores[metric]:>18.2f}" for metric in METRICS)
            print(f"{name:<20}{minutes:>8g}{step:>8}{row}", flush=True)


if __name__ == "__main__":
    main()
