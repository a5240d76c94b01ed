"""HDBSCAN against brute force, scikit-learn and known answers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster, datasets
from sklearn.metrics import adjusted_rand_score

from densescan import HDBSCAN, load
from tests.support import clouds
from tests.support.hierarchies import brute_order, jobs
from tests.support.known_cases import col

TRIPLES = col(0, 1, 2, 5, 6, 7, 30, 31, 32, 35, 36, 37)
LINE = col(0, 1, 2, 3, 4, 5, 50)


@pytest.mark.usefixtures("eager_threads")
@given(
    job=jobs(),
    rng=clouds.seeds,
    size=st.integers(2, 12),
    method=st.sampled_from(["eom", "leaf"]),
    alpha=st.sampled_from([1, 1, 0.7, 2]),
)
def test_hdbscan_has_the_true_tree_whatever_the_row_order(job, rng, size, method, alpha):
    X, metric, D, k = job
    model = HDBSCAN(size, k, metric=metric, cluster_selection_method=method, alpha=alpha, n_jobs=3)
    labels, cores = model.fit_predict(X), np.sort(D)[:, k - 1]
    weights = brute_order(np.maximum(D / alpha, cores), cores)[1]
    assert_array_equal(np.sort(model._model.dendrogram.gaps), np.sort(weights))
    if metric != "cosine":
        assert_array_equal(model.predict(X)[labels >= 0], labels[labels >= 0])
    rows, strengths = rng.permutation(len(D)), model.probabilities_
    shuffled = model.fit_predict(X[rows][:, rows] if metric == "precomputed" else X[rows])
    assert_array_equal(shuffled < 0, labels[rows] < 0)
    assert (
        len(set(zip(shuffled, labels[rows], strict=True))) == len(set(labels)) == len(set(shuffled))
    )
    assert_array_equal(model.probabilities_, strengths[rows])


@pytest.mark.parametrize(
    "options", [{}, {"cluster_selection_method": "leaf"}, {"max_cluster_size": 60}]
)
def test_hdbscan_agrees_with_scikit_learn_where_nothing_ties(options):
    X = datasets.make_blobs(500, centers=6, cluster_std=[0.3, 0.5, 1, 1, 2, 2], random_state=1)[0]
    ours, theirs = (
        kind(8, 1, copy=True, store_centers="both", **options).fit(X)
        for kind in (HDBSCAN, cluster.HDBSCAN)
    )
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    assert_allclose(ours.probabilities_, theirs.probabilities_)
    for name in ("centroids_", "medoids_"):
        assert_allclose(
            np.sort(getattr(ours, name), axis=0), np.sort(getattr(theirs, name), axis=0)
        )


@pytest.mark.parametrize(
    ("X", "options", "labels"),
    [
        (col(0, 1, 2, 6, 10, 11, 12), {}, [0, 0, 0, -1, 1, 1, 1]),
        (col(12, 11, 10, 6, 2, 1, 0), {}, [0, 0, 0, -1, 1, 1, 1]),
        (TRIPLES, {}, np.repeat([0, 1, 2, 3], 3)),
        (TRIPLES, {"cluster_selection_epsilon": 4}, [0] * 6 + [1] * 6),
        (LINE, {"cluster_selection_epsilon": 2, "allow_single_cluster": True}, [0] * 6 + [-1]),
        (LINE, {"cluster_selection_epsilon": 2}, [-1] * 7),
        (col(0, 1, 2, np.nan, 10, 11, 12, np.inf), {}, [0, 0, 0, -3, 1, 1, 1, -2]),
    ],
)
def test_hdbscan_cases(X, options, labels, tmp_path):
    model = HDBSCAN(3, 2, **options).fit(X)
    model.save(tmp_path / "m")
    for fitted in (model, load(tmp_path / "m")):
        assert_array_equal((fitted.labels_, fitted.predict(X)), (labels, labels))
        assert_array_equal(fitted.outlier_scores_, model.outlier_scores_)
        assert_array_equal(fitted.predict([[999]]), [-1])


def test_hdbscan_on_heaps():
    model = HDBSCAN(3).fit(col(0, 0, 0, 0, 7, 7, 7, 7, 30))
    assert_array_equal(model.labels_, [0, 0, 0, 0, 1, 1, 1, 1, -1])
    assert_array_equal(model.probabilities_, [1] * 8 + [0])
    assert_allclose(model.outlier_scores_, [0] * 8 + [1 - 7 / 23])


def test_a_tree_fifty_thousand_levels_deep():
    X = (np.cumsum(10.0 + np.arange(50_000))[:, None] + [0, 1, 2]).reshape(-1, 1)
    assert_array_equal(HDBSCAN(3, 2).fit_predict(X), np.arange(len(X)) // 3)


@pytest.mark.parametrize("single", [True, False])
@pytest.mark.parametrize(
    "others",
    [[], [1000] * 10, [3, 5], 1000 + np.random.default_rng(0).normal(size=50)],
    ids=["alone", "two heaps", "nearer rows", "a spread cluster"],
)
def test_an_outlier_beside_repeated_rows_scores_highest(others, single):
    found = HDBSCAN(5, allow_single_cluster=single).fit(col(*[0] * 10, *others, 20)).outlier_scores_
    assert not found[:10].any()
    assert found[:-1].max() < found[-1] < 1
