"""Times and groups limit which rows are neighbours."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from densescan import DBSCAN

HERE = np.zeros((5, 1))
TIMES = pd.Timestamp("2026-03-29 00:10") + pd.to_timedelta([0, 30, 60, 91, 100], "min")


@pytest.mark.parametrize(
    "times",
    [
        TIMES,
        TIMES.tz_localize("UTC").tz_convert("Europe/Paris"),
        TIMES.to_numpy().astype("M8[m]"),
        list(TIMES.to_pydatetime()),
        pl.Series(TIMES),
        TIMES - TIMES[0],
        TIMES.to_numpy().astype("M8[s]") - np.timedelta64(600 * 365, "D"),
    ],
)
@pytest.mark.parametrize(
    "time_eps", ["30min", "0.25h 15 min", datetime.timedelta(minutes=30), np.timedelta64(30, "m")]
)
def test_time_limits_each_pair_and_not_the_cluster(times, time_eps):
    model = DBSCAN(min_samples=2, time_eps=time_eps).fit(HERE, times=times)
    assert_array_equal(model.labels_, [0, 0, 0, 1, 1])
    assert_array_equal(model.predict(HERE, times=times), [0, 0, 0, 1, 1])


def test_large_integer_times_are_not_rounded():
    times = 1_800_000_000_000_000_000 + np.array([0, 1, 3, 4, 6])
    assert_array_equal(
        DBSCAN(min_samples=2, time_eps=1.5).fit_predict(HERE, times=times), [0, 0, 1, 1, -1]
    )


@pytest.mark.parametrize("form", [list, np.array, pd.Categorical, pd.Series, pl.Series])
def test_groups(form):
    model = DBSCAN(min_samples=2).fit(HERE, groups=form(["b", "a", "b", "c", "a"]))
    assert_array_equal(model.labels_, [0, 1, 0, -1, 1])
    with pytest.warns(UserWarning, match="not know 1 group, such as 'new', so 1 of 3 rows"):
        assert_array_equal(model.predict(HERE[:3], groups=form(["a", "new", "c"])), [1, -1, -1])


@pytest.mark.parametrize(
    ("time_eps", "sides", "message"),
    [
        ("1h", {"times": range(5)}, "times are numbers, so time_eps.* must be a plain number"),
        (5, {"times": TIMES}, "times are datetimes"),
        (5, {"times": ["noon"] * 5}, "numbers or datetimes"),
        (5, {"times": [1, 2, np.nan, 4, 5]}, r"times\[2\] is missing"),
        (None, {"groups": [1, 2]}, "2 values, but X has 5 rows"),
        (None, {"groups": ["a", None, "a", "a", "a"]}, r"groups\[1\] is missing"),
        (None, {"groups": ["a", 1, 1, 1, 1]}, "one plain type"),
    ],
)
def test_bad_sides(time_eps, sides, message):
    with pytest.raises((ValueError, TypeError), match=message):
        DBSCAN(time_eps=time_eps).fit(HERE, **sides)


@pytest.mark.parametrize(
    "groups",
    [
        TIMES.to_period("h"),
        TIMES.floor("h").tz_localize("UTC"),
        pd.cut([1, 1, 5, 5, 5], 2),
        [(1, "a")] * 2 + [(1, "b")] * 3,
    ],
)
def test_other_keys_of_groups(groups):
    model = DBSCAN(min_samples=2).fit(HERE, groups=groups)
    assert_array_equal(model.predict(HERE, groups=groups), [0, 0, 1, 1, 1])
