"""The cache of compiled kernels, in new processes."""

import shutil
import sys
from pathlib import Path

import pytest

import densescan
from densescan import DBSCAN
from tests.support.processes import python

COUNT_COMPILATIONS = """
import densescan, numpy as np
from numba.core import event
with event.install_recorder("numba:compile") as compilations:
    print({}, len(compilations.buffer))
"""
DISTANCE = COUNT_COMPILATIONS.format("densescan.distance([0], [2])")
finds_home_by_xdg = pytest.mark.skipif(
    sys.platform != "linux", reason="Numba follows XDG_CACHE_HOME only on Linux"
)


def test_a_later_process_compiles_nothing():
    DBSCAN(1, min_samples=1).fit([[0.0, 0.0]])
    fit = "densescan.DBSCAN(1, metric='cosine').fit_predict(np.eye(3, dtype='f4'), None, [9] * 3)"
    assert python(COUNT_COMPILATIONS.format(fit)) == "[0 0 0] 0\n"


@pytest.mark.slow
@finds_home_by_xdg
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
    with (package / "runtime" / "jit" / "lanes.py").open("a", encoding="utf-8") as file:
        file.write("# A change to a file that kernels call into.\n")
    assert python(DISTANCE, **environment) != "2.0 0\n"


@pytest.mark.slow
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


@pytest.mark.slow
@finds_home_by_xdg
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
