"""Optional dependencies are loaded only when needed, and named when missing."""

import pydoc
import subprocess
import sys

import numpy as np
import pytest

from densescan import DBSCAN


def test_help_needs_no_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "densescan.dask", None)
    assert "class DBSCAN" in pydoc.plain(pydoc.render_doc("densescan"))


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "usearch.index", None)
    with pytest.raises(ImportError, match=r"pip install \".\[ann\]\""):
        DBSCAN(algorithm="hnsw").fit(np.eye(3))


def test_the_default_loads_no_torch():
    code = "import sys, densescan; densescan.DBSCAN().fit([[0]]); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
