"""What tpugan tells the user while it works. It all goes to standard error."""

import sys
from collections.abc import Mapping
from typing import Any

from tqdm import tqdm


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def warn(message: str) -> None:
    say(f"Warning: {message}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def gibibytes(count: int) -> str:
    return f"{count / 2**30:,.2f} GiB"


def metrics_text(metrics: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in metrics.items())


def progress_bar(description: str, total: int | None, unit: str, **options: Any) -> tqdm:
    """A bar that redraws quickly on a terminal and seldom in a log file."""
    interval = 0.2 if sys.stderr.isatty() else 15.0
    defaults = {"mininterval": interval, "maxinterval": 2 * interval, "dynamic_ncols": True}
    return tqdm(desc=description, total=total, unit=unit, file=sys.stderr, **{**defaults, **options})
