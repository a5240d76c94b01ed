"""Tensors and CuPy arrays go in and come back, with little traffic to the host."""

import contextlib
import pickle
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import densescan
from densescan import DBSCAN
from densescan.gpu.search import batches
from tests.support.gpu import assert_as_on_cpu, interpreter_only
from tests.support.known_cases import col


@pytest.mark.parametrize("name", ["auto", "cpu", "cuda", "torch"])
def test_tensors_come_back_as_tensors(name, resident, tmp_path):
    rows = [[0, 0], [0, 1], [5, 5], [5, 6], [9, 0]]
    X = resident(rows, dtype=torch.float32, requires_grad=True)
    model = DBSCAN(1, min_samples=2, device=name).fit(X, sample_weight=resident([1] * 5))
    assert (model.device_ == "cpu") == (name in ("auto", "cpu"))
    results = model.labels_, model.core_sample_indices_, model.components_, model.predict(X)
    expected = [0, 0, 1, 1, -1], [0, 1, 2, 3], rows[:4], [0, 0, 1, 1, -1], [0, 0, 1, 1, 1]
    for result, values in zip([*results, model.assign_noise()], expected, strict=True):
        assert result.device == X.device
        assert result.tolist() == values
    assert isinstance(model.predict(rows), np.ndarray)
    assert model.predict(X[:0]).tolist() == []
    assert_array_equal(model.summary()["size"], [2, 2])
    assert b"torch._" not in pickle.dumps(model)
    assert pickle.loads(pickle.dumps(model)).predict(X).tolist() == expected[0]
    assert X.tolist() == rows


@pytest.mark.parametrize(("width", "metric"), [(2, "euclidean"), (384, "cosine")])
def test_a_fit_asks_little_of_the_host(width, metric, resident, monkeypatch):
    from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

    calls, run = [], type(batches.walk).run

    class Counter(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), options=None):
            calls.append(function.overloadpacket.__name__)
            return function(*arguments, **options or {})

    def uncounted(*arguments, **options):  # The interpreter makes calls of its own.
        with _disable_current_modes():
            return run(*arguments, **options)

    monkeypatch.setattr(type(batches.walk), "run", uncounted)
    X = np.random.default_rng(0).integers(30, size=(200, width)).astype("f4")
    eps = np.sort(densescan.distance(X[0], X, metric))[3]  # So that some pairs are unsure.
    X = resident(X)
    with Counter():
        DBSCAN(eps, metric=metric, device="cuda").fit(X)
    # An array's way to the device or back counts once, whether or not there is a card to copy to.
    calls = [name for name in calls if name != "_to_copy"]
    assert 20 < len(calls) <= 40
    assert 1 + calls.count("_local_scalar_dense") + calls.count("nonzero") <= 6  # With the sample.


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "uint8", "int64", "bool"])
def test_types_and_strides_of_tensors(dtype, resident):
    X = resident([[0, 0, 1, 1], [0, 0, 1, 1], [1, 1, 0, 1]], dtype=getattr(torch, dtype)).T
    for name in ("cuda", "cpu"):
        assert DBSCAN(min_samples=2, device=name).fit_predict(X).tolist() == [0, 0, -1, -1]


def test_the_rest_of_the_library_takes_tensors(resident):
    X = resident([[0.0, 0], [0, 1], [1, 0], [5, 5], [5, 6], [6, 5]])
    labels = DBSCAN(1, min_samples=2, device="cuda").fit_predict(X)
    assert densescan.scores.evaluate(X, labels, labels)["ari"] == 1
    assert densescan.scores.dbcv(X, labels) > 0.5
    assert_array_equal(densescan.HDBSCAN(3).fit(X).predict(X), [0, 0, 0, 1, 1, 1], strict=True)
    model = DBSCAN(9, min_samples=2, time_eps=1).fit(X, times=labels, groups=labels)
    assert model.labels_.equal(labels)
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots()
    assert densescan.plot.clusters(X, labels, ax=axes).has_data()


def test_reversed_views_of_one_row_or_column():
    X = col(0, 0.5, 5)
    assert_as_on_cpu(X[:, ::-1], min_samples=2, new=X[::-1][:1])


@interpreter_only
def test_cupy_arrays_come_back_as_cupy_arrays(monkeypatch):
    class Array(np.ndarray):
        device = contextlib.nullcontext()
        device.id = 0

        def get(self):
            return np.array(self)

    def from_dlpack(tensor):
        return np.from_dlpack(tensor).view(Array)

    cupy = SimpleNamespace(ndarray=Array, from_dlpack=from_dlpack, asarray=lambda a: a.view(Array))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(torch, "from_dlpack", torch.from_numpy)
    X = col(9, 5.5, 5, 0.5, 0).view(Array)[::-1]
    for name in ("cuda", "cpu"):
        model = DBSCAN(1, min_samples=2, device=name).fit(X)
        for labels in (model.labels_, model.predict(X)):
            assert isinstance(labels, Array)
            assert labels.tolist() == [0, 0, 1, 1, -1]


@pytest.mark.parametrize(("metric", "eps"), [("euclidean", 0.03), ("geo", 3000), ("cosine", 1e-5)])
def test_nothing_of_size_n_comes_to_the_host(metric, eps, resident, monkeypatch):
    crossed, to_host = [], torch.Tensor.cpu
    monkeypatch.setattr(torch.Tensor, "cpu", lambda t: crossed.append(len(t)) or to_host(t))
    rng = np.random.default_rng(0)
    X, weights = resident(rng.random((400, 2))), resident(rng.choice([0.1, 1, 1e-40], 400))
    model = DBSCAN(eps, min_samples=1, metric=metric, device="cuda").fit(X, sample_weight=weights)
    assert model.predict(X[:300]).max() > 0
    assert max(crossed) <= 257
