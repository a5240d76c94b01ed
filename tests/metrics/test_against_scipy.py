"""Distances and labels agree with SciPy's formulas and with all pairs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from densescan import DBSCAN, distance
from tests.support import clouds
from tests.support.oracle import assert_textbook, nearest_core_labels


def shifted_gap(a, b, shift):
    return abs(a[0] - b[0]) + shift * (a[1] > b[1])


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        ("hamming", {"w": np.arange(6.0)}),
        ("dice", {}),
        ("braycurtis", {}),
        (shifted_gap, {"shift": 9}),
    ],
)
@given(data=st.data(), rng=clouds.seeds)
def test_metrics_from_elsewhere(data, rng, metric, params):
    X = rng.integers(0, 3, (40, 6)).astype(float)
    rows = X > 0 if metric == "dice" else X
    D = np.nan_to_num(cdist(rows, rows, metric, **params))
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


def test_undefined_distances():
    assert not DBSCAN(metric="braycurtis").fit_predict(np.zeros((9, 3))).any()
    with pytest.raises(ValueError, match="NaN or None"):
        DBSCAN(metric=lambda a, b: None).fit(np.eye(3))
