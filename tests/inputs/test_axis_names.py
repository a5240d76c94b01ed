"""The names of a table's columns decide which is latitude, at every way into the library."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import densescan
from densescan import DBSCAN, HDBSCAN, OPTICS, StreamingDBSCAN, load, scores
from densescan.dask import dbscan as dask_dbscan
from densescan.inputs.axis_names import angle_named
from densescan.plot.view import view_of

# At 60° north, 0.015° of longitude is 834 m. Read as latitude, it would be 1,668 m.
EAST, NORTH = [10.0, 10.015], [60.0, 60.0]
rng = np.random.default_rng(0)
LAT_LON = rng.normal(0, 0.01, (60, 2)) + np.repeat([[60, 120], [60, 120.3]], 30, axis=0)
TOWNS = pd.DataFrame({"lon": LAT_LON[:, 1], "lat": LAT_LON[:, 0]})


def geo():
    return DBSCAN("1km", min_samples=2, metric="geo")


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
@pytest.mark.parametrize(
    ("east", "north"),
    [
        ("lon", "lat"),
        ("pickupLng", "pickupLat"),
        ("LONGITUDE", "y"),
        ("x", "Breitengrad"),
        ("GPSLongitude", "GPSLatitude"),
        ("decimallongitude", "y"),
        ("x", "lats"),
        ("XLONG", "XLAT"),
        ("startlng", "startlat"),
        ("lat_lon.lon", "lat_lon.lat"),
        ("long_term_lon", "long_term_lat"),
    ],
)
def test_names_decide(form, east, north):
    tables = form({east: EAST, north: NORTH}), form({north: NORTH, east: EAST})
    for fitted in tables:
        model = geo().fit(fitted)
        assert_array_equal(model.labels_, [0, 0])
        assert_array_equal(model.components_, np.asarray(fitted))
        for table in tables:
            assert_array_equal(model.predict(table), [0, 0])


def test_names_that_say_nothing_and_other_metrics_keep_the_order():
    unnamed = pd.DataFrame({"plate": EAST, "along": NORTH})
    assert_array_equal(geo().fit_predict(unnamed), [-1, -1])
    assert_array_equal(DBSCAN(9, min_samples=1).fit(TOWNS).components_, TOWNS)


@pytest.mark.parametrize("name", ["plate", "along", "flats", "colatitude", "longitudinal", "salon"])
def test_words_that_only_contain_an_axis(name):
    assert angle_named(name) is None


@pytest.mark.parametrize("form", [pd.DataFrame, pa.record_batch, lambda X: dd.from_pandas(X, 2)])
def test_other_metrics_refuse_columns_in_another_order(form):
    model = DBSCAN(9).fit(form(TOWNS))
    assert not model.predict(form(TOWNS)).any()
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(form(TOWNS[["lat", "lon"]]))


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, pa.record_batch])
def test_a_stream_goes_by_names_as_a_model_does(form, tmp_path):
    stream, other = StreamingDBSCAN("1km", min_samples=2, metric="geo"), TOWNS[["lat", "lon"]]
    stream.fit(form(TOWNS[:20])).save(tmp_path / "state")
    stream = load(tmp_path / "state")
    stream.insert(form(other[20:40]))
    stream.insert(TOWNS[40:].to_numpy())
    assert_array_equal(stream.core_sample_indices_, geo().fit(LAT_LON).core_sample_indices_)
    with pytest.raises(ValueError, match="feature names should match"):
        StreamingDBSCAN().fit(form(TOWNS)).insert(form(other))


def test_a_refused_refit_keeps_the_order_of_the_last_fit():
    model = geo().fit(TOWNS)
    with pytest.raises(TypeError, match="string names"):
        model.fit(pd.DataFrame({"lat": NORTH, 0: EAST}))
    assert_array_equal(model.predict(TOWNS), geo().fit(LAT_LON).predict(LAT_LON))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "geo"])
def test_distance_matches_columns_by_name(metric):
    other = TOWNS[["lat", "lon"]]
    for a, b in ((TOWNS, other), (pl.from_pandas(other), pa.table(TOWNS))):
        assert_allclose(densescan.distance(a, b, metric), 0, atol=1e-12)
    assert densescan.distance(TOWNS.iloc[0], other.iloc[0], metric) < 1e-12


def test_distance_does_not_guess_the_order_of_an_array_beside_longitude_first():
    centre = geo().fit(TOWNS).summary()["centre"][0]
    for a, b in ((TOWNS, centre), ([60, 120], TOWNS.iloc[0]), (TOWNS, TOWNS.to_numpy())):
        with pytest.raises(ValueError, match="has longitude first"):
            densescan.distance(a, b, "geo")
    assert densescan.distance(TOWNS[["lat", "lon"]], LAT_LON, "geo").max() == 0


@pytest.mark.parametrize(
    "call",
    [
        DBSCAN(1, metric="precomputed").fit,
        HDBSCAN(2, metric="precomputed").fit,
        lambda X: densescan.k_distances(X, 2, "precomputed"),
        lambda X: scores.dbcv(X, [0, 0, 1, 1], "precomputed", dimensions=1),
    ],
)
def test_given_distances_need_rows_and_columns_in_one_order(call):
    places = np.array([0.0, 1, 8, 9])
    apart = pd.DataFrame(abs(places[:, None] - places), list("abcd"), list("abcd"))
    call(apart)
    call(pd.DataFrame(apart.to_numpy(), [3, 1, 2, 0]))  # Its columns have no labels.
    with pytest.raises(ValueError, match="same labels in different orders"):
        call(apart[list("dcba")])


def test_records_are_told_how_to_convert():
    with pytest.raises(ValueError, match="structured_to_unstructured"):
        geo().fit(TOWNS.to_records(index=False))


def test_radians():
    assert_array_equal(
        DBSCAN(1e-4, metric="haversine").fit_predict(np.radians(TOWNS)),
        DBSCAN(1e-4, metric="haversine").fit_predict(np.radians(LAT_LON)),
    )


def test_two_latitudes_are_refused():
    with pytest.raises(ValueError, match="'lat1' and 'lat2' are both named as a latitude"):
        geo().fit(pd.DataFrame({"lat1": EAST, "lat2": NORTH}))


def test_errors_count_columns_as_the_table_does():
    bad, model = TOWNS.assign(lat=95.0), geo().fit(TOWNS)
    for call in (geo().fit, model.predict, lambda X: densescan.k_distances(X, 2, "geo")):
        with pytest.raises(ValueError, match="column 1 of X is 95"):
            call(bad)
    with pytest.raises(ValueError, match="column 0 of X is 95"):
        model.predict(bad[["lat", "lon"]])


@pytest.mark.parametrize("model", [geo(), HDBSCAN(10, metric="geo", store_centers="both")])
def test_a_model_keeps_the_order_of_its_table(model, tmp_path):
    expected = model.fit(LAT_LON).predict(LAT_LON)
    with pytest.warns(UserWarning, match="feature names"):
        assert_array_equal(model.predict(TOWNS), expected)
    model.fit(TOWNS).save(tmp_path / "model")
    for copy in (model, load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert list(copy.feature_names_in_) == ["lon", "lat"]
        assert_array_equal(copy.predict(TOWNS), expected)
        assert_array_equal(copy.predict(TOWNS[["lat", "lon"]]), expected)
        with pytest.warns(UserWarning, match="feature names"):
            assert_array_equal(copy.predict(TOWNS.to_numpy()), expected)
        if isinstance(copy, DBSCAN):
            points = [copy.components_[0], copy.summary()["centre"][0]]
        else:
            points = [copy.centroids_[0], copy.medoids_[0]]
        assert_allclose(points, [[120, 60]] * 2, atol=0.05)
    assert_array_equal(model.fit(LAT_LON).predict(LAT_LON), expected)


@pytest.mark.parametrize("options", ["", "--lat lat --lon lon"])
def test_the_command_predicts_by_a_model_of_the_library(run, options):
    model = geo().fit(TOWNS)
    model.save("model")
    TOWNS.to_csv("in.csv", index=False)
    assert run(f"predict model in.csv -o out.csv {options}").status == 0
    assert_array_equal(pd.read_csv("out.csv")["cluster"], model.predict(TOWNS))


LABELS = np.repeat([0, 1], 30)
CALLS = {
    "dbscan": lambda X: densescan.dbscan(X, "700m", metric="geo")[1],
    "auto": lambda X: DBSCAN("auto", metric="geo").fit(X).eps_,
    "OPTICS": lambda X: OPTICS(metric="geo").fit(X).reachability_,
    "k_distances": lambda X: densescan.k_distances(X, 3, "geo"),
    "suggest_eps": lambda X: densescan.suggest_eps(X, 3, "geo"),
    "sweep": lambda X: densescan.sweep(X, 3, "geo").k_distances(),
    "distance": lambda X: densescan.distance(X, X[:1], "geo"),
    "dbcv": lambda X: scores.dbcv(X, LABELS, "geo"),
    "evaluate": lambda X: scores.evaluate(X, LABELS, metric="geo")["silhouette"],
    "map": lambda X: view_of(X, LABELS, "geo").xy,
}


@pytest.mark.filterwarnings("ignore:.*no structure")
@pytest.mark.parametrize("call", CALLS.values(), ids=list(CALLS))
def test_every_function(call):
    assert_array_equal(call(TOWNS), call(LAT_LON))


def test_the_distance_of_two_rows_of_a_table():
    table = pd.DataFrame({"lon": EAST, "lat": NORTH})
    assert round(densescan.distance(table.iloc[0], table.iloc[1], "geo")) == 834


def test_dask():
    with dask.config.set(scheduler="sync"):
        labels = dask_dbscan(dd.from_pandas(TOWNS, 2), "700m", metric="geo")[1].compute()
    assert_array_equal(labels, CALLS["dbscan"](LAT_LON))
