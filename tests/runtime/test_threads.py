"""Threads under forks, other pools and Ctrl-C."""

import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from densescan import DBSCAN
from densescan.runtime.threads import ThreadPool

GRID = np.indices((100, 100)).reshape(2, -1).T


def fit_grid(algorithm):
    labels = DBSCAN(1, min_samples=3, n_jobs=-1, algorithm=algorithm).fit_predict(GRID)
    assert not labels.any()


def process_state():
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    return threadpool_info(), np.geterr(), cores


@pytest.mark.skipif(sys.platform != "linux", reason="Windows has no fork, and macOS no safe one")
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
@pytest.mark.parametrize("algorithm", ["grid", "brute"])
def test_a_forked_child_fits(algorithm, eager_threads):
    fit_grid(algorithm)
    state = process_state()
    child = multiprocessing.get_context("fork").Process(target=fit_grid, args=[algorithm])
    child.start()
    child.join(60)
    assert child.exitcode == 0
    assert process_state() == state


@pytest.mark.parametrize("algorithm", ["grid", "brute"])
def test_loops_and_threads_leave_the_process_as_it_was(algorithm, eager_threads):
    fit_grid(algorithm)
    state = process_state()
    for threads in (1, 4):
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(fit_grid, [algorithm] * 200))
    assert process_state() == state


def test_joblib_workers_limit_the_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (ThreadPool().size, ThreadPool(-1).size, ThreadPool(3).size) == (1, 1, 3)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows sends no SIGINT to a process")
def test_ctrl_c_stops_a_fit_of_hours():
    code = """
import signal, threading, numpy as np, densescan
from densescan.algorithms.dbscan import count_neighbours as count
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
X = np.random.default_rng(0).random((1_000_000, 24))
model = densescan.DBSCAN(1.5, min_samples=10**6, algorithm="grid")
model.fit(X[:100])
walk = count.walk
count.walk = lambda *args: threading.Timer(0.2, print, ["walking"]).start() or walk(*args)
model.fit(X)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", code], text=True, **pipes) as child:
        try:
            assert child.stdout.readline() == "walking\n"
            child.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in child.communicate(timeout=30)[1]
        finally:
            child.kill()
