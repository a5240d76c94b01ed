"""A long exact search of wide rows says so, shows its progress, and stops when interrupted."""

import itertools
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from densescan import DBSCAN, HDBSCAN, knn
from densescan.runtime import progress, threads
from densescan.search.tree import walk

X = np.random.default_rng(0).normal(size=(20_000, 64)).astype(np.float32)


@pytest.fixture
def slow_clock(monkeypatch):
    """Each look at a running step seems to come an hour after the last."""
    monkeypatch.setattr(
        threads, "time", SimpleNamespace(monotonic=itertools.count(0, 3600).__next__)
    )
    monkeypatch.setattr(threads, "_SIGNAL_CHECK_SECONDS", 0.0005)


@pytest.mark.usefixtures("slow_clock")
@pytest.mark.parametrize("call", [DBSCAN(7).fit, HDBSCAN().fit, lambda X: knn(X, 3)])
def test_auto_says_once_how_long_it_will_take(call):
    with pytest.warns(
        UserWarning, match=r"20,000 rows will take about \d+ \w+ more.*'ivf'"
    ) as told:
        call(X)
    assert len(told) == 1


@pytest.mark.usefixtures("slow_clock")
@pytest.mark.parametrize(
    "options", [{"algorithm": "brute"}, {"algorithm": "ivf"}, {"metric": "manhattan"}]
)
def test_it_is_silent_if_ivf_is_no_choice(options, recwarn):
    DBSCAN(7, **options).fit(X)
    assert not recwarn.list


def test_the_pace_leaves_out_the_wait_for_the_first_progress(monkeypatch):
    monkeypatch.setattr(
        threads, "time", SimpleNamespace(monotonic=iter([0, 50, 51, 54, 60]).__next__)
    )
    pace = threads._Pace()
    told = [pace.whole_step(share) for share in (0, 0.125, 0.15, 0.25, 0.5)]
    assert told == [None, None, None, 32, None]


def test_ivf_shows_its_steps(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    knn(X, 3, algorithm="ivf", verbose=True)
    shown = capsys.readouterr().err
    for step in "Preparing the rows", "into parts", "Finding nearest", "Measuring distances":
        assert step in shown


def test_ctrl_c_stops_the_threads_of_a_probing_search(monkeypatch):
    scan, wait, counters, started = walk.scan, threads.wait, [], threading.Event()

    def held_scan(*arguments):
        counters.append(arguments[-1])
        started.set()
        released.wait()
        scan(*arguments)
        finished.set()

    def interrupted_wait(*arguments):
        if started.is_set():
            raise KeyboardInterrupt
        return wait(*arguments)

    released, finished = threading.Event(), threading.Event()
    monkeypatch.setattr(walk, "scan", held_scan)
    monkeypatch.setattr(threads, "wait", interrupted_wait)
    try:
        with pytest.raises(KeyboardInterrupt):
            knn(X, 3, algorithm="ivf", n_jobs=1)
    finally:
        released.set()
    assert finished.wait(100)
    assert counters[0][walk.NEXT_LEAF] < len(X) / 32 / 4  # It stopped in its first batch.
