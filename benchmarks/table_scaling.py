"""How the time to prepare a table grows with its rows.

python benchmarks/table_scaling.py [--rows=1000000]
"""

import argparse
import os
import tempfile
import time

import numpy as np
import pandas as pd

from tpugan.data import Data, prepare


def table(rows: int) -> pd.DataFrame:
    """A column of each type, and one that names the rows."""
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "order_id": np.arange(rows),
            "day": pd.Timestamp(2020, 1, 1) + pd.to_timedelta(random.integers(1000, size=rows), "D"),
            "town": random.choice(list("ABCDEFGH"), rows),
            "items": random.integers(1, 50, rows),
            "price": np.where(random.random(rows) < 0.1, np.nan, random.lognormal(3, 1, rows).round(2)),
            "weight": random.normal(size=rows),
            "paid": random.random(rows) < 0.8,
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    most = parser.parse_args().rows
    costs = []
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TPUGAN_HOME"] = f"{scratch}/home"
        for rows in (100, most // 10, most):  # The first only warms up.
            table(rows).to_csv(path := f"{scratch}/{rows}.csv", index=False)
            wall, cpu = time.perf_counter(), time.process_time()
            prepare(Data(path))
            costs.append((time.perf_counter() - wall, time.process_time() - cpu))
    for name, few, many in zip(("Wall time", "CPU time"), *costs[1:], strict=True):
        print(
            f"{name}: {few:.1f} s for {most // 10:,} rows, {many:.1f} s for {most:,}: {many / few:.1f} times"
        )


if __name__ == "__main__":
    main()
