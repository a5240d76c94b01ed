"""Both kinds of index answer range and nearest-neighbour queries as brute force does."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from densescan.inputs.constraints import NO_CONSTRAINTS
from densescan.metrics.catalogue import make_metric
from densescan.runtime.threads import ThreadPool
from densescan.search.index import build_index
from densescan.search.knn.in_graph import GraphIndex
from densescan.search.knn.in_tree import TreeIndex
from densescan.search.knn.lists import NOBODY
from tests.support import clouds
from tests.support.oracle import distances


@pytest.mark.parametrize(
    ("name", "container", "kind"),
    [
        ("euclidean", np.asarray, TreeIndex),
        ("cosine", np.asarray, TreeIndex),
        ("jaccard", np.asarray, TreeIndex),
        ("euclidean", csr_array, GraphIndex),
        ("cosine", csr_array, GraphIndex),
        ("rogerstanimoto", np.asarray, GraphIndex),
        ("precomputed", np.asarray, GraphIndex),
    ],
)
@settings(max_examples=settings().max_examples // 4)
@given(data=st.data(), rng=clouds.seeds, n_rows=st.integers(1, 200), k=st.integers(1, 6))
def test_within_and_nearest(name, container, kind, data, rng, n_rows, k):
    X, queries = (
        rng.integers(1, 4, (n, 20)) * 1.0 * (rng.random((n, 20)) < 0.1) for n in (n_rows, 40)
    )
    if name in ("jaccard", "rogerstanimoto"):
        D = cdist(queries != 0, X != 0, name)
    else:
        D = distances(queries, X, "euclidean" if name == "precomputed" else name)
    if name == "precomputed":
        X, queries = distances(X, X), D
    eps, X, queries = data.draw(clouds.eps_among(D)), container(X), container(queries)

    with ThreadPool(1) as pool:
        index = build_index(X, make_metric(name), pool, eps=eps, k=k)
        assert isinstance(index, kind)
        found = np.zeros(D.shape, int)
        for pairs in index.within(queries, eps, pool):
            np.add.at(found, pairs, 1)
        assert_array_equal(found, eps >= D)

        for radius in (eps, np.inf):
            lists = index.nearest(queries, NO_CONSTRAINTS, k, radius, pool)
            for row, (apart, targets) in enumerate(zip(*lists.sort(pool), strict=True)):
                expected = np.argsort(D[row], kind="stable")[: min(k, np.sum(D[row] <= radius))]
                assert_array_equal(targets[targets != NOBODY], expected)
                assert_array_equal(apart[targets != NOBODY], D[row, expected])
