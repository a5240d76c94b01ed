"""`deduplicate` against brute force."""

import tracemalloc
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

from densescan import deduplicate
from densescan.algorithms import deduplication
from tests.support import clouds
from tests.support.hierarchies import jobs
from tests.support.oracle import distances

pytestmark = pytest.mark.usefixtures("eager_threads")


def assert_greedy(found, apart, eps):
    expected = np.full(len(apart), -1)
    for row in range(len(apart)):
        near = np.flatnonzero((apart[row, :row] <= eps) & (expected[:row] == -1))
        expected[row] = near[0] if len(near) else -1
    assert_array_equal(found.duplicate_of, expected)
    assert_array_equal(found.kept, expected == -1)
    named = apart[np.arange(len(apart)), expected]
    assert_array_equal(found.distance, np.where(expected == -1, np.nan, named))


@given(data=st.data(), job=jobs(), room=st.sampled_from([1, 50, 10**6]))
def test_rows_are_taken_in_order(data, job, room):
    X, metric, apart, _ = job
    eps, n_jobs = data.draw(clouds.eps_among(apart)), data.draw(st.sampled_from([1, 3]))
    with mock.patch.multiple(deduplication, _LEAST_PAIRS=room, _PAIRS_PER_ROW=1):
        assert_greedy(deduplicate(X, eps, metric, n_jobs=n_jobs), apart, eps)


@pytest.mark.slow
@settings(max_examples=settings().max_examples // 3)
@given(data=st.data(), X=clouds.points(st.just(70), st.just(1280)))
def test_wide_rows(data, X):
    apart = distances(X, X, "cosine")
    eps = data.draw(clouds.eps_among(apart))
    with mock.patch.multiple(deduplication, _LEAST_PAIRS=1, _WORTH_SAMPLING=200, _THINNING=4):
        assert_greedy(deduplicate(X, eps, algorithm="brute"), apart, eps)


@given(data=st.data(), X=clouds.points(), metric=st.sampled_from(["euclidean", "cosine"]))
def test_leaks_name_their_nearest_row(data, X, metric):
    others, apart = X[::3], distances(X, X[::3], metric)
    eps = data.draw(clouds.eps_among(apart))
    found, leaks = deduplicate(X, eps, metric, against=others), apart.min(axis=1) <= eps
    assert_array_equal(found.duplicate_of, np.where(leaks, apart.argmin(axis=1), -1))
    assert_array_equal(found.distance, np.where(leaks, apart.min(axis=1), np.nan))


def test_other_metrics():
    X = np.random.default_rng(0).random((80, 3))
    assert_greedy(deduplicate(X, 0.1, "braycurtis"), cdist(X, X, "braycurtis"), 0.1)
    found = deduplicate([[48.2, 16.37], [48.2001, 16.37], [48.3, 16.37]], "50m", "geo")
    assert found.duplicate_of.tolist() == [-1, 0, -1]
    assert deduplicate(X, 1, against=[]).kept.all()


def test_memory_is_linear_when_every_row_is_a_duplicate():
    X = 1 + np.random.default_rng(0).random((200_000, 3)) / 1000
    deduplicate(X[:5000], 0.1, "euclidean")
    tracemalloc.start()
    found = deduplicate(X, 0.1, "euclidean")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(found.duplicate_of, [-1] + [0] * (len(X) - 1))
    assert peak < 300 * len(X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eps": 0}, "eps must be finite and above 0"),
        ({"against": [[1, 2]]}, "against has 2 features"),
        ({"against": np.eye(3), "metric": "precomputed"}, "against needs the rows"),
        ({"algorithm": "ivf"}, "deduplicate does not go with algorithm='ivf'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        deduplicate(np.eye(3), **{"eps": 0.1} | options)
