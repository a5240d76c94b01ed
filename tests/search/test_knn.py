"""The distance to the k-th neighbour, for large k and many rows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.spatial import KDTree

from densescan import k_distances
from densescan.runtime.arrays import sample_rows
from tests.support import clouds
from tests.support.oracle import distances


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@given(data=st.data(), X=clouds.points(sizes=st.integers(40, 700)))
def test_far_neighbours(data, X, metric):
    k = data.draw(st.integers(min(40, len(X)), len(X)))
    apart = distances(X, X, metric)
    np.fill_diagonal(apart, 0)
    expected, algorithm = np.sort(apart)[:, k - 1], data.draw(st.sampled_from(["auto", "brute"]))
    assert_array_equal(k_distances(X, k, metric, algorithm=algorithm), expected)
    assert_array_equal(k_distances(X, k, metric, sample=9), expected[sample_rows(len(X), 9)])


@pytest.mark.parametrize("k", [20, 300])
def test_k_distances_in_several_blocks(k):
    X = np.random.default_rng(0).integers(400, size=(60_000, 2))
    assert_array_equal(k_distances(X, k), KDTree(X).query(X, [k])[0][:, 0])
