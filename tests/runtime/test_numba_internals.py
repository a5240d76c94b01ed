"""Numba's private interfaces are used in one module, and the cache may fail to find them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import densescan
from densescan.runtime.jit import cache

PACKAGE = Path(densescan.__file__).parent
SOURCES = {
    path.relative_to(PACKAGE).as_posix(): path.read_text("utf-8") for path in PACKAGE.rglob("*.py")
}
CHANGES = {
    "a class has gone": "del caching.IndexDataCacheFile",
    "an attribute has a new name": """
start = caching.Cache.__init__
def renamed(self, function):
    start(self, function)
    self._files = vars(self).pop("_cache_file")
caching.Cache.__init__ = renamed
""",
    "a method takes other arguments": "caching.Cache._index_key = lambda self: None",
}
FIT = """
import densescan, numpy as np
line = np.array([0.0, 1, 9, 10, 20])
model = densescan.DBSCAN(1, min_samples=2, metric="precomputed")
print(model.fit_predict(abs(line[:, None] - line)).tolist(), densescan.distance([0], [2]))
"""


def test_one_module_uses_private_interfaces():
    private = re.compile(r"numba\.(?!extending\b)[a-z_]|from numba import .*\bcore\b|\._cache\b")
    users = [name for name, text in SOURCES.items() if private.search(text)]
    assert users == ["runtime/jit/internals.py"]


@pytest.mark.slow
@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_numba_costs_only_the_cache(change, tmp_path):
    code = f"from numba.core import caching\n{CHANGES[change]}\n{FIT}"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output == "[0, 0, 1, 1, -1] 2.0\n"
    assert not list(tmp_path.rglob("*.nb?"))


def test_the_source_hash_covers_all_compiled_code(monkeypatch):
    hashed = set()
    monkeypatch.setattr(Path, "read_bytes", lambda path: hashed.add(path) or b"")
    cache.source_hash.__wrapped__()
    compiled = re.compile(
        r"^@(kernel|inline|subroutine|intrinsic|compiled_methods|\w+_visitor)", re.M
    )
    with_kernels = {PACKAGE / name for name, text in SOURCES.items() if compiled.search(text)}
    assert PACKAGE / "search" / "tree" / "walk.py" in with_kernels
    assert with_kernels <= hashed
