"""Inputs for HDBSCAN, OPTICS and the sweep, and their order by brute force."""

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st
from scipy.sparse import csr_array

from tests.support import clouds
from tests.support.oracle import distances


@st.composite
def jobs(draw):
    """The input, its metric, all its distances, and min_samples."""
    kind = draw(
        st.sampled_from(
            ["euclidean"] * 3 + ["cosine", "manhattan", "geo", "precomputed", "sparse", "heaps"]
        )
    )
    sizes = (
        st.one_of(st.integers(2, 200), st.just(1100))
        if kind == "euclidean"
        else st.integers(2, 200)
    )
    X = draw(
        clouds.degrees()
        if kind == "geo"
        else clouds.points(st.sampled_from([1, 2, 3, 9, 70]), sizes)
    )
    if kind == "heaps":
        X = draw(clouds.seeds).poisson(0.3, (1100, 2))
    if kind == "sparse":
        X = X * (draw(clouds.seeds).random(X.shape) < 0.15)
    assume(len(X) > 1)
    metric = (
        kind
        if kind in ("cosine", "manhattan", "geo")
        else draw(st.sampled_from(["euclidean", "euclidean", "cosine"]))
    )
    D = distances(X, X, metric)
    np.fill_diagonal(D, 0)
    if kind == "precomputed":
        X, metric = (
            draw(st.sampled_from([D, csr_array((D.ravel(), np.indices(D.shape).reshape(2, -1)))])),
            kind,
        )
    k = draw(st.one_of(st.integers(2, min(8, len(D))), st.integers(2, len(D))))
    return csr_array(X) if kind == "sparse" else X, metric, D, k


def brute_order(weights, cores, max_eps=np.inf):
    reach, before, order = np.full(len(cores), np.inf), np.full(len(cores), -1), []
    left = np.ones(len(cores), bool)
    while left.any():
        row = np.flatnonzero(left)[reach[left].argmin()]
        order.append(row)
        left[row] = False
        offers = np.where(weights[row] <= max_eps, np.maximum(weights[row], cores[row]), np.inf)
        better = left & (offers < reach)
        reach[better], before[better] = offers[better], row
    return order, reach, before
