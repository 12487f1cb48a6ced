"""Sets generated rows beside real ones, by scikit-learn's boosted trees.

python benchmarks/table_utility.py --data=TABLE.csv --target=COLUMN --run=RUN [--rows=FILE.csv ...]

The run gives the split of the table, and the first set of rows. `--split=FOLDER` saves that split, so that another
library can be trained on the same rows and its samples given as `--rows`.

Utility is the AUROC, on the held-out rows, of trees that learnt `--target` from the set. Detection is the AUROC of
trees that tell the set from the training rows, on the halves of both that they did not learn from.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

import tpugan
from tpugan.run.trained import TrainedRun


def auroc(rows: pd.DataFrame, labels: pd.Series, other_rows: pd.DataFrame, other_labels: pd.Series) -> float:
    trees = HistGradientBoostingClassifier(categorical_features="from_dtype", random_state=0).fit(
        rows, labels
    )
    return roc_auc_score(other_labels, trees.predict_proba(other_rows)[:, 1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--target", required=True, help="a column with two values")
    parser.add_argument("--run", required=True)
    parser.add_argument("--rows", nargs="*", default=[])
    parser.add_argument("--split", type=Path)
    options = parser.parse_args()
    table, prepared = pd.read_csv(options.data), TrainedRun(options.run).own_data()
    types = {name: pd.CategoricalDtype(x.unique()) for name, x in table.items() if x.dtype.kind not in "if"}
    train, held_out = (table.iloc[list(map(int, prepared.names(x)))] for x in ("train", "validation"))
    if options.split:
        train.to_csv(options.split / "train.csv", index=False)
    sets = {options.run: tpugan.load(options.run).generate(len(train))}
    sets |= {path: pd.read_csv(path) for path in options.rows}
    train, held_out = train.astype(types), held_out.astype(types)

    def utility(rows: pd.DataFrame) -> float:
        pairs = [(x.drop(columns=options.target), x[options.target]) for x in (rows, held_out)]
        return auroc(*pairs[0], *pairs[1])

    print(f"real rows: utility {utility(train):.4f}")
    for name, given in sets.items():
        rows = given[table.columns].astype(types)
        both, is_real = pd.concat([train, rows]), pd.Series(np.repeat([1, 0], [len(train), len(rows)]))
        detection = auroc(both[::2], is_real[::2], both[1::2], is_real[1::2])
        print(f"{name}: utility {utility(rows):.4f}, detection {detection:.3f}")


if __name__ == "__main__":
    main()
