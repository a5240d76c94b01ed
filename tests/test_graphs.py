"""Precomputed distances, metrics that are not ours, and HNSW."""

import sys

import clouds
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_textbook, nearest_core_labels
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from densescan import DBSCAN, distance
from densescan.algorithms.dbscan import flood
from densescan.search.graphs import edges


@pytest.mark.parametrize("sparse", [False, True])
@given(data=st.data(), rng=clouds.seeds, n=st.integers(1, 150), kept=st.sampled_from([0, 3, 999]))
def test_directed_precomputed_distances(data, rng, n, kept, sparse):
    D = rng.integers(0, data.draw(st.sampled_from([5, 60, 400])), (n + 9, n)) / 4
    D[rng.random(D.shape) < 0.3] = np.inf
    stored = np.nonzero(np.isfinite(D))
    given = csr_array((D[stored], stored), D.shape) if sparse else D.astype(np.float32)
    weights = data.draw(clouds.weights_for(n))
    model = DBSCAN(0.5, min_samples=data.draw(st.integers(1, 6)), metric="precomputed")
    with pytest.MonkeyPatch.context() as patch:  # So that small inputs outgrow the budgets.
        patch.setattr(flood, "_KEPT_ANYWAY", 0)
        patch.setattr(flood, "_KEPT_PER_ROW", kept)
        patch.setattr(edges, "BLOCK_PAIRS", 500)
        model.fit(given[:n], sample_weight=weights)
    assert_textbook(model, D[:n] <= 0.5, weights)
    assert_array_equal(model.predict(given), nearest_core_labels(model, D, 0.5))


def shifted_gap(a, b, shift):
    return abs(a[0] - b[0]) + shift * (a[1] > b[1])


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        ("hamming", {}),
        ("jaccard", {}),
        ("canberra", {}),
        ("mahalanobis", {}),
        (shifted_gap, {"shift": 9}),
    ],
)
@given(data=st.data(), rng=clouds.seeds)
def test_metrics_from_elsewhere(data, rng, metric, params):
    X = rng.integers(0, 3, (40, 6)).astype(float)
    D = cdist(
        X > 0 if metric == "jaccard" else X, X > 0 if metric == "jaccard" else X, metric, **params
    )
    if metric == "mahalanobis":
        D = cdist(X, X, metric, VI=np.linalg.inv(np.cov(X, rowvar=False)))
    eps = data.draw(clouds.eps_among(D))
    model = DBSCAN(eps, min_samples=3, metric=metric, metric_params=params).fit(X)
    assert_textbook(model, eps >= D)
    assert_array_equal(model.predict(X[:9]), nearest_core_labels(model, D[:9], eps))


@pytest.mark.parametrize(
    ("ours", "theirs", "params"),
    [
        ("l1", "cityblock", {}),
        ("l2", "euclidean", {"w": [1, 0, 3]}),
        ("infinity", "chebyshev", {}),
        ("p", "minkowski", {"p": 2.5, "w": [1, 2, 3]}),
        ("sqeuclidean", "sqeuclidean", {}),
        ("seuclidean", "seuclidean", {"V": [1, 2, 3]}),
        ("correlation", "correlation", {}),
        ("cosine", "cosine", {}),
        ("braycurtis", "braycurtis", {}),
    ],
)
def test_formulas_agree_with_scipy(ours, theirs, params):
    A, B = np.random.default_rng(0).normal(size=(2, 20, 3))
    measured = distance(A[:, None], B, ours, metric_params=params)
    assert_allclose(measured, cdist(A, B, theirs, **params), atol=1e-14)


def test_seuclidean_defaults_to_the_fitted_variances():
    X = np.random.default_rng(0).normal(size=(300, 3)) * [1, 1000, 0]
    model = DBSCAN(0.3, metric="seuclidean").fit(X)
    D = cdist(X[:, :2], X[:, :2], "seuclidean", V=X[:, :2].var(axis=0, ddof=1))
    assert_textbook(model, D <= 0.3)
    assert_array_equal(model.predict(X[:5]), nearest_core_labels(model, D[:5], 0.3))


