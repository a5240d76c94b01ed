"""Inputs of the kinds that trip DBSCAN, each with its known answer."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from densescan import DBSCAN
from tests.support.known_cases import CASES, col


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


def test_no_core_points():
    model = DBSCAN(1, min_samples=5).fit(np.zeros((3, 2)))
    assert_array_equal(model.labels_, [-1] * 3)
    assert model.components_.shape == (0, 2)
