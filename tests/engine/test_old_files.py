"""Files that release 0.1.0 wrote. They are never regenerated: every release must open them."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from densescan import load
from tests.support.paths import DATA

FOLDER = DATA / "format-1"
DAYS = [datetime.date(2026, 1, day) for day in (1, 2, 3)]
MORNING = pd.Timestamp("2026-01-01 09:30")
# Each was DBSCAN(1, min_samples=3) of 0, 1, 2, 30 | 0, 1, 2, 40 | 50, in these three groups.
# The keys come first as they were fitted, and then in other types.
GROUPS = {
    "tuples": [
        [(1, 7), (1, 8), (2, 7)],
        [tuple(row) for row in np.array([[1, 7], [1, 8], [2, 7]])],
        pd.DataFrame({"a": [1.0, 1.0, 2.0], "b": [7, 8, 7]}),
    ],
    "numpy-tuples": [[(np.int64(1), np.str_(s)) for s in "abc"], [(1, s) for s in "abc"]],
    "dated-tuples": [
        [(day, MORNING) for day in DAYS],
        pd.DataFrame({"day": pd.to_datetime(DAYS), "at": MORNING}),
    ],
    "named-tuples": [
        list(pd.DataFrame({"a": [1, 1, 2], "b": [7, 8, 7]}).itertuples(index=False)),
        [(1, 7), (1, 8), (2, 7)],
    ],
    "timed-tuples": [[(1, datetime.timedelta(days)) for days in (1, 2, 3)]],
    "decimals": [[Decimal("1.50"), Decimal("2.00"), Decimal(3)], [1.5, 2, 3]],
    "periods": [pd.period_range("2026-01", periods=3, freq="M")],
    "command": [[("1", "p"), ("1", "q"), ("2", "p")], [(1, "p"), (1, "q"), (2, "p")]],
}


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("name", GROUPS)
def test_groups_and_every_row_are_there(name, tmp_path):
    load(FOLDER / f"{name}.zip").save(tmp_path / "again", keep_rows=True)
    for model in (load(FOLDER / f"{name}.zip"), load(tmp_path / "again")):
        assert_array_equal(model.labels_, [0, 0, 0, -1, 1, 1, 1, -1, -1])
        assert_array_equal(model.assign_noise(), [0, 0, 0, 0, 1, 1, 1, 1, -1])
        assert_array_equal(model.assign_noise(30), [0, 0, 0, 0, 1, 1, 1, -1, -1])
        assert model.summary()["size"].tolist() == [3, 3]
        assert_array_equal(model.predict([[1], [1]], groups=model.summary()["group"]), [0, 1])
        for groups in GROUPS[name]:
            assert_array_equal(model.predict([[1]] * 3, groups=groups), [0, 1, -1])


def test_hdbscan():
    model = load(FOLDER / "hdbscan.zip")
    assert_array_equal(model.labels_, [0, 0, 0, 1, 1, 1, -1])
    assert_allclose(model.outlier_scores_, [0] * 6 + [1 - 1 / 38])
    assert_array_equal(model.predict([[11.5], [99]]), [1, -1])


def test_a_fit_that_took_longitude_for_latitude_still_knows_its_rows():
    model = load(FOLDER / "longitude-first.zip")
    frame = pd.DataFrame({"lon": [10, 10.005, 10.5], "lat": [60, 60, 60]})
    assert_array_equal(model.assign_noise(), [0, 0, 0])
    assert_array_equal(model.components_, frame[:2])
    for table in (frame, frame[["lat", "lon"]]):
        assert_array_equal(model.predict(table), [0, 0, -1])


def test_a_stream_goes_on():
    """With eps 1 and max_age 10, it holds 0.5, 5, 5.5, 20, 9 and 9.5, at the times 2 to 7."""
    stream = load(FOLDER / "stream.zip")
    assert_array_equal(stream.labels_, [-1, 1, 1, -1, 2, 2])
    assert stream.events_ == []
    assert_array_equal(stream.insert([[20.5]], times=[13]), [7])
    assert_array_equal(stream.ids_, [2, 3, 4, 5, 6, 7])
    assert_array_equal(stream.labels_, [1, 1, 3, 2, 2, 3])
