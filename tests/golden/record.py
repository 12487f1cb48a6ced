"""Records each conformance case that has no golden run: PYTHONPATH=tests python tests/golden/record.py"""

import tempfile
from pathlib import Path

from conformance.runs import CASES, Case
from golden import sketches

from tpugan.testing import ONE_REPLICA

if __name__ == "__main__":
    for name in (name for name in CASES if not sketches.path_of(name).exists()):
        with tempfile.TemporaryDirectory() as folder:
            (run,) = Case.named(name, Path(folder)).runs([ONE_REPLICA])
        sketches.write(name, run)
        print("Recorded", name)
