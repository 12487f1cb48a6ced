"""The scores of generated rows, against SciPy, scikit-learn and closed forms."""

import numpy as np
import pytest
from scipy import spatial, stats

from tpugan.metrics import tables


def correlated(count, correlation):
    return np.random.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], count)


def test_a_columns_distance():
    real, generated = np.random.poisson(4, 300).astype(float), np.random.normal(5, 2, 170).round(1)
    assert tables.column_distance(real, generated, False) == pytest.approx(stats.ks_2samp(real, generated)[0])
    emptier = np.concatenate([real, real, real, np.full(300, np.nan)])
    assert tables.column_distance(real, emptier, False) == pytest.approx(0.25)
    first, second = np.repeat([0.0, 1, 2, 3], [4, 1, 4, 1]), np.repeat([0.0, 1, 2, 3], [2, 3, 2, 3])
    assert tables.column_distance(first, second, True) == pytest.approx(0.4)


def test_pairs_see_what_single_columns_cannot():
    tied = np.tile(np.arange(100.0)[:, None], (1, 2))
    every_pair = np.indices((100, 100)).reshape(2, -1).T.astype(float)
    assert tables.column_distance(tied[:, 0], every_pair[:, 0], False) == pytest.approx(0)
    # Of n x n even cells, n are on the diagonal.
    assert tables.pair_distance(tied, every_pair, [False, False]) == pytest.approx(1 - 1 / 5)
    assert tables.pair_distance(tied % 10, every_pair % 10, [True, True]) == pytest.approx(1 - 1 / 10)
    # One of three pairs is spoilt, and missing cells are a bin of their own.
    real, generated = (
        np.column_stack([np.where(x % 2, np.nan, 0), np.ones(len(x))]) for x in (tied, every_pair)
    )
    assert tables.pair_distance(real, generated, [False] * 3) == pytest.approx(0.5 / 3)


def test_the_classifier_nears_the_best_possible_and_finds_nothing_in_equal_distributions():
    real = correlated(1500, 0)
    shifted = tables.classifier_auroc(real, correlated(2000, 0) + np.array([1, 0]), [False] * 2)
    assert shifted == pytest.approx(stats.norm.cdf(0.5**0.5), abs=0.03)
    assert tables.classifier_auroc(real, correlated(1500, 0), [False] * 2) == pytest.approx(0.5, abs=0.03)


def test_the_classifier_sees_dependence_as_scikit_learns_does():
    from sklearn import ensemble, model_selection  # The environment for JAX lacks it.

    real, generated = (
        np.column_stack([correlated(1000, x), np.random.randint(0, 3, 1000)]) for x in (0.8, 0)
    )
    real[real[:, 2] == 1, 0] = generated[generated[:, 2] == 2, 0] = np.nan
    peer = ensemble.HistGradientBoostingClassifier(max_iter=30, max_depth=4, learning_rate=0.2)
    both, labels = np.concatenate([real, generated]), np.repeat([0, 1], 1000)
    expected = model_selection.cross_val_score(peer, both, labels, cv=4, scoring="roc_auc").mean()
    assert expected > 0.9
    assert tables.classifier_auroc(real, generated, [False, False, True]) == pytest.approx(expected, abs=0.01)


def test_copies_are_found_across_blocks_and_among_duplicates():
    training = np.random.normal(size=(200, 3))
    rows = np.concatenate([training[:20], training[20:40] + 0.003, np.random.normal(size=(300, 3))])
    nearest, second = spatial.KDTree(training).query(rows, 2)[0].T
    found = tables.are_copies(rows, np.split(np.concatenate([training, training[::2]]), 6))
    np.testing.assert_array_equal(found, 3 * nearest < second)
    assert found[:40].all() and found[40:].mean() < 0.1
    assert tables.are_copies(rows[:3], [training[:1]]).tolist() == [True, False, False]
