"""A fit leaves the caller's arrays alone, and its memory is linear."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from densescan import DBSCAN


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "geo"])
def test_inputs_are_left_alone(metric, algorithm):
    X, weights = np.random.default_rng(0).random((2, 500, 2))
    copies = X.copy(), weights.copy()
    model = DBSCAN(0.1, metric=metric, algorithm=algorithm).fit(X, sample_weight=weights[:, 0])
    assert_array_equal((X, weights), copies)
    assert X.flags.writeable
    assert not np.shares_memory(model.components_, X)


def test_memory_does_not_depend_on_eps():
    X = np.random.default_rng(0).random((300_000, 2))
    DBSCAN().fit(X[:100])
    for eps in (1e-4, 0.01, 2):
        tracemalloc.start()
        DBSCAN(eps).fit(X)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 100 * len(X)
