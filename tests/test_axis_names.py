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
from densescan import DBSCAN, HDBSCAN, OPTICS, load, scores
from densescan.dask import dbscan as dask_dbscan
from densescan.plot.view import view_of

# At 60° north, 0.015° of longitude is 834 m. Read as latitude, it would be 1,668 m.
EAST, NORTH = [10.0, 10.015], [60.0, 60.0]
rng = np.random.default_rng(0)
LAT_LON = rng.normal(0, 0.01, (60, 2)) + np.repeat([[60, 120], [60, 120.3]], 30, axis=0)
TOWNS = pd.DataFrame({"lon": LAT_LON[:, 1], "lat": LAT_LON[:, 0]})


def geo():
    return DBSCAN("1km", min_samples=2, metric="geo")


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    ("east", "north"),
    [("lon", "lat"), ("pickupLng", "pickupLat"), ("LONGITUDE", "y"), ("x", "Breitengrad")],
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
    "distance": lambda X: densescan.distance(X, LAT_LON[0], "geo"),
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
