"""Input past a limit is refused from its shape, before any of it is converted."""

import tracemalloc

import dask.array as da
import numpy as np
import pytest
from scipy.sparse import coo_array

import densescan
from densescan import DBSCAN, HDBSCAN, OPTICS, scores
from densescan.dask import dbscan as dask_dbscan
from densescan.plot.view import view_of

TALL = np.broadcast_to(np.int8(0), (2_100_000_000, 1))
WIDE = np.broadcast_to(False, (1000, 1_000_001))
CALLS = {
    "DBSCAN": DBSCAN().fit,
    "HDBSCAN": HDBSCAN().fit,
    "OPTICS": OPTICS(metric="jaccard").fit,
    "predict": lambda X: DBSCAN().fit([[0]]).predict(X),
    "sweep": densescan.sweep,
    "distance": lambda X: densescan.distance(X, [0]),
    "scores": lambda X: scores.dbcv(X, [0]),
    "plot": lambda X: view_of(X, [0]),
}


def assert_refused_cheaply(call, message):
    with pytest.raises(ValueError, match=message):
        call()  # A first call may import libraries and load kernels, which takes memory too.
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            call()
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("call", CALLS.values(), ids=list(CALLS))
@pytest.mark.parametrize(
    "X",
    [TALL, WIDE, da.zeros(WIDE.shape, dtype="i1"), coo_array(TALL.shape)],
    ids=["tall", "wide", "lazy", "sparse"],
)
def test_points(call, X):
    assert_refused_cheaply(lambda: call(X), "the limit is")


def test_lists_and_dask():
    rows = [[0] * 1_000_001] * 1000
    assert_refused_cheaply(lambda: DBSCAN().fit(rows), "the limit is")
    assert_refused_cheaply(lambda: dask_dbscan(da.zeros(WIDE.shape), 1), "the limit is")


@pytest.mark.parametrize("name", ["sample_weight", "times", "groups"])
def test_columns_of_another_length(name):
    model = DBSCAN(time_eps=1 if name == "times" else None)
    assert_refused_cheaply(lambda: model.fit([[0]], **{name: TALL[:, 0]}), "X has 1 rows")


@pytest.mark.parametrize("model", [HDBSCAN(), OPTICS(), HDBSCAN(algorithm="hnsw")])
@pytest.mark.parametrize("n", [0, 1, 3])
def test_too_few_rows(model, n):
    with pytest.raises(ValueError, match=r"sample|does not go with"):
        model.fit(np.zeros((n, 2)))
