"""Threads, forks, signals, imports, the compile cache and memory."""

import collections
import multiprocessing
import os
import pydoc
import shutil
import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info

import densescan
from densescan import DBSCAN
from densescan.runtime.jit import compiler
from densescan.runtime.threads import ThreadPool

GRID = np.indices((100, 100)).reshape(2, -1).T


def fit_grid(algorithm):
    labels = DBSCAN(1, min_samples=3, n_jobs=-1, algorithm=algorithm).fit_predict(GRID)
    assert not labels.any()


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=os.environ | environment, text=True, timeout=200)


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
@pytest.mark.parametrize("algorithm", ["grid", "brute"])
def test_forks_loops_and_threads(algorithm, eager_threads):
    fit_grid(algorithm)
    state = threadpool_info(), np.geterr(), os.sched_getaffinity(0)
    child = multiprocessing.get_context("fork").Process(target=fit_grid, args=[algorithm])
    child.start()
    child.join(60)
    assert child.exitcode == 0
    for threads in (1, 4):
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(fit_grid, [algorithm] * 200))
    assert (threadpool_info(), np.geterr(), os.sched_getaffinity(0)) == state


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "geo"])
def test_inputs_are_left_alone(metric, algorithm):
    X, weights = np.random.default_rng(0).random((2, 500, 2))
    copies = X.copy(), weights.copy()
    model = DBSCAN(0.1, metric=metric, algorithm=algorithm).fit(X, sample_weight=weights[:, 0])
    assert_array_equal((X, weights), copies)
    assert X.flags.writeable
    assert not np.shares_memory(model.components_, X)


def test_memory_does_not_depend_on_eps():
    X = np.random.default_rng(0).random((300_000, 2))
    DBSCAN().fit(X[:100])
    for eps in (1e-4, 0.01, 2):
        tracemalloc.start()
        DBSCAN(eps).fit(X)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 100 * len(X)


def test_joblib_workers_limit_the_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (ThreadPool().size, ThreadPool(-1).size, ThreadPool(3).size) == (1, 1, 3)


def test_ctrl_c_stops_a_fit_of_hours():
    code = """
import threading, numpy as np, densescan
from densescan.algorithms.dbscan import count_neighbours as count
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


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [(["--help"], "numba"), (["cluster", "{}", "--eps", "1"], "sklearn")],
)
def test_the_command_loads_only_what_it_needs(arguments, unwanted, tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((100_000, 2)))
    arguments = [argument.format(tmp_path / "x.npy") for argument in arguments]
    code = f"""
import atexit, sys
atexit.register(lambda: print({unwanted!r} in sys.modules))
from densescan.cli.main import main
sys.exit(main({arguments!r}))
"""
    assert python(code).endswith("False\n")


COUNT_COMPILATIONS = """
import densescan, numpy as np
from numba.core import event
with event.install_recorder("numba:compile") as compilations:
    print({}, len(compilations.buffer))
"""
DISTANCE = COUNT_COMPILATIONS.format("densescan.distance([0], [2])")


def test_a_later_process_compiles_nothing():
    DBSCAN(1, min_samples=1).fit([[0.0, 0.0]])
    fit = "densescan.DBSCAN(1, metric='cosine').fit_predict(np.eye(3, dtype='f4'), None, [9] * 3)"
    assert python(COUNT_COMPILATIONS.format(fit)) == "[0 0 0] 0\n"


def test_a_read_only_install_and_an_edited_one(tmp_path):
    package = tmp_path / "densescan"
    shutil.copytree(Path(densescan.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    # Permissions do not bind root, but nobody can make a folder where a file is.
    blocker = package / "metrics" / "__pycache__"
    blocker.touch()
    environment = {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": "", "HOME": str(blocker)}
    assert python(DISTANCE, XDG_CACHE_HOME=str(blocker), **environment).startswith("2.0 ")

    environment["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    python(DISTANCE, **environment)
    assert python(DISTANCE, **environment) == "2.0 0\n"
    with (package / "runtime" / "jit" / "lanes.py").open("a") as file:
        file.write("# A change to a file that kernels call into.\n")
    assert python(DISTANCE, **environment) != "2.0 0\n"


def test_a_damaged_cache_heals_itself(tmp_path):
    def emptied(content):
        return b""

    def cut_short(content):
        return content[: len(content) // 2]

    def partly_zeroed(content):
        return content[:300] + bytes(500) + content[800:]

    python(DISTANCE, NUMBA_CACHE_DIR=str(tmp_path))
    for pattern, damages in (("*.nbi", [emptied, cut_short]), ("*.nbc", [partly_zeroed, emptied])):
        for path, damage in zip(sorted(tmp_path.rglob(pattern)), damages, strict=True):
            path.write_bytes(damage(path.read_bytes()))
        distance, compilations = python(DISTANCE, NUMBA_CACHE_DIR=str(tmp_path)).split()
        assert (distance, int(compilations) > 0) == ("2.0", True)
    assert python(DISTANCE, NUMBA_CACHE_DIR=str(tmp_path)) == "2.0 0\n"


@pytest.mark.parametrize("has_home", [False, True])
def test_a_warm_cache_is_read_where_it_cannot_be_written(has_home, tmp_path):
    # Permissions do not bind root, so the child is shown the refusals that another user would meet.
    refusals = """
import os, tempfile
access, temporary = os.access, tempfile.TemporaryFile
locked = lambda path: "__pycache__" in str(path) or not os.environ["HAS_HOME"]
os.access = lambda path, mode: access(path, mode) and not (mode & os.W_OK and locked(path))
tempfile.TemporaryFile = lambda dir: temporary(dir="/dev/null" if locked(dir) else dir)
"""
    environment = {"NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": str(tmp_path)}
    python(DISTANCE, **environment)
    assert python(refusals + DISTANCE, HAS_HOME="1" if has_home else "", **environment) == "2.0 0\n"


def test_a_disabled_compiler_is_named():
    code = """
import densescan
for call in (densescan.DBSCAN().fit, densescan.HDBSCAN(2).fit, densescan.StreamingDBSCAN().insert):
    try:
        call([[0.0], [1.0], [2.0]])
    except OSError as error:
        print("NUMBA_DISABLE_JIT" in str(error))
"""
    assert python(code, NUMBA_DISABLE_JIT="1").split() == ["True"] * 3


def test_other_peoples_named_tuples_keep_their_fields():
    assert densescan.HDBSCAN(2).fit_predict([[0], [0], [9], [9]]).tolist() == [0, 0, 1, 1]
    names = sorted(compiler._METHOD_NAMES)
    assert {"candidates", "offer", "add", "bracket"} < set(names)
    read = numba.njit(eval(f"lambda given: ({', '.join(f'given.{name}' for name in names)})"))
    theirs = collections.namedtuple("Theirs", names)
    for values in (range(len(names)), [0.5, *range(1, len(names))]):
        assert read(theirs(*values)) == tuple(values)


def test_help_needs_no_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "densescan.dask", None)
    assert "class DBSCAN" in pydoc.plain(pydoc.render_doc("densescan"))
