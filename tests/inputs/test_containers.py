"""Times and groups come in any container."""

import array
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

import densescan
from densescan import DBSCAN, HDBSCAN, OPTICS, scores

HERE = np.zeros((3, 1))
NOON = datetime(2026, 1, 1, 12)
PARIS = ZoneInfo("Europe/Paris")
HOURS = [NOON, NOON + timedelta(minutes=5), NOON + timedelta(hours=9)]
KEYS = {"a": [1, 1, 1], "b": ["x", "x", "y"]}


CONTAINERS = {
    "big-endian": lambda v: np.array(v, ">f8"),
    "big-endian integers": lambda v: np.array(v, ">i2"),
    "half": lambda v: np.array(v, "f2"),
    "long double": lambda v: np.array(v, np.longdouble),
    "objects": lambda v: np.array(v, object),
    "strided": lambda v: np.repeat(v, 2)[::2],
    "masked": np.ma.array,
    "column": lambda v: np.c_[v],
    "nested lists": lambda v: [[each] for each in v],
    "tuple": tuple,
    "values of a dict": lambda v: dict(enumerate(v)).values(),
    "decimals": lambda v: [Decimal(each) for each in v],
    "pandas, sparse": pd.arrays.SparseArray,
    "array module": lambda v: array.array("d", v),
    "sparse": lambda v: csr_array(np.c_[v]),
    "pandas": lambda v: pd.DataFrame({"t": v}),
    "pandas, swapped": lambda v: pd.Series(np.array(v, ">f8")),
    "nullable": lambda v: pd.array(v, "Int32"),
    "index": pd.Index,
    "polars": lambda v: pl.DataFrame({"t": v}),
    "arrow": lambda v: pa.table({"t": pa.chunked_array([v[:1], v[1:]])}),
    "batch": lambda v: pa.record_batch({"t": v}),
    "dask": lambda v: da.from_array(np.array(v), 2),
}


@pytest.mark.parametrize("form", CONTAINERS.values(), ids=list(CONTAINERS))
def test_what_serves_as_X_serves_as_times_and_groups(form):
    for side, time_eps in (("times", 1), ("groups", None)):
        model = DBSCAN(min_samples=2, time_eps=time_eps).fit(HERE, **{side: form([1, 1, 9])})
        assert_array_equal(model.labels_, [0, 0, -1])
        assert_array_equal(model.predict(HERE, **{side: [9, 1, 1]}), [-1, 0, 0])


@pytest.mark.parametrize(
    "times",
    [
        np.array(HOURS, ">M8[us]"),
        np.array(HOURS, "M8[5m]"),
        [np.datetime64(time, unit) for time, unit in zip(HOURS, "hmh", strict=True)],
        pd.DataFrame({"t": HOURS}),
        pl.DataFrame({"t": HOURS}),
        [date(2026, 1, 1), datetime(2026, 1, 1, 0, 5), NOON],
        [NOON.replace(tzinfo=UTC), NOON.replace(hour=13, tzinfo=PARIS), NOON.replace(tzinfo=PARIS)],
    ],
)
def test_forms_of_datetimes(times):
    assert_array_equal(
        DBSCAN(min_samples=2, time_eps="5min").fit_predict(HERE, times=times), [0, 0, -1]
    )


@pytest.mark.parametrize("start", [pd.Timestamp(NOON), pd.Timedelta(0)])
def test_a_list_keeps_its_nanoseconds(start):
    times = [start + pd.Timedelta(step, "ns") for step in (0, 1, 9)]
    assert_array_equal(
        DBSCAN(min_samples=2, time_eps="1ns").fit_predict(HERE, times=times), [0, 0, -1]
    )


@pytest.mark.parametrize(
    "groups",
    [
        pd.DataFrame(KEYS),
        pd.DataFrame(KEYS).astype("category"),
        pd.DataFrame(KEYS).set_axis(["k", "k"], axis=1),
        pd.MultiIndex.from_frame(pd.DataFrame(KEYS)),
        pd.DataFrame(KEYS).to_numpy(),
        pd.DataFrame(KEYS).to_records(index=False),
        pl.DataFrame(KEYS),
        pl.DataFrame(KEYS).cast({"b": pl.Categorical}),
        pl.DataFrame(KEYS).to_struct(),
        pa.table(KEYS),
        [[1, "x"], [1, "x"], [1, "y"]],
    ],
)
def test_groups_of_several_columns(groups):
    model = DBSCAN(min_samples=2).fit(HERE, groups=groups)
    assert_array_equal(model.labels_, [0, 0, -1])
    assert model.summary()["group"].tolist() == [(1, "x")]
    assert_array_equal(model.predict(HERE[:2], groups=[(1, "y"), (1, "x")]), [-1, 0])


class Relation:
    """Has what marks DuckDB's."""

    def fetchnumpy(self):
        raise AssertionError


@pytest.mark.parametrize(
    ("make", "advice"),
    [
        (lambda: pl.LazyFrame({"x": [0, 1, 2]}), r"\.collect\(\)"),
        (lambda: pa.table({"x": [0, 1, 2]}).to_reader(), r"\.read_all\(\)"),
        (Relation, r"\.to_arrow_table\(\)"),
        (lambda: {"x": [0, 1, 2]}, "Convert it to a list"),
        (lambda: {0, 1, 2}, "Convert it to a list"),
        (lambda: iter([0, 1, 2]), "Convert it to a list"),
    ],
)
def test_anything_else_is_told_how_to_convert(make, advice):
    for call in (
        DBSCAN().fit,
        HDBSCAN().fit,
        OPTICS().fit,
        DBSCAN().fit(HERE).predict,
        densescan.k_distances,
        lambda X: densescan.distance(X, [0]),
        lambda X: scores.dbcv(X, [0, 0, 1]),
        lambda truth: scores.b_cubed(truth, [0, 0, 1]),
        lambda weights: DBSCAN().fit(HERE, sample_weight=weights),
        lambda groups: DBSCAN().fit(HERE, groups=groups),
        lambda times: DBSCAN(time_eps=1).fit(HERE, times=times),
    ):
        with pytest.raises(TypeError, match=advice):
            call(make())
