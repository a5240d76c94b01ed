"""Progress is shown only when asked for."""

import numpy as np
import pytest

from densescan import DBSCAN
from densescan.runtime import progress


@pytest.mark.parametrize("verbose", [False, True])
def test_progress(verbose, capsys, monkeypatch):
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    DBSCAN(0.01, verbose=verbose).fit(np.random.default_rng(0).random((100_000, 2)))
    out, err = capsys.readouterr()
    assert (out, "Counting neighbours" in err) == ("", verbose)
