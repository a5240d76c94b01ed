"""Choosing eps, and the sweep over every eps."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

from densescan import DBSCAN, HDBSCAN, k_distances, suggest_eps, sweep
from densescan.search.knn import lists
from tests.support import clouds
from tests.support.hierarchies import jobs
from tests.support.oracle import flood


@given(data=st.data(), job=jobs(), algorithm=st.sampled_from(["auto", "grid", "brute"]))
def test_core_distances_and_the_sweep(data, job, algorithm):
    X, metric, D, k = job
    k -= data.draw(st.integers(0, 1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lists, "_LEAST_BUDGET", 1)
        assert_array_equal(k_distances(X, k, metric, algorithm=algorithm), np.sort(D)[:, k - 1])
    swept = sweep(X, k, metric, algorithm=algorithm)
    for _ in range(3):
        eps = data.draw(clouds.eps_among(D))
        assert_array_equal(swept.labels(eps), flood(eps >= D, k)[1])


@pytest.mark.parametrize("n", [3000, 250_000])
def test_eps_is_chosen_in_the_datas_own_units(n):
    X, truth = datasets.make_blobs(
        n, centers=[[0, 0], [9, 0], [0, 9], [9, 9]], cluster_std=0.7, random_state=0
    )
    model = DBSCAN("auto").fit(X)
    assert adjusted_rand_score(truth, model.labels_) > 0.9
    assert model.eps_ == suggest_eps(X) == pytest.approx(suggest_eps(1024 * X) / 1024)


@pytest.mark.parametrize("X", [np.random.default_rng(0).random((2000, 2)), np.ones((9, 2))])
def test_no_structure(X):
    with pytest.warns(UserWarning, match="no structure"):
        assert suggest_eps(X) > 0


def test_a_sample_and_the_table():
    X = np.arange(100.0)[:, None] ** 2
    assert set(k_distances(X, 3, sample=7)) < set(k_distances(X, 3))
    table = sweep(X, 2).table([3, 1000])
    assert [list(column) for column in table.values()] == [[3, 1000], [1, 1], [0.97, 0], [0.03, 1]]


@pytest.mark.parametrize("n_rows", [300, 30_000])
def test_auto_eps_leaves_no_crumbs_around_far_blobs(n_rows):
    X = np.random.default_rng(1).normal(size=(n_rows, 2)) + np.tile(
        20 * np.eye(3, 2), (n_rows // 3, 1)
    )
    assert DBSCAN("auto").fit(X).labels_.max() == 2


def test_repeated_rows_set_neither_eps_nor_the_outlier_scores():
    X = np.random.default_rng(1).normal(size=(600, 2)) + np.tile(20 * np.eye(3, 2), (200, 1))
    X = np.vstack([X, np.repeat(X[:9], 30, axis=0), X[:1] + 1e-9])
    assert DBSCAN("auto").fit(X).labels_.max() == 2
    assert HDBSCAN().fit(X[:-1]).outlier_scores_.max() < 1
