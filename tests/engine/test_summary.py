"""A fitted model's table of its clusters."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from densescan import DBSCAN, distance

TIMES = pd.Timestamp("2026-03-29 00:10") + pd.to_timedelta([0, 30, 60, 91, 100], "min")
LINE = np.array([[0, 0], [1, 0], [2, 0], [10, 0], [11, 0], [30, 0]], float)


def test_summary():
    model = DBSCAN(1, min_samples=3, time_eps="1h")
    model.fit(LINE[:5], sample_weight=[1, 1, 1, 1, 3], times=TIMES, groups=list("aaabb"))
    frame = pd.DataFrame(model.summary())
    assert_allclose(np.stack(frame.pop("centre")), [[1, 0], [10.75, 0]])
    assert frame.to_dict("list") == {
        "cluster": [0, 1],
        "size": [3, 2],
        "core": [1, 2],
        "representative": [1, 4],
        "extent": [1, 0.75],
        "group": ["a", "b"],
        "weight": [3, 4],
        "start": [TIMES[0], TIMES[3]],
        "end": [TIMES[2], TIMES[4]],
        "duration": [pd.Timedelta("1h"), pd.Timedelta("9min")],
    }


@pytest.mark.parametrize(("metric", "unit"), [("geo", 1), ("haversine", np.pi / 180)])
def test_summary_across_the_antimeridian(metric, unit):
    places = np.array([[0, 179.0], [0, -179.5], [0, -178]]) * unit
    summary = DBSCAN(1e6, min_samples=2, metric=metric).fit(places).summary()
    assert_allclose(summary["centre"][0] / unit, [0, -179.5], atol=1e-9)
    assert_allclose(summary["extent"], 1.5 * 111_195.08)


def test_summary_in_a_periodic_box():
    summary = (
        DBSCAN(2, min_samples=2, periodic=[10, None]).fit([[9, 1], [0, 1], [11.6, 1]]).summary()
    )
    assert_allclose([*summary["centre"][0], *summary["extent"]], [0.2, 1, 1.4])


@pytest.mark.parametrize(
    ("X", "metric"),
    [
        (distance(LINE[:, None], LINE), "precomputed"),
        (csr_array(np.pad(LINE, [(0, 0), (0, 50)])), "euclidean"),
        (LINE, lambda a, b: abs(a - b).sum()),
    ],
)
def test_summary_without_geometry(X, metric):
    frame = pd.DataFrame(DBSCAN(1, min_samples=2, metric=metric).fit(X).summary())
    assert frame[["representative", "extent"]].to_numpy().tolist() == [[1, 1], [3, 1]]
    assert len(pd.DataFrame(DBSCAN(0.1, metric=metric).fit(X).summary())) == 0


def test_summary_of_no_clusters():
    assert len(pd.DataFrame(DBSCAN(0.1, metric="geo").fit(LINE, groups=range(6)).summary())) == 0
