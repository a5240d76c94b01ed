"""Rounded data, whose pairs lie exactly eps apart: the right labels, from few exact distances."""

import ctypes

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from densescan import DBSCAN, StreamingDBSCAN
from densescan.metrics import exact
from tests.support.oracle import assert_textbook, distances, nearest_core_labels

METRICS = [
    {"metric": "euclidean"},
    {"metric": "euclidean", "periodic": [0.004, None, None]},
    {"metric": "seuclidean", "metric_params": {"V": np.array([1.0, 4.0, 9.0])}},
    {"metric": "chebyshev"},
    {"metric": "geo"},
    {"metric": "cosine"},
]


def rounded(rng, n, spread=0.002):
    return np.round(48 + spread * rng.normal(size=(n, 2)), 3)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("options", METRICS, ids=lambda options: "-".join(map(str, options)))
def test_labels_and_predictions_are_the_oracles(options, seed, eager_threads):
    rng, n = np.random.default_rng(seed), 1500
    X, times = rounded(rng, n, 0.0008), rng.random(n)
    if options["metric"] != "geo":
        X = np.column_stack([X, rng.random(n) * 0.002 if seed % 3 == 2 else np.ones(n)])
    X = X.astype(np.float32 if seed == 1 else np.float64)
    step = X[:1] * 1
    step[0, 0] = np.round(step[0, 0] + 0.001, 3)
    eps, apart = distances(X[:1], step, **options).item(), distances(X, X, **options)
    if options["metric"] == "chebyshev":  # Its ties need no times, and that spares a compilation.
        times = None
    else:
        apart[abs(times[:, None] - times) > 0.6] = np.inf
        options = options | {"time_eps": 0.6}
    weights = rng.choice([0.1, 1, 2], n) if seed % 2 else None
    model = DBSCAN(eps, min_samples=[5, 300, 60][seed % 3], **options)
    if options["metric"] == "euclidean":
        model.set_params(algorithm=["grid", "brute", "r_tree", "kd_tree"][seed % 4])
    model.fit(X, sample_weight=weights, times=times)
    assert_textbook(model, apart <= eps, weights)
    assert_array_equal(model.predict(X, times=times), nearest_core_labels(model, apart, eps))


def test_a_tie_between_heaps_goes_to_the_lowest_row_in_time():
    rng = np.random.default_rng(0)
    X, times = rng.choice([0.0, 2.0], (6000, 1)), rng.random(6000)
    model = DBSCAN(1, time_eps=0.3).fit(X, times=times)
    asked = rng.random(1100) * 1.4 - 0.2
    first = (abs(asked[:, None] - times) <= 0.3).argmax(axis=1)
    assert_array_equal(model.predict(np.ones((1100, 1)), times=asked), model.labels_[first])


@pytest.fixture
def exact_distances(monkeypatch):
    """Counts the calls of the reference formula."""
    signature = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
    formula, calls = signature(exact._address()), [0]

    @signature
    def counted(*arguments):
        calls[0] += 1
        return formula(*arguments)

    monkeypatch.setattr(exact, "_address", lambda: ctypes.cast(counted, ctypes.c_void_p).value)
    return calls


def with_times(X, times, **options):
    return DBSCAN(options.pop("eps", 0.001), time_eps=0.25, n_jobs=1, **options).fit(X, times=times)


JOBS = {
    "times": with_times,
    "periodic": lambda X, times: with_times(X, times, periodic=[1, 1]),
    "geo": lambda X, times: with_times(X, times, metric="geo", eps=111.195),
    "groups and weights": lambda X, times: DBSCAN(0.001, time_eps=0.25, n_jobs=1).fit(
        X, sample_weight=times, times=times, groups=np.arange(len(X)) % 2
    ),
    "predict": lambda X, times: with_times(X, times, eps=0.0009).predict(
        X[::40], times=times[::40]
    ),
    "stream": lambda X, times: StreamingDBSCAN(0.001, n_jobs=1).fit(X).labels_,
}


@pytest.mark.parametrize("job", JOBS)
def test_exact_distances_are_few(job, exact_distances):
    rng, n = np.random.default_rng(0), 20_000
    JOBS[job](rounded(rng, n, 0.001), rng.random(n))
    assert 0 < exact_distances[0] < 15 * n  # Each row has about 2,000 pairs at eps.
