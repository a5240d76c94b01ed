"""The integer product's bounds, and exact results under each of its forms."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from densescan import DBSCAN, HDBSCAN, OPTICS, knn, sweep
from densescan.metrics.catalogue import make_metric
from densescan.runtime.threads import ThreadPool
from densescan.search import index
from densescan.search.ivf import parts
from densescan.search.product import projection
from densescan.search.tree import plan
from tests.support import clouds
from tests.support.hierarchies import brute_order
from tests.support.oracle import assert_nearest, assert_textbook, distances, flood

pytestmark = pytest.mark.usefixtures("eager_threads")
wide_points = clouds.points(st.sampled_from([13, 33, 64, 70]), st.sampled_from([5, 90, 300, 1280]))


@st.composite
def filters(draw):
    """A stand-in for `choose_projection`. Its choices may cost time, but never a neighbour."""
    rank, dtype = (
        draw(st.sampled_from([0, 0, 1, 8, 12])),
        draw(st.sampled_from([np.int8, np.int16])),
    )
    rounding, boxes_prune = draw(st.sampled_from([1e-4, 0.007, 0.3])), draw(st.booleans())

    def cheapest(trial, limits, most, *_):
        return min(rank, most), dtype, rounding

    def choose(*arguments):
        with mock.patch.object(projection, "_cheapest_filter", cheapest):
            return projection.choose_projection(*arguments)._replace(boxes_prune=boxes_prune)

    return mock.patch.object(plan, "choose_projection", choose)


@pytest.fixture(autouse=True)
def early_parts(monkeypatch):
    monkeypatch.setattr(parts, "_FEWEST_ROWS", 200)
    monkeypatch.setattr(index, "_WORTH_PARTS", 200)


@given(data=st.data(), X=wide_points, chosen=filters())
def test_ranges_neighbours_and_spanning_trees(data, X, chosen):
    metric = data.draw(st.sampled_from(["euclidean", "cosine"]))
    common = {"metric": metric, "algorithm": "brute", "n_jobs": data.draw(st.sampled_from([1, 4]))}
    apart, k = distances(X, X, metric), data.draw(st.integers(1, min(len(X), 20)))
    eps, alpha = data.draw(clouds.eps_among(apart)), data.draw(st.sampled_from([1, 0.7, 2]))
    with chosen:
        assert_textbook(DBSCAN(eps, min_samples=k, **common).fit(X), apart <= eps)
        assert_nearest(knn(X, k, queries=X[::7], **common), apart[::7])
        np.fill_diagonal(apart, 0)
        assert_nearest(knn(X, k, **common), apart)
        gaps = HDBSCAN(2, k, alpha=alpha, **common).fit(X)._model.dendrogram.gaps
    cores = np.sort(apart)[:, k - 1]
    assert_array_equal(
        np.sort(gaps), np.sort(brute_order(np.maximum(apart / alpha, cores), cores)[1])
    )


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
def test_the_longest_rows_of_codes_do_not_overflow(dtype, monkeypatch):
    monkeypatch.setattr(projection, "_cheapest_filter", lambda *_: (0, dtype, 0.01))
    signs = np.random.default_rng(0).choice([-1, 1], 150_000)
    X = np.float32([1, -1, 1.001, -1.001, 0.5, -0.5])[:, None] * signs
    assert_array_equal(knn(X, 2, algorithm="brute")[0][:, 1], [2, 3, 0, 1, 0, 1])


def test_threads_that_share_lists_lose_nothing():
    X = np.random.default_rng(1).normal(size=(3000, 40))
    apart = distances(X, X)
    for _ in range(3):
        assert_nearest(knn(X, 12, n_jobs=8), apart)


@pytest.mark.parametrize(("k", "alpha"), [(1, 1), (2, 0.7), (6, 1), (6, 2), (60, 1)])
@pytest.mark.parametrize("width", [3, 40])
def test_many_zero_rows(k, alpha, width):
    rng = np.random.default_rng(k)
    X = rng.normal(size=(400, width)) * (rng.random((400, 1)) < 0.12 * (1 + 5 * (k < 9)))
    apart, common = distances(X, X, "cosine"), {"metric": "cosine"}
    common |= {"algorithm": "brute"} if width > 3 else {}
    assert_nearest(knn(X, k, queries=X, **common), apart)
    np.fill_diagonal(apart, 0)
    assert_nearest(knn(X, k, **common), apart)
    cores, tree = np.sort(apart)[:, k - 1], HDBSCAN(2, k, alpha=alpha, **common).fit(X)._model
    assert_array_equal(tree.core_distances, cores)
    weights = brute_order(np.maximum(apart / alpha, cores), cores)[1]
    assert_array_equal(np.sort(tree.dendrogram.gaps), np.sort(weights))
    swept = sweep(X, k, **common)
    for eps in 0.7, 1, 1.1:
        assert_array_equal(swept.labels(eps), flood(apart <= eps, k)[1])
    if k > 1:
        assert_array_equal(
            OPTICS(min_samples=k, **common).fit(X).ordering_, brute_order(apart, cores)[0]
        )


def test_zero_rows_are_not_searched_one_by_one():
    X = np.random.default_rng(0).normal(size=(3000, 40)) * (np.arange(3000) % 2)[:, None]
    with ThreadPool() as pool:
        built = index.build_index(X, make_metric("cosine"), pool, k=5, merge_duplicates=True)
    assert built.size == 1500 + 6
