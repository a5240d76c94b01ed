"""New rows take the cluster of the nearest core point."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError

from densescan import DBSCAN
from densescan.runtime.threads import ThreadPool
from densescan.search.knn import in_tree
from tests.support.known_cases import col

HERE = np.zeros((5, 1))
TIMES = pd.Timestamp("2026-03-29 00:10") + pd.to_timedelta([0, 30, 60, 91, 100], "min")
LINE = np.array([[0, 0], [1, 0], [2, 0], [10, 0], [11, 0], [30, 0]], float)


def test_predict_refusals():
    with pytest.raises(NotFittedError):
        DBSCAN().predict(LINE)
    model = DBSCAN(1, min_samples=2).fit(LINE)
    for X, sides, message in [
        (HERE, {}, "X has 1 features"),
        ([[0, np.inf]], {}, "infinity"),
        (LINE, {"groups": range(6)}, "fitted without groups"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(X, **sides)
    assert_array_equal(model.predict(LINE[:0]), np.empty(0, np.int64), strict=True)
    timed = DBSCAN(time_eps="1h").fit(HERE, times=TIMES)
    with pytest.raises(ValueError, match="fitted with times"):
        timed.predict(HERE)
    with pytest.raises(TypeError, match="time zone"):
        timed.predict(HERE, times=TIMES.tz_localize("UTC"))


def test_the_index_is_built_once_and_the_data_is_copied(monkeypatch):
    X = LINE.copy()
    model = DBSCAN(1, min_samples=2).fit(X)
    X[:] = model.labels_[:] = 99
    assert_array_equal(model.predict(LINE), [0, 0, 0, 1, 1, -1])
    monkeypatch.setattr(in_tree.TreeIndex, "__init__", None)
    assert_array_equal(model.assign_noise(), [0, 0, 0, 1, 1, 1])
    assert_array_equal(model.assign_noise(18.9), [0, 0, 0, 1, 1, -1])


def test_n_jobs_may_change_after_the_fit(monkeypatch):
    model, asked, start = DBSCAN(1, min_samples=2, n_jobs=2).fit(LINE), [], ThreadPool.__init__
    monkeypatch.setattr(
        ThreadPool, "__init__", lambda *given: (asked.append(given[1]), start(*given))[1]
    )
    model.set_params(n_jobs=1).predict(LINE)
    model.assign_noise()
    assert set(asked) == {1}


def test_the_nearest_core_predicts(algorithm):
    model = DBSCAN(1, min_samples=3, algorithm=algorithm)
    model.fit(col(0, 0.25, 0.5, 2, 2.25, 2.5, 2.75, 3.75))
    assert_array_equal(model.predict(col(1.125, 1.375, -1, 4.5, 1.25)), [0, 1, 0, -1, 0])
