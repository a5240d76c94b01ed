"""`densescan.knn` against brute force."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from densescan import k_distances, knn
from tests.support import clouds
from tests.support.hierarchies import jobs
from tests.support.oracle import assert_nearest, distances


@pytest.mark.usefixtures("eager_threads")
@given(job=jobs(), n_jobs=st.sampled_from([1, 3]))
def test_own_rows(job, n_jobs):
    X, metric, D, k = job
    found = knn(X, k, metric, n_jobs=n_jobs)
    assert (found[0].shape, found[0].dtype, found[1].dtype) == ((len(D), k), np.int64, np.float64)
    assert_nearest(found, D)
    assert_array_equal(found[1][:, -1], k_distances(X, k, metric))


@given(data=st.data(), X=clouds.points(), metric=st.sampled_from(["euclidean", "cosine"]))
def test_queries(data, X, metric):
    n = data.draw(st.integers(1, len(X)))
    k, form = (
        data.draw(st.integers(1, min(n, 50))),
        data.draw(st.sampled_from([np.array, csr_array])),
    )
    assert_nearest(knn(X[:n], k, metric, queries=form(X)), distances(X, X[:n], metric))


@pytest.mark.parametrize("width", [2, 40])
def test_many_copies_give_their_lowest_rows(width):
    rng = np.random.default_rng(0)
    kinds = rng.integers(3, size=60_000)
    X = np.float32([0, 1, 3])[kinds, None] * np.ones(width)
    expected = np.array([np.flatnonzero(kinds == kind)[:4] for kind in range(3)])
    assert_array_equal(knn(X, 4)[0], expected[kinds])
    halfway = np.full((1, width), 0.5)
    assert_array_equal(knn(X, 4, queries=halfway)[0][0], np.flatnonzero(kinds < 2)[:4])


def test_other_metrics_and_containers():
    X = np.random.default_rng(0).random((60, 3))
    assert_nearest(knn(X, 3, "braycurtis"), cdist(X, X, "braycurtis"))
    assert_nearest(knn(X, 3, "minkowski", p=1), distances(X, X, "manhattan"))
    column = pd.Series(list(X))
    assert_nearest(knn(column, 3, queries=column[:5]), distances(X[:5], X))
    assert_nearest(knn(cdist(X, X), 3, "precomputed", queries=cdist(X[:5], X)), cdist(X[:5], X))
    assert [each.shape for each in knn(X, 3, queries=[])] == [(0, 3), (0, 3)]


def test_named_columns_of_queries_follow_those_of_x():
    places = pd.DataFrame({"lon": [16.4, 2.3, 48.2], "lat": [48.2, 48.9, 16.4]})
    for metric in ("geo", "euclidean"):
        for queries in (places, places[["lat", "lon"]], places.to_numpy()):
            assert_array_equal(knn(places, 1, metric, queries=queries)[0][:, 0], [0, 1, 2])
    with pytest.raises(ValueError, match="height"):
        knn(places, 1, queries=places.rename(columns={"lat": "height"}))


def test_missing_neighbours():
    indices, apart = knn(csr_array([[0, 2, 0], [2, 0, 0], [0, 0, 0]]), 2, "precomputed")
    assert_array_equal(indices, [[0, 1], [1, 0], [2, -1]])
    assert_array_equal(apart[:, 1], [2, 2, np.inf])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "k must be a whole number"),
        ({"k": 4}, r"k \(4\) must be at most the number of rows \(3\)"),
        ({"queries": [[1, 2]]}, "queries has 2 features"),
        ({"queries": [1, 2, 3]}, "queries must have a row per point"),
        ({"queries": [[1, 2, np.nan]]}, "Row 0, column 2 of queries is NaN"),
        ({"algorithm": "hnsw"}, "knn does not go with algorithm='hnsw'"),
        ({"algorithm": "ivf", "metric": "manhattan"}, "does not go with metric 'manhattan'"),
        ({"recall": 99}, "recall must be above 0 and at most 1"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        knn(np.eye(3), **{"k": 1} | options)
