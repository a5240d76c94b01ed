"""The GPU gives the CPU's labels and predictions."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import densescan
from densescan import DBSCAN
from densescan.gpu.search import batches
from tests.support import shapes
from tests.support.commands import write
from tests.support.gpu import assert_as_on_cpu, passes
from tests.support.known_cases import CASES, DIRECTIONS, col


def test_hard_cases(algorithm):
    gpu = {"device": "cuda", "algorithm": algorithm}
    for X, eps, min_samples, labels in CASES.values():
        assert_array_equal(DBSCAN(eps, min_samples=min_samples, **gpu).fit_predict(X), labels)
    model = DBSCAN(1, min_samples=3, **gpu)
    model.fit(col(9, 0, 0.5, 5, 5.5, 20), sample_weight=[3, 2, 1, 4, -2, 0])
    assert_array_equal(model.labels_, [0, 1, 1, -1, -1, -1])
    model.fit(col(0, 0.25, 0.5, 2, 2.25, 2.5, 2.75, 3.75))
    assert_array_equal(model.predict(col(1.125, 1.375, -1, 4.5, 1.25)), [0, 1, 0, -1, 0])
    model = DBSCAN(1, min_samples=1, **gpu).fit(np.zeros((10, 1)), sample_weight=[0.1] * 10)
    assert len(model.core_sample_indices_) == 10
    for eps, min_samples in [(0.1, 2), (0.1, 1), (1, 5)]:
        options = {"min_samples": min_samples, "metric": "cosine", "algorithm": algorithm}
        assert_as_on_cpu(DIRECTIONS, eps, new=[*DIRECTIONS, [2, -1]], **options)
    assert_as_on_cpu(np.zeros((3, 2)), min_samples=1, metric="cosine", new=[[1, 0], [0, 0]])


@pytest.mark.parametrize("algorithm", ["grid", "brute"])
@pytest.mark.parametrize("size", [1e-300, 1e-162, 1e154, 1e307])
def test_the_ends_of_the_float_range(size, algorithm):
    X = np.random.default_rng(0).integers(-9, 10, (50, 2)) * size
    for eps in (5e-324, size, 1.0, 1.7e308):
        assert_as_on_cpu(X, eps, min_samples=2, algorithm=algorithm, new=X[:9] / 2)


def test_a_chain_through_three_levels():
    X = np.random.default_rng(0).permutation(1060)[:, None] * 1.0
    X[X == 500] = -9
    assert assert_as_on_cpu(X, 1, min_samples=3, new=X[:40] + 0.5).labels_.max() == 1


@pytest.mark.parametrize(("way", "n"), [("listed", 900), ("listed", 600), ("searched", 300)])
def test_many_tiles(way, n):
    """An even and an odd number of them, which pair off differently."""
    X = shapes.blobs(np.random.default_rng(3), n, 70)
    with passes(way):
        model = assert_as_on_cpu(X, 10, weights=np.arange(n) % 3, new=X[:200] + 0.3)
    assert model.algorithm_ == "brute"
    assert 0 < len(model.core_sample_indices_) < n


@pytest.mark.parametrize(("n", "surplus"), [(1060, 0), (200, 1)])
def test_whole_nodes_are_counted_with_negative_weights(n, surplus):
    rng = np.random.default_rng(0)
    X, weights = rng.random((n, 1)), rng.choice([-1.0, 1], n, p=[0.3, 0.7])
    model = assert_as_on_cpu(X, 2, min_samples=int(weights.sum()) + surplus, weights=weights)
    assert len(model.core_sample_indices_) == (0 if surplus else n)


def test_heaps_that_lie_eps_apart_are_merged(monkeypatch):
    measured = []
    measure = batches.measure
    monkeypatch.setattr(batches, "measure", lambda *a: measured.append(len(a[3])) or measure(*a))
    X = np.random.default_rng(0).integers(4, size=(5000, 1)) * 0.1
    assert_as_on_cpu(X, 0.1, min_samples=3000, new=X[:30] + 0.05)
    assert 0 < sum(measured) < 200


@pytest.mark.parametrize("algorithm", ["grid", "brute"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "minkowski", "cosine", "geo"])
def test_rows_that_two_clusters_reach(metric, algorithm):
    X = np.indices((6, 6)).reshape(2, -1).T + np.array([40.0, 7])
    new = np.vstack([X + 0.5, X + np.random.default_rng(0).random(X.shape)])
    eps = 0.9 * densescan.distance(X[0], X[1], metric, p=3)
    assert_as_on_cpu(X, eps, min_samples=1, metric=metric, p=3, algorithm=algorithm, new=new)


def test_a_saved_model_needs_no_gpu(resident, tmp_path):
    X = resident(col(0, 0.5, 5, 5.5, 9))
    DBSCAN(1, min_samples=2, device="cuda").fit(X).save(tmp_path / "model")
    code = (
        "import sys, densescan; model = densescan.load(sys.argv[1]);"
        "print(model.predict([[5.2], [0.1], [9]]), 'torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path / "model"], text=True)
    assert output.strip() == "[ 1  0 -1] False"
    assert_array_equal(
        densescan.load(tmp_path / "model").set_params(device="cuda").predict([[5]]), [1]
    )


def test_the_command(run):
    write("in.csv", "x,y\n0,0\n0,1\n5,5\n5,6\n9,0\n")
    line = "cluster in.csv --eps 0.6 --min-samples 2 --scale standard --device cuda"
    facts = run(f"{line} --save model --json").facts
    assert (facts["clusters"], facts["noise"]) == (2, 1)
    assert facts["settings"]["device"] != "cpu"
    assert run("predict model in.csv --device cuda --json").facts["clustered"] == 4
    assert run(f"{line} --method hdbscan").refused("--device cuda does not go with --method")
    assert run(f"{line} --by x").refused("--device cuda does not go with --by")
    assert run("cluster in.csv --method hdbscan --min-samples 2 --save other").status == 0
    assert run("predict other in.csv --device cuda").refused("does not go with HDBSCAN")
    assert run("cluster in.csv --device tpu").refused("device 'tpu' is unknown")
