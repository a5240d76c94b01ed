"""What users pass beside X, and what they do with a fitted model."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.exceptions import NotFittedError

from densescan import DBSCAN, distance
from densescan.runtime import progress
from densescan.runtime.threads import ThreadPool
from densescan.search.knn import in_tree

HERE = np.zeros((5, 1))
TIMES = pd.Timestamp("2026-03-29 00:10") + pd.to_timedelta([0, 30, 60, 91, 100], "min")
LINE = np.array([[0, 0], [1, 0], [2, 0], [10, 0], [11, 0], [30, 0]], float)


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


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("column", [list(TIMES.to_pydatetime()), list("12345")])
def test_dates_and_text_are_not_coordinates(form, column):
    with pytest.raises(ValueError, match="Column 't' of X holds"):
        DBSCAN().fit(form({"x": [0.0] * 5, "t": column}))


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


@pytest.mark.parametrize("verbose", [False, True])
def test_progress(verbose, capsys, monkeypatch):
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    DBSCAN(0.01, verbose=verbose).fit(np.random.default_rng(0).random((100_000, 2)))
    out, err = capsys.readouterr()
    assert (out, "Counting neighbours" in err) == ("", verbose)


def test_memory_mapped_input(tmp_path):
    np.save(tmp_path / "x.npy", LINE)
    labels = DBSCAN(1, min_samples=2).fit_predict(np.load(tmp_path / "x.npy", mmap_mode="r"))
    assert_array_equal(labels, [0, 0, 0, 1, 1, -1])


def test_n_jobs_may_change_after_the_fit(monkeypatch):
    model, asked, start = DBSCAN(1, min_samples=2, n_jobs=2).fit(LINE), [], ThreadPool.__init__
    monkeypatch.setattr(
        ThreadPool, "__init__", lambda *given: (asked.append(given[1]), start(*given))[1]
    )
    model.set_params(n_jobs=1).predict(LINE)
    model.assign_noise()
    assert set(asked) == {1}
