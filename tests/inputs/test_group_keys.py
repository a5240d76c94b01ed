"""The keys of groups match by value."""

import enum
import pickle
import uuid
from datetime import date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from densescan import DBSCAN, load

HERE = np.zeros((3, 1))
NOON = datetime(2026, 1, 1, 12)
PARIS = ZoneInfo("Europe/Paris")
HOURS = [NOON, NOON + timedelta(minutes=5), NOON + timedelta(hours=9)]
IDS = [uuid.UUID(int=1), uuid.UUID(int=2)]


EQUAL_KEYS = [
    ([(1, 7), (1, 8)], [(np.int64(1), np.int64(7)), (np.int8(1), np.float32(8))]),
    ([(1, "a"), (1, "b")], pd.DataFrame({"n": [1.0, 1.0], "s": ["a", "b"]})),
    ([(1, ("a", None)), (1,)], [(True, (np.str_("a"), np.nan)), (1.0,)]),
    ([(NOON, 1), (NOON.date(), 1)], [(np.datetime64(NOON), 1), (pd.Timestamp(NOON.date()), 1)]),
    ([(timedelta(1), 1), (timedelta(2), 1)], [(np.timedelta64(24 * n, "h"), 1) for n in (1, 2)]),
    ([1, 2], np.array([1, 2], "f4")),
    ([2**53, 2**53 + 1], np.array([2**53, 2**53 + 1], "u8")),
    ([True, False], [1, 0]),
    ([0.0, 1.0], [-0.0, 1.0]),
    ([Decimal("1.50"), Decimal("0.1")], [1.5, 0.1]),
    ([Decimal("1.50"), Decimal(2)], pa.array([Decimal("1.500"), Decimal("2.000")])),
    ([date(2026, 1, 1), date(2026, 1, 2)], np.array(["2026-01-01", "2026-01-02"], "M8[ns]")),
    (
        pd.DatetimeIndex(HOURS[:2], tz="UTC"),
        pd.DatetimeIndex(HOURS[:2], tz="UTC").tz_convert(PARIS),
    ),
    (["a", "b"], np.array([b"a", b"b"])),
    (["a", "b"], np.array(["a", "b"], "T")),
    (IDS, list(map(str, IDS))),
    # As a text file gives them.
    ([1, 20], ["1", "20.0"]),
    ([True, False], ["TRUE", "false"]),
    ([date(2026, 1, 1), date(2026, 1, 2)], ["2026-01-01", "2026-01-02T00:00"]),
    ([(1, "a"), (2.5, "a")], [("1", "a"), ("2.50", "a")]),
]


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("keys", EQUAL_KEYS)
def test_keys_match_by_value(keys, step, tmp_path):
    fitted, later = keys[::step]
    model = DBSCAN(min_samples=1).fit(HERE[:2], groups=fitted)
    model.save(tmp_path / "model")
    for copy in (model, load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict(HERE[:2], groups=later), [0, 1])


@pytest.mark.parametrize(
    "groups",
    [
        [(1, 7), (np.int64(1), 7.0), (1, 8)],
        [Decimal("1.0"), Decimal("1.00"), Decimal("1.01")],
        [0.0, -0.0, 1.0],
        ["7", "7", "007"],
        [("a, b", "c"), ("a, b", "c"), ("a", "b, c")],
        [2**70, 2**70, 2**70 + 1],
    ],
)
def test_equal_keys_are_one_group_in_a_fit(groups):
    assert_array_equal(DBSCAN(min_samples=2).fit_predict(HERE, groups=groups), [0, 0, -1])


@pytest.mark.parametrize(
    ("fitted", "later"),
    [
        ([1], [1, 1.5, 2, 2]),
        ([2**53 + 1], [2**53 + 1, 2**53, 0, 0]),
        (["7"], ["7", "007", "x", "x"]),
        ([(1, 7)], [(1, 7), (7, 1), (1, 7, 0), (1, 7, 0)]),
    ],
)
def test_unknown_groups_are_counted(fitted, later):
    model = DBSCAN(min_samples=1).fit([[0]], groups=fitted)
    with pytest.warns(UserWarning, match="not know 2 groups, .* 3 of 4 rows") as caught:
        assert_array_equal(model.predict([[0]] * 4, groups=later), [0, -1, -1, -1])
    assert caught[0].filename == __file__


def test_a_number_that_two_texts_spell_is_refused():
    model = DBSCAN(min_samples=1).fit(HERE[:2], groups=["07", "007"])
    with pytest.raises(ValueError, match="could be the fit's '07' or '007'"):
        model.predict([[0]], groups=[7])


@pytest.mark.parametrize(
    "form",
    [
        pd.DataFrame,
        pa.table,
        pd.MultiIndex.from_frame,
        lambda keys: keys.to_records(index=False),
        lambda keys: pl.from_pandas(keys).to_struct(),
        lambda keys: pa.table(keys).to_struct_array(),
    ],
)
def test_columns_of_groups_match_by_name(form, tmp_path):
    X, trips = np.zeros((4, 1)), pd.DataFrame({"origin": [1, 1, 2, 2], "goal": [2, 2, 1, 1]})
    model, swapped = DBSCAN(min_samples=2).fit(X, groups=form(trips)), trips[["goal", "origin"]]
    model.save(tmp_path / "model")
    for copy in (model, load(tmp_path / "model")):
        assert_array_equal(copy.predict(X, groups=form(swapped)), [0, 0, 1, 1])
        assert_array_equal(copy.predict(X, groups=swapped.to_numpy()), [1, 1, 0, 0])


@pytest.mark.parametrize("mixed_in", [None, str])
def test_a_member_of_an_enum_is_its_value(mixed_in):
    kinds = enum.Enum("Kind", {"TUG": "tug", "FERRY": "ferry"}, type=mixed_in)
    X, names = np.zeros((2, 1)), ["ferry", "tug"]
    for fitted, later in ((list(kinds), names), ([(k, 1) for k in kinds], [(n, 1) for n in names])):
        model = DBSCAN(min_samples=1).fit(X, groups=fitted)
        assert_array_equal(model.predict(X, groups=later), [1, 0])
