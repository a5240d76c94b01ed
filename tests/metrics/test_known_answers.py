"""Zero rows, the sphere and periodic boxes, on inputs with known labels."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from densescan import DBSCAN
from tests.support.known_cases import DIRECTIONS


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


def test_a_cluster_across_the_corner_of_a_periodic_box(algorithm):
    X = [[0.25, 0.25], [9.75, 3.75], [20.25, -0.25], [5, 2]]
    model = DBSCAN(0.75, min_samples=3, periodic=[10, 4], algorithm=algorithm)
    assert_array_equal(model.fit_predict(X), [0, 0, 0, -1])
