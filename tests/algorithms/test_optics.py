"""OPTICS against brute force, scikit-learn and known answers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn import cluster

from densescan import OPTICS
from tests.support import clouds
from tests.support.hierarchies import brute_order, jobs
from tests.support.known_cases import col

pytestmark = pytest.mark.filterwarnings("ignore:All reachability")


@given(data=st.data(), job=jobs(), algorithm=st.sampled_from(["auto", "brute"]))
def test_optics_is_the_textbook_order(data, job, algorithm):
    X, metric, D, k = job
    max_eps = data.draw(st.one_of(st.just(np.inf), clouds.eps_among(D)))
    model = OPTICS(min_samples=k, max_eps=max_eps, metric=metric, algorithm=algorithm).fit(X)
    cores = np.sort(D)[:, k - 1]
    cores[cores > max_eps] = np.inf
    assert_array_equal(model.core_distances_, cores)
    assert_array_equal(
        (model.ordering_, model.reachability_, model.predecessor_), brute_order(D, cores, max_eps)
    )


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_optics_agrees_with_scikit_learn_on_integers():
    X = np.random.default_rng(0).integers(0, 30, (300, 2))
    ours, theirs = OPTICS(p=1).fit(X), cluster.OPTICS(p=1).fit(X)
    for name in ("ordering_", "reachability_", "predecessor_", "labels_", "cluster_hierarchy_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name))


def test_optics_cases():
    tied, heaps = (
        OPTICS(min_samples=4).fit(col(0, 3, -1, 1, -3)),
        OPTICS(min_samples=3).fit(col(0, 0, 0, 8, 8, 8)),
    )
    assert_array_equal((tied.ordering_, tied.reachability_), (range(5), [np.inf, 3, 3, 2, 2]))
    assert_array_equal(
        (heaps.labels_, heaps.reachability_), ([0, 0, 0, 1, 1, 1], [np.inf, 0, 0, 8, 0, 0])
    )
    with pytest.warns(UserWarning, match="max_eps"):
        apart = OPTICS(min_samples=2, max_eps=1).fit(col(0, 10, 20, 30))
    assert (set(apart.labels_), set(apart.reachability_), len(apart.cluster_hierarchy_)) == (
        {-1},
        {np.inf},
        0,
    )
