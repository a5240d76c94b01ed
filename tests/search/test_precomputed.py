"""Precomputed distances, dense and sparse."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import datasets
from sklearn.metrics.pairwise import cosine_similarity

from densescan import DBSCAN, HDBSCAN, OPTICS, k_distances, load
from densescan.algorithms.dbscan import flood
from densescan.search.graphs import edges
from tests.support import clouds
from tests.support.known_cases import col
from tests.support.oracle import assert_textbook, nearest_core_labels


@pytest.mark.parametrize(
    ("graph", "labels"),
    [
        (csr_array(([0, 0, 0.4, 0.4], ([1, 2, 3, 4], [2, 1, 4, 3])), (5, 5)), [-1, 0, 0, 1, 1]),
        (csr_array(([0.9, 0.2, 0.2, 0.2], [2, 1, 0, 0], [0, 2, 3, 4]), (3, 3)), [0, 0, 1]),
    ],
    ids=["stored zeros and no diagonal", "unsorted and directed"],
)
def test_sparse_distances(graph, labels):
    indices = graph.indices.copy()
    assert_array_equal(DBSCAN(min_samples=2, metric="precomputed").fit_predict(graph), labels)
    assert_array_equal(graph.indices, indices)


def test_precomputed_distances_are_left_alone():
    x = col(0, 1, 2, 10, 11, 12)
    D = abs(x - x.T)
    assert_array_equal(
        HDBSCAN(3, metric="precomputed", copy=False).fit_predict(D), [0, 0, 0, 1, 1, 1]
    )
    assert_array_equal(D, abs(x - x.T))


def rounded_cosine_distances(dtype):
    X = datasets.make_blobs(150, n_features=50, centers=3, random_state=0)[0].astype(dtype)
    D = 1 - cosine_similarity(np.vstack([X, 3 * X[:20]]))
    assert D.min() < 0
    return D


@pytest.mark.parametrize("form", [np.asarray, np.float64, csr_array])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_distances_rounded_to_below_zero_are_zero(dtype, form):
    D = rounded_cosine_distances(dtype)
    rounded = form(D.copy())
    clean = form(np.where(D < 0, 1e-30, D).astype(dtype))
    for model in (HDBSCAN(10), DBSCAN(0.1), OPTICS(min_samples=20)):
        model.set_params(metric="precomputed")
        assert_array_equal(model.fit_predict(rounded), model.fit_predict(clean))
        assert model.labels_.max() == 2
        if hasattr(model, "predict"):
            assert_array_equal(model.predict(rounded), model.predict(clean))
    assert k_distances(rounded, 2, "precomputed").min() == 0
    assert rounded.min() == D.min()


@pytest.mark.parametrize(("far", "bad"), [(1, -1e-3), (1e9, -1), (1e-6, -1e-7)])
def test_truly_negative_distances_are_refused(far, bad):
    D = far * (1 - np.eye(6))
    D[1, 2] = D[2, 1] = bad
    with pytest.raises(ValueError, match="Row 1, column 2 of X is negative"):
        HDBSCAN(2, metric="precomputed").fit(D)


def test_max_distance_stands_for_what_a_sparse_matrix_lacks(tmp_path):
    x = col(0, 1, 2, 10, 11, 12, 50)
    D = abs(x - x.T)
    model = HDBSCAN(3, metric="precomputed", metric_params={"max_distance": 100.0})
    for matrix in (D, csr_array(D), csr_array(D * (D < 5)), csr_array(np.where(D < 5, D, np.inf))):
        model.fit(matrix).save(tmp_path / "m")
        assert_array_equal(load(tmp_path / "m").labels_, [0, 0, 0, 1, 1, 1, -1])
    assert_allclose(model.outlier_scores_[-1], 1 - 2 / 100)
    with pytest.raises(ValueError, match="max_distance must be"):
        model.set_params(metric_params={"max_distance": -1}).fit(D)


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
