"""A metric whose formula was never written fails, and does not run as some other metric."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from densescan import DBSCAN, distance
from densescan.metrics.angular import Cosine
from densescan.metrics.formulas import Formula


@pytest.mark.parametrize("kind", [-1, 99])
def test_an_unknown_kind_of_formula_fails(kind, monkeypatch):
    monkeypatch.setattr(Cosine, "formula", Formula(kind))
    X, rows = np.eye(3), np.arange(3)
    with pytest.raises(NotImplementedError, match="no formula"):
        DBSCAN(metric="cosine").fit(X)
    with pytest.raises(NotImplementedError, match="no formula"):
        distance(X, X, "cosine")
    with pytest.raises(NotImplementedError, match="no formula"):
        Cosine("cosine", {}).paired(csr_array(X), rows, csr_array(X), rows)
