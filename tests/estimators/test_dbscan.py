"""The estimator's interface, and its refusals."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import densescan
from densescan import DBSCAN, dbscan, distance

X = np.array([[0, 0], [0, 1], [0, 2], [9, 9]], np.float32)


def test_fitted_attributes():
    model = DBSCAN(1, min_samples=3).fit(pd.DataFrame(X, columns=["x", "y"]))
    assert_array_equal(model.labels_, [0, 0, 0, -1])
    assert_array_equal(model.core_sample_indices_, [1])
    assert_array_equal(model.components_, X[[1]], strict=True)
    assert_array_equal(model.feature_names_in_, ["x", "y"])
    assert (model.n_features_in_, model.algorithm_) == (2, "grid")


def test_the_function_returns_cores_then_labels():
    core, labels = dbscan(X, 1, min_samples=3, sample_weight=[1, 1, 1, 3])
    assert (core.tolist(), labels.tolist()) == ([1, 3], [0, 0, 0, 1])


@pytest.mark.parametrize(
    ("asked", "width", "ran"),
    [
        ("ball_tree", 2, "kd_tree"),
        ("r_tree", 2, "r_tree"),
        ("auto", 8, "kd_tree"),
        ("auto", 200, "brute"),
    ],
)
def test_algorithm_says_what_ran(asked, width, ran):
    points = np.random.default_rng(0).normal(size=(3000, width))
    assert DBSCAN(width**0.5, algorithm=asked).fit(points).algorithm_ == ran


@pytest.mark.parametrize(
    ("text", "metres"), [("500m", 500), ("2 KM", 2000), ("1mi", 1609.344), ("1.5e3ft", 457.2)]
)
def test_lengths_with_units(text, metres):
    degrees = np.degrees(metres / 6_371_008.8) * np.array([0, 0.999, 2])
    labels = DBSCAN(text, min_samples=2, metric="geo").fit_predict(np.c_[degrees, [0, 0, 0]])
    assert_array_equal(labels, [0, 0, -1])


def test_distance():
    assert distance([0, 0], [3, 4]) == 5
    assert distance([1, 2], [1, 2], "cosine") == 0
    assert distance([0, 0], [0, 0], "cosine") == 1
    assert_allclose(distance([0, 0], [[0, np.pi], [1, 0]], "haversine"), [np.pi, 1], rtol=1e-15)
    assert_allclose(distance([0, 179.5], [0, -179.5], "geo"), 111_195.08, atol=0.01)
    assert_array_equal(distance(X[:3, None], X[:2]), [[0, 1], [1, 0], [2, 1]])


def test_the_sphere_agrees_with_scikit_learn():
    from sklearn.metrics.pairwise import haversine_distances

    places = np.random.default_rng(0).uniform([-1.5, -3], [1.5, 3], (50, 2))
    assert_allclose(distance(places[:, None], places, "haversine"), haversine_distances(places))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"eps": 0}, "eps must be finite and above 0, but is 0"),
        ({"eps": np.inf}, "eps must be finite"),
        ({"eps": np.nan}, "eps must be finite"),
        ({"eps": None}, "eps must be a number"),
        ({"eps": "500m"}, "'500m'.*metric 'geo'"),
        ({"eps": "5 leagues", "metric": "geo"}, "'5 leagues' is not a length"),
        ({"eps": "-5m", "metric": "geo"}, "above 0"),
        ({"min_samples": 0}, "min_samples must be a whole number of at least 1, but is 0"),
        ({"min_samples": 2.5}, "min_samples"),
        ({"metric": "euclid"}, "'euclid' is unknown.*euclidean"),
        ({"algorithm": "octree"}, "'octree' is unknown"),
        ({"n_jobs": 0}, "n_jobs is 0"),
        ({"batch_size": -1}, "batch_size"),
        ({"leaf_size": 0}, "leaf_size"),
        ({"metric_params": {"q": 1}}, r"metric_params has \['q'\]"),
        ({"metric_params": {"w": [1, -1]}}, "positive number for each column"),
        ({"metric_params": {"w": [1, 1, 1]}}, "3 entries, but X has 2 columns"),
        ({"metric": "braycurtis", "metric_params": {"q": 1}}, "does not take metric_params"),
        ({"metric": "minkowski", "p": 0.5}, "at least 1"),
        ({"metric": "minkowski", "p": np.inf}, "chebyshev"),
        ({"metric": "precomputed"}, "must be square"),
        ({"periodic": 10}, "length for each column"),
        ({"periodic": [10, 0]}, r"periodic\[1\]"),
        ({"periodic": [10]}, "1 entries"),
        ({"periodic": [1, 1], "metric": "cosine"}, "periodic does not go with metric 'cosine'"),
        ({"algorithm": "hnsw", "metric": "l1"}, "hnsw' does not go with metric 'manhattan'"),
        ({"time_eps": "30m"}, "'30m' is not a length of time"),
        ({"time_eps": 1}, "times and time_eps go together"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        DBSCAN(**parameters).fit(X)


@pytest.mark.parametrize(
    ("points", "metric", "message"),
    [
        (np.empty((0, 2)), "euclidean", "0 sample"),
        (np.empty((2, 0)), "euclidean", "0 feature"),
        ([1, 2, 3], "euclidean", r"shape \(3,\). Reshape"),
        ([[1, 2], [3]], "euclidean", "equal length"),
        ([[1, 2], [3, np.nan]], "euclidean", "Row 1, column 1 of X is NaN"),
        ([[1, 2], [-np.inf, 3]], "cosine", "Row 1, column 0 of X is infinity"),
        (pd.DataFrame({"a": pd.array([1, None]), "b": 1.5}), "euclidean", "Row 1, column 0 .* NaN"),
        (csr_array([[0, 1], [0, np.nan]]), "cosine", "Row 1, column 1 of X is NaN"),
        (csr_array([[0, 1], [0, 2]]), "correlation", "sparse input does not go with"),
        ([[0, -1], [1, 0]], "precomputed", "Row 0, column 1 of X is negative"),
        ([["a", "b"]], "euclidean", "numbers"),
        ([[1j, 0]], "euclidean", "Complex"),
        (np.ma.masked_equal([[1, 2]], 2), "euclidean", "masked"),
        ([[1, 1, 1]], "geo", "2 columns"),
        ([[0, 0], [91, 0]], "geo", "Row 1, column 0 .* latitude in degrees"),
        ([[0, 361]], "geo", "longitude in degrees"),
        ([[0, 7]], "haversine", "longitude in radians"),
    ],
)
def test_bad_points(points, metric, message):
    with pytest.raises(ValueError, match=message):
        DBSCAN(metric=metric).fit(points)


@pytest.mark.parametrize(
    ("weights", "message"),
    [([1, 1], "one weight per row"), ([0] * 4, "zero"), ([1, np.nan, 1, 1], r"sample_weight\[1\]")],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        DBSCAN().fit(X, sample_weight=weights)


def test_public_names_resolve():
    assert all(callable(getattr(densescan, name)) for name in densescan.__all__)
