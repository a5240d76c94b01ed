"""Small inputs of the kinds that trip density clustering, each with its known answer."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from known_cases import CASES, DIRECTIONS, col
from numpy.testing import assert_array_equal
from scipy.sparse import csc_array, csr_array

from densescan import DBSCAN


@pytest.mark.parametrize(("X", "eps", "min_samples", "labels"), CASES.values(), ids=list(CASES))
def test_known_labels(X, eps, min_samples, labels, algorithm):
    model = DBSCAN(eps, min_samples=min_samples, algorithm=algorithm)
    assert_array_equal(model.fit_predict(X), labels)


def test_ten_billion_pairs(algorithm):
    clusters = np.repeat([0, 1, 2], 60_000)
    X = np.random.default_rng(0).random((180_000, 2)) + 10 * clusters[:, None]
    assert_array_equal(DBSCAN(1.5, min_samples=10, algorithm=algorithm).fit_predict(X), clusters)


def test_heavy_and_negative_weights(algorithm):
    model = DBSCAN(1, min_samples=3, algorithm=algorithm)
    labels = model.fit_predict(col(9, 0, 0.5, 5, 5.5, 20), sample_weight=[3, 2, 1, 4, -2, 0])
    assert_array_equal(labels, [0, 1, 1, -1, -1, -1])


def test_weights_are_summed_exactly(algorithm):
    model = DBSCAN(1, min_samples=1, algorithm=algorithm)
    assert len(model.fit(np.zeros((10, 1)), sample_weight=[0.1] * 10).core_sample_indices_) == 10


@pytest.mark.parametrize(
    ("eps", "min_samples", "labels"),
    [(0.1, 2, [-1, -1, 0, 0, -1]), (0.1, 1, [0, 1, 2, 2, 3]), (1, 5, [0, 0, 0, 0, 0])],
)
def test_cosine_and_zero_rows(eps, min_samples, labels, algorithm):
    model = DBSCAN(eps, min_samples=min_samples, metric="cosine", algorithm=algorithm)
    assert_array_equal(model.fit_predict(DIRECTIONS), labels)


def test_degrees_are_not_radians():
    towns = [[48.2, 16.37], [48.201, 16.371], [47.07, 15.44]]
    with pytest.raises(ValueError, match=r"48\.2.*radians"):
        DBSCAN(1e-4, min_samples=2, metric="haversine").fit(towns)
    assert_array_equal(DBSCAN("500m", min_samples=2, metric="geo").fit_predict(towns), [0, 0, -1])


@pytest.mark.parametrize(
    "places",
    [
        [[-17, 179.999], [-17, -179.999], [-17, 180], [-17, -179.9]],
        [[89.999, 0], [89.999, 180], [90, 55], [89.9, 0]],
    ],
    ids=["antimeridian", "pole"],
)
def test_the_sphere_has_no_edge(places, algorithm):
    geo = DBSCAN(250, min_samples=3, metric="geo", algorithm=algorithm)
    haversine = DBSCAN(250 / 6_371_008.8, min_samples=3, metric="haversine", algorithm=algorithm)
    assert_array_equal(geo.fit_predict(places), [0, 0, 0, -1])
    assert_array_equal(haversine.fit_predict(np.radians(places)), [0, 0, 0, -1])


FORMS = {
    "list": np.ndarray.tolist,
    "read-only": lambda X: np.broadcast_to(X, X.shape),
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "big-endian": lambda X: X.astype(">f8"),
    "unaligned": lambda X: np.frombuffer(b"." + X.tobytes(), offset=1).reshape(X.shape),
    "int64": lambda X: X.astype(np.int64),
    "float16": lambda X: X.astype(np.float16),
    "object": lambda X: X.astype(object),
    "pandas": pd.DataFrame,
    "nullable pandas": lambda X: pd.DataFrame(X).convert_dtypes(),
    "Polars": pl.DataFrame,
    "Arrow": lambda X: pa.table({"x": X[:, 0], "y": X[:, 1]}),
    "sparse": csc_array,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=list(FORMS))
def test_forms_of_input(form, algorithm):
    X = form(np.array([[0.0, 0], [0, 1], [5, 5], [5, 6], [9, 0]]))
    labels = DBSCAN(1, min_samples=2, algorithm=algorithm).fit_predict(X)
    assert_array_equal(labels, [0, 0, 1, 1, -1])


def test_no_core_points():
    model = DBSCAN(1, min_samples=5).fit(np.zeros((3, 2)))
    assert_array_equal(model.labels_, [-1] * 3)
    assert model.components_.shape == (0, 2)


def test_a_cluster_across_the_corner_of_a_periodic_box(algorithm):
    X = [[0.25, 0.25], [9.75, 3.75], [20.25, -0.25], [5, 2]]
    model = DBSCAN(0.75, min_samples=3, periodic=[10, 4], algorithm=algorithm)
    assert_array_equal(model.fit_predict(X), [0, 0, 0, -1])


@pytest.mark.parametrize(
    ("graph", "labels"),
    [
        (csr_array(([0, 0, 0.4, 0.4], ([1, 2, 3, 4], [2, 1, 4, 3])), (5, 5)), [-1, 0, 0, 1, 1]),
        (csr_array(([0.9, 0.2, 0.2, 0.2], [2, 1, 0, 0], [0, 2, 3, 4]), (3, 3)), [0, 0, 1]),
    ],
    ids=["stored zeros and no diagonal", "unsorted and directed"],
)
def test_sparse_distances(graph, labels):
    indices = graph.indices.copy()
    assert_array_equal(DBSCAN(min_samples=2, metric="precomputed").fit_predict(graph), labels)
    assert_array_equal(graph.indices, indices)


def test_the_nearest_core_predicts(algorithm):
    model = DBSCAN(1, min_samples=3, algorithm=algorithm)
    model.fit(col(0, 0.25, 0.5, 2, 2.25, 2.5, 2.75, 3.75))
    assert_array_equal(model.predict(col(1.125, 1.375, -1, 4.5, 1.25)), [0, 1, 0, -1, 0])
