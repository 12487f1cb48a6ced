"""`tpugan-train` under the peers' stopwatch. It takes the steps of a turn, then the command's own flags."""

import sys

from peers.protocol import Stopwatch

from tpugan.cli import train
from tpugan.jobs.loop import TrainingLoop

stopwatch, advance = Stopwatch(int(sys.argv.pop(1))), TrainingLoop._advance


def timed(*arguments: object) -> None:
    advance(*arguments)
    stopwatch.step_ended()


TrainingLoop._advance = timed
try:
    sys.exit(train.main())
finally:
    stopwatch.report()