def test_sparse_rows_of_any_width():
    X = csr_array(([1.0, 2, 3], [5, 5, 2**40], [0, 1, 2, 3]), (3, 2**41))
    model = DBSCAN(0.1, min_samples=2, metric="cosine").fit(X)
    assert_array_equal(model.labels_, [0, 0, -1])
    assert_array_equal(model.predict(X), [0, 0, -1])
    assert model.components_.shape == (2, 2**41)


def test_hnsw_finds_nearly_all_and_invents_nothing():
    rng = np.random.default_rng(0)
    X = rng.choice(rng.normal(size=(60, 64)), 3000) + rng.normal(size=(3000, 64)) * rng.random(
        (3000, 1)
    )
    exact, rough = (
        DBSCAN(0.2, metric="cosine", algorithm=name).fit(X) for name in ("auto", "hnsw")
    )
    assert rough.algorithm_ == "hnsw"
    assert adjusted_rand_score(exact.labels_, rough.labels_) > 0.99
    cores = rough.core_sample_indices_
    assert set(cores) <= set(exact.core_sample_indices_)
    assert (
        len(set(zip(rough.labels_[cores], exact.labels_[cores], strict=True)))
        == rough.labels_.max() + 1
    )


@pytest.mark.parametrize("jitter", [0, 1e-3])
def test_hnsw_keeps_a_cluster_of_tight_clumps_whole(jitter):
    rng = np.random.default_rng(0)
    X = np.repeat(np.arange(12.0), 90)[:, None] * np.eye(8)[0] + rng.normal(0, jitter, (1080, 8))
    assert not DBSCAN(1.5, algorithm="hnsw").fit_predict(rng.permutation(X)).any()


def test_hnsw_joins_two_modes_that_touch():
    X = np.random.default_rng(0).normal(0, 0.02, (2000, 64))
    X[1000:, 0] += 1
    assert not DBSCAN(1, algorithm="hnsw").fit_predict(X).any()


def test_undefined_distances():
    assert not DBSCAN(metric="braycurtis").fit_predict(np.zeros((9, 3))).any()
    with pytest.raises(ValueError, match="NaN or None"):
        DBSCAN(metric=lambda a, b: None).fit(np.eye(3))


@pytest.mark.parametrize("n", [1, 2, 17])
def test_hnsw_on_few_rows(n):
    assert not DBSCAN(min_samples=1, algorithm="hnsw").fit_predict(np.full((n, 2), 1.0)).any()


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "usearch.index", None)
    with pytest.raises(ImportError, match=r"pip install \".\[ann\]\""):
        DBSCAN(algorithm="hnsw").fit(np.eye(3))


@pytest.mark.parametrize("last", [0, -1, -(2**31)])
def test_a_broken_sparse_matrix_is_refused(last):
    X = csr_array(np.eye(3))
    X.indptr[-1] = last
    with pytest.raises(ValueError, match="indptr decreases"):
        DBSCAN().fit(X)


@given(data=st.data(), X=clouds.points(st.integers(1, 5), st.integers(1, 300)))
def test_mahalanobis_by_a_tree_is_as_by_all_pairs(data, X):
    root = data.draw(clouds.seeds).normal(size=(X.shape[1] + 3, X.shape[1]))
    options = {"metric": "mahalanobis", "metric_params": {"VI": root.T @ root}}
    apart = distance(X[:, None], X, **options)
    eps = data.draw(clouds.eps_among(apart))
    model = DBSCAN(eps, **options).fit(X)
    assert_textbook(model, apart <= eps)


@pytest.mark.parametrize("share", [0.2, 0.5])
def test_distant_rows_cost_the_ball_tree_no_pair(share):
    options = {"metric": "mahalanobis", "metric_params": {"VI": [[2.0, 1], [1, 3]]}}
    for rng in map(np.random.default_rng, range(6)):
        X, distant = rng.random((400, 2)) * 30, rng.random(400) < share
        X[distant] = 1e16 * (1 + rng.random((distant.sum(), 2)))
        assert_textbook(DBSCAN(3, **options).fit(X), distance(X[:, None], X, **options) <= 3)
