"""What only a real GPU can show: races, size, streams, and arrays that are truly there."""

import os

import clouds
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from densescan import DBSCAN

if os.environ.get("TRITON_INTERPRET") == "1":
    pytest.skip("needs a GPU", allow_module_level=True)
torch = pytest.importorskip("torch")

MILLION, RUNS = 10**6, 20
INPUTS = {
    "chain": (lambda rng: rng.permutation(MILLION)[:, None] * 1.0, 1, 2, "euclidean"),
    "identical": (lambda rng: np.ones((MILLION, 2)), 0.1, 10, "euclidean"),
    "all within eps": (lambda rng: rng.random((MILLION, 2)), 2, 10, "euclidean"),
    "ten billion pairs": (
        lambda rng: rng.random((180_000, 2)) + 10 * np.repeat([0, 1, 2], 60_000)[:, None],
        1.5,
        10,
        "euclidean",
    ),
    "percolating": (lambda rng: rng.random((MILLION, 2), "f4"), 0.0013, 5, "euclidean"),
    "lattice": (lambda rng: clouds.lattice(rng, MILLION, 3), 1, 6, "manhattan"),
    "heavy tails": (lambda rng: clouds.heavy_tails(rng, MILLION, 2), 0.01, 8, "euclidean"),
    "places": (lambda rng: clouds.blobs(rng, MILLION, 2), 3000, 10, "geo"),
    "wide and sparse": (lambda rng: clouds.blobs(rng, 50_000, 50), 7.5, 5, "euclidean"),
    "wide and dense": (lambda rng: clouds.blobs(rng, 50_000, 384), 0.03, 5, "cosine"),
    "wide ties": (lambda rng: rng.integers(2, size=(30_000, 100)) * 1.0, 33**0.5, 5, "euclidean"),
}


@pytest.mark.parametrize(
    ("make", "eps", "min_samples", "metric"), INPUTS.values(), ids=list(INPUTS)
)
def test_every_run_gives_the_cpu_labels(make, eps, min_samples, metric):
    X = make(np.random.default_rng(0))
    expected = DBSCAN(eps, min_samples=min_samples, metric=metric).fit(X)
    model = DBSCAN(eps, min_samples=min_samples, metric=metric, device="cuda")
    points, precision = torch.tensor(X, device="cuda"), torch.get_float32_matmul_precision()
    try:
        for run in range(RUNS):
            torch.set_float32_matmul_precision(("highest", "high")[run % 2])
            assert_array_equal(model.fit_predict(points).cpu(), expected.labels_)
    finally:
        torch.set_float32_matmul_precision(precision)
    assert_array_equal(model.predict(X[:20_000] * 0.999), expected.predict(X[:20_000] * 0.999))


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
