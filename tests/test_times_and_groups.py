"""Times and groups in any container, keys that match by value, and zones that do not mix."""

import array
import enum
import pickle
import uuid
import zipfile
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import densescan
from densescan import DBSCAN, HDBSCAN, OPTICS, load, scores

HERE = np.zeros((3, 1))
NOON = datetime(2026, 1, 1, 12)
PARIS = ZoneInfo("Europe/Paris")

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


HOURS = [NOON, NOON + timedelta(minutes=5), NOON + timedelta(hours=9)]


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


KEYS = {"a": [1, 1, 1], "b": ["x", "x", "y"]}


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


@pytest.mark.parametrize("form", [list, tuple, pd.Series, lambda v: np.array(v, object)])
@pytest.mark.parametrize(
    "times",
    [
        [NOON, NOON, NOON.replace(tzinfo=UTC)],
        [NOON.replace(tzinfo=PARIS), NOON, NOON],
        [pd.Timestamp(NOON, tz="Asia/Tokyo"), pd.Timestamp(NOON), pd.Timestamp(NOON)],
        [NOON.date(), NOON.replace(tzinfo=UTC), NOON.date()],
    ],
)
def test_zoned_and_naive_times_do_not_mix_in_a_call(form, times):
    fitted = DBSCAN(time_eps="1h").fit(HERE, times=[times[0]] * 3)
    for call in (DBSCAN(time_eps="1h").fit, fitted.predict):
        with pytest.raises(ValueError, match=r"times\[\d] has a time zone and times\[\d] has none"):
            call(HERE, times=form(times))


@pytest.mark.parametrize("step", [1, -1])
def test_nor_between_a_fit_and_its_predictions(step, tmp_path):
    first, later = [[NOON] * 3, [NOON.replace(tzinfo=PARIS)] * 3][::step]
    DBSCAN(time_eps="1h").fit(HERE, times=first).save(tmp_path / "model")
    with pytest.raises(ValueError, match="Give all of them a time zone, or none"):
        load(tmp_path / "model").predict(HERE, times=later)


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


@pytest.mark.parametrize("groups", [["Ann", "Ann", "Secret"], [("Ann", 1)] * 2 + [("Secret", 1)]])
@pytest.mark.parametrize("form", [np.array, csr_array])
def test_a_file_tells_nothing_of_rows_that_are_not_core(groups, form, tmp_path):
    border, noise, weight, time = 1.9876, 1234.5678, 0.3456, 8765.4321
    model = DBSCAN(1, min_samples=3, time_eps=9).fit(
        form([[0.5], [0.75], [1.0], [border], [noise]]),
        sample_weight=[1, 1, 1, 1, weight],
        times=[0, 1, 2, 1, time],
        groups=groups[:2] + groups,
    )
    assert_array_equal(model.labels_, [0, 0, 0, 0, -1])
    secrets = [b"Secret", *(np.float64(value).tobytes() for value in (border, noise, weight, time))]
    for keep_rows in (False, True):
        model.save(tmp_path / "model", keep_rows=keep_rows)
        with zipfile.ZipFile(tmp_path / "model") as archive:
            content = b"".join(map(archive.read, archive.namelist()))
        assert [secret in content for secret in secrets] == [keep_rows] * 5


def test_nor_does_it_hold_given_distances(tmp_path):
    x = np.c_[[0, 0.5, 1234.5678]]
    DBSCAN(1, min_samples=2, metric="precomputed").fit(abs(x - x.T)).save(tmp_path / "model")
    assert x[2].tobytes() not in (tmp_path / "model").read_bytes()
    assert_array_equal(load(tmp_path / "model").predict(abs(x - x.T)), [0, 0, -1])
    assert not hasattr(load(tmp_path / "model"), "components_")


@pytest.mark.parametrize(
    ("requests", "time_eps"),
    [({"times": True}, 1), ({"times": "when"}, 1), ({"groups": True}, None)],
)
def test_a_pipeline_routes_what_the_fit_requests(requests, time_eps):
    given = {name if alias is True else alias: [1, 1, 9] for name, alias in requests.items()}
    with sklearn.config_context(enable_metadata_routing=True):
        model = DBSCAN(min_samples=2, time_eps=time_eps).set_fit_request(**requests)
        pipeline = sklearn.clone(make_pipeline(StandardScaler(), model))
        assert_array_equal(pipeline.fit_predict(HERE, **given), [0, 0, -1])
        assert_array_equal(pipeline.fit(HERE, **given).predict(HERE, **given), [0, 0, -1])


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


@pytest.mark.parametrize("times", [np.array([0, 2**64 - 1], "u8"), np.array([0, -(2**63)])])
def test_whole_times_do_not_wrap_round(times):
    with pytest.raises(ValueError, match=r"times\[1\] .* out of range"):
        DBSCAN(min_samples=2, time_eps=5).fit(np.zeros((2, 1)), times=times)
