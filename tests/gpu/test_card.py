"""What only a real GPU can show: races, size, streams, and arrays that are truly there."""

import os

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from sklearn.base import clone

from densescan import DBSCAN
from tests.support import shapes

if os.environ.get("TRITON_INTERPRET") == "1":
    pytest.skip("needs a GPU", allow_module_level=True)

MILLION, RUNS = 10**6, 20


def three_squares(rng):
    return rng.random((180_000, 2)) + 10 * np.repeat([0, 1, 2], 60_000)[:, None]


def bits(rng):
    return rng.integers(2, size=(30_000, 100)) * 1.0


# In these, many rows are a neighbour away from another role.
DELICATE = {
    "chain": (lambda rng: rng.permutation(MILLION)[:, None] * 1.0, 1, 3, "euclidean"),
    "percolating": (lambda rng: rng.random((MILLION, 2), "f4"), 0.0013, 5, "euclidean"),
    "crowded": (lambda rng: rng.normal(size=(MILLION, 3)).astype("f4"), 0.1, 100, "euclidean"),
    "lattice": (lambda rng: shapes.lattice(rng, MILLION, 3), 1, 6, "manhattan"),
    "rounded": (lambda rng: rng.normal(0, 9, (MILLION, 2)).round(), 1, 300, "euclidean"),
    "heavy tails": (lambda rng: shapes.heavy_tails(rng, MILLION, 2), 0.01, 8, "euclidean"),
    "places": (lambda rng: shapes.blobs(rng, MILLION, 2), 3000, 10, "geo"),
    "table": (lambda rng: shapes.blobs(rng, 200_000, 9), 4, 5, "manhattan"),
    "wide and sparse": (lambda rng: shapes.blobs(rng, 50_000, 50), 7, 5, "euclidean"),
    "wide and dense": (lambda rng: shapes.blobs(rng, 50_000, 384), 0.027, 1500, "cosine"),
    "wide ties": (bits, 33**0.5, 14, "euclidean"),
}
DEGENERATE = {
    "identical": (lambda rng: np.ones((MILLION, 2)), 0.1, MILLION),
    "all within eps": (lambda rng: rng.random((MILLION, 2)), 2, 10),
    "ten billion pairs": (three_squares, 1.5, 10),
    "ten billion pairs, each needed": (three_squares, 1.5, 60_000),
}


def assert_every_run_equals(expected, X, weights=None):
    model = clone(expected).set_params(device="cuda")
    points, precision = torch.tensor(X, device="cuda"), torch.get_float32_matmul_precision()
    try:
        for run in range(RUNS):
            torch.set_float32_matmul_precision(("highest", "high")[run % 2])
            model.fit(points, sample_weight=weights)
            assert_array_equal(model.core_sample_indices_.cpu(), expected.core_sample_indices_)
            assert_array_equal(model.labels_.cpu(), expected.labels_)
    finally:
        torch.set_float32_matmul_precision(precision)
    assert_array_equal(model.components_.cpu(), expected.components_)
    assert_array_equal(model.predict(X[:20_000] * 0.999), expected.predict(X[:20_000] * 0.999))


@pytest.mark.parametrize("weights", [None, [0.1, 0.5, 1, 2.4]], ids=["plain", "weighted"])
@pytest.mark.parametrize("name", DELICATE)
def test_every_run_gives_the_cpu_labels(name, weights):
    (make, eps, min_samples, metric), rng = DELICATE[name], np.random.default_rng(0)
    X = make(rng)
    weights = weights and rng.choice(weights, len(X))
    expected, narrower = (
        DBSCAN(radius, min_samples=min_samples, metric=metric).fit(X, sample_weight=weights)
        for radius in (eps, eps * 0.999)
    )
    assert len(narrower.core_sample_indices_) < len(expected.core_sample_indices_) < len(X)
    assert_every_run_equals(expected, X, weights)


@pytest.mark.parametrize("name", DEGENERATE)
def test_degenerate_inputs(name):
    make, eps, min_samples = DEGENERATE[name]
    X = make(np.random.default_rng(0))
    expected = DBSCAN(eps, min_samples=min_samples).fit(X)
    assert len(expected.core_sample_indices_) == len(X)
    assert_every_run_equals(expected, X)


def test_the_callers_stream_is_respected():
    with torch.cuda.stream(torch.cuda.Stream()):
        X, delay = torch.zeros((1000, 1), device="cuda"), torch.ones((8192, 8192), device="cuda")
        for _ in range(5):
            delay = delay @ delay
        X += 10 * torch.arange(1000, device="cuda")[:, None]
        assert DBSCAN(1, device="cuda").fit_predict(X).max() == -1


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_cupy(device):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        X = cupy.asarray([[0.0], [0.5], [5], [5.5], [9]])
        model = DBSCAN(1, min_samples=2, device=device).fit(X)
        for labels in (model.labels_, model.predict(X)):
            assert isinstance(labels, cupy.ndarray)
            assert labels.tolist() == [0, 0, 1, 1, -1]
