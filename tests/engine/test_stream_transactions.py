"""A stream under Ctrl-C, failures and threads."""

import copy
import pickle
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal

from densescan import DBSCAN, StreamingDBSCAN, load
from densescan.engine.streams import clusters
from tests.support.interruptions import count_lines, interrupted


def state(model):
    return model.ids_, model.core_sample_indices_, model.labels_, model.events_


def assert_like_a_refit(model, X):
    fresh = DBSCAN(model.eps, min_samples=model.min_samples).fit(X)
    cores = fresh.core_sample_indices_
    assert_array_equal(model.core_sample_indices_, cores)
    pairs = set(zip(model.labels_[cores], fresh.labels_[cores], strict=True))
    assert len(pairs) == len(set(model.labels_[cores])) == fresh.labels_.max() + 1


@pytest.fixture
def press_ctrl_c():
    """A shell's background job starts with SIGINT ignored, so the handler is set here."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_a_large_insert_that_fails_leaves_no_trace(error, monkeypatch, tmp_path):
    def fail(*_):
        raise error

    X = np.random.default_rng(0).random((40_000, 2))
    model = StreamingDBSCAN(0.01).fit(X[:2000])
    before = state(model)
    with monkeypatch.context() as patch, pytest.raises(error):  # noqa: PT012
        patch.setattr(clusters, "run_dbscan", fail)
        model.insert(X[2000:])
    model.save(tmp_path / "state")
    assert_equal(state(model), before)
    assert_equal(state(load(tmp_path / "state"))[:3], before[:3])
    assert_array_equal(model.insert(X[2000:]), np.arange(2000, 40_000))
    assert_like_a_refit(model, X)


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs signals for one thread")
def test_ctrl_c_reaches_an_update_that_is_running(press_ctrl_c, monkeypatch):
    X = np.random.default_rng(0).random((3000, 8))
    model, update, outcomes = StreamingDBSCAN(0.4).fit(X[:2990]), clusters.steps.update, []
    before = state(model)

    def update_once_stopped(indexes, points, work, *slots):
        press_ctrl_c()
        give_up = time.monotonic() + 60  # So that a fault fails the test, and does not hang it.
        while not work.counts[clusters.steps.STOPPED] and time.monotonic() < give_up:
            time.sleep(0.001)
        update(indexes, points, work, *slots)
        outcomes.append(work.counts[clusters.steps.FAILED])

    monkeypatch.setattr(clusters, "BRIEF_WORK", 0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(clusters.steps, "update", update_once_stopped)
        model.insert(X[2990:])
    assert outcomes == [1]
    assert_equal(state(model), before)
    model.insert(X[2990:])
    assert_like_a_refit(model, X)


@pytest.mark.parametrize("method", ["fit", "partial_fit", "fit_predict", "labels_"])
def test_every_call_is_whole_or_nothing(method):
    def call(model):
        return model.labels_ if method == "labels_" else getattr(model, method)(rows)

    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.random((50, 2)), columns=["a", "b"])
    start = StreamingDBSCAN(0.1, min_samples=3, window=120)
    if method != "partial_fit":
        start.fit(rng.random((120, 2))).remove([3, 4])
    call(copy.deepcopy(start))  # A first call runs more lines, to load the kernels.
    lines = count_lines(call, copy.deepcopy(start))
    for line in [*rng.integers(0, lines, 25), *range(lines - 10, lines)]:
        model = copy.deepcopy(start)
        assert interrupted(call, model, line)
        assert vars(model).keys() == vars(start).keys()
        assert_equal(state(model), state(start))


def test_threads_take_turns():
    X = np.random.default_rng(0).random((4000, 2))
    model = StreamingDBSCAN(0.02)

    def work(batch):
        ids = model.insert(batch)
        model.remove(ids[:2])
        model.predict(batch)
        assert len(pickle.loads(pickle.dumps(model)).labels_) >= len(batch) - 2
        return ids

    with ThreadPoolExecutor(4) as pool:
        ids = np.array(list(pool.map(work, np.split(X, 100))))
    assert_array_equal(np.sort(ids, axis=None), np.arange(4000))
    assert_array_equal(model.ids_, np.sort(ids[:, 2:], axis=None))
    assert_like_a_refit(model, X[np.argsort(ids, axis=None)][model.ids_])
