"""`tpugan-train` under the peers' stopwatch. It takes the steps of a turn, or 0, then the command's own flags.

It also reports the share of the time after the first step that was not spent in steps, and memory by step.
"""

import os
import sys
import time
from pathlib import Path
from typing import Any

from peers.protocol import Stopwatch

from tpugan.cli import train

stopwatch, import_tensorflow = Stopwatch(int(sys.argv.pop(1))), train.command.import_tensorflow
step_seconds: list[float] = []
megabytes: dict[int, int] = {}


def import_and_watch() -> None:
    import_tensorflow()
    from tpugan.training.loop import TrainingLoop

    advance = TrainingLoop._advance

    def watched(loop: TrainingLoop, *arguments: Any) -> None:
        start = time.time()
        advance(loop, *arguments)
        step_seconds.append(time.time() - start)
        if loop.step % 1000 == 0:
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            megabytes[loop.step] = round(pages * os.sysconf("SC_PAGE_SIZE") / 2**20)
        stopwatch.step_ended()

    TrainingLoop._advance = watched


train.command.import_tensorflow = import_and_watch
if status := train.main():
    sys.exit(status)
stopwatch.report(overhead=1 - sum(step_seconds[1:]) / (time.time() - stopwatch.ends[0]), by_step=megabytes)
