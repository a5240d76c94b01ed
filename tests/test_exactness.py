"""Every search, metric, dtype and thread count gives the oracle's labels."""

import clouds
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from oracle import assert_textbook, distances
from sklearn import cluster
from sklearn.neighbors import NearestNeighbors

from densescan import DBSCAN

pytestmark = pytest.mark.usefixtures("eager_threads")


def check_against_oracle(data, X, metric, algorithm):
    apart = distances(X, X, metric)
    eps = data.draw(clouds.eps_among(apart))
    weights = data.draw(clouds.weights_for(len(X)))
    model = DBSCAN(
        eps,
        min_samples=data.draw(clouds.min_samples),
        metric=metric,
        algorithm=algorithm,
        n_jobs=data.draw(st.sampled_from([1, 2, 5])),
        batch_size=data.draw(st.sampled_from([None, 1, 100])),
    )
    assert_textbook(model.fit(X, sample_weight=weights), apart <= eps, weights)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@given(data=st.data(), X=clouds.points())
def test_vectors(data, X, metric, algorithm):
    check_against_oracle(data, X, metric, algorithm)


@pytest.mark.parametrize("metric", ["geo", "haversine"])
@given(data=st.data(), X=clouds.degrees(), dtype=clouds.dtypes)
def test_sphere(data, X, dtype, metric, algorithm):
    X = X if metric == "geo" else np.radians(X)
    check_against_oracle(data, X.astype(dtype), metric, algorithm)


@pytest.mark.parametrize("size", [1e-300, 1e-162, 1e-150, 1e150, 1e154, 1e307])
@pytest.mark.parametrize("eps", [5e-324, 1e-160, 1.0, 1e154, 1.7e308])
def test_the_ends_of_the_float_range(size, eps, algorithm):
    X = np.random.default_rng(0).integers(-9, 10, (200, 2)) * size
    for radius in (eps, size):
        with np.errstate(all="raise"):
            model = DBSCAN(radius, min_samples=3, algorithm=algorithm).fit(X)
        assert_textbook(model, distances(X, X) <= radius)


@pytest.mark.parametrize("length", [1e-320, 1e-170, 1e170, 1e307])
def test_cosine_ignores_extreme_lengths(length, algorithm):
    X = np.array([[1, 2], [length, 2 * length], [2, -1], [2 * length, -length], [-length, 0]])
    labels = DBSCAN(1e-6, min_samples=2, metric="cosine", algorithm=algorithm).fit_predict(X)
    assert_array_equal(labels, [0, 0, 1, 1, -1])


@pytest.mark.parametrize(
    ("shape", "n", "width", "min_samples"),
    [
        (clouds.lattice, 40_000, 2, 5),
        (clouds.blobs, 40_000, 3, 6),
        (clouds.blobs, 6_000, 2, 1_200),
        (clouds.blobs, 4_000, 100, 5),
        (clouds.heavy_tails, 36_000, 2, 4),
        (clouds.thin_sheet, 5_000, 200, 5),
    ],
)
def test_deep_trees_agree_with_scikit_learn(shape, n, width, min_samples):
    X = shape(np.random.default_rng(n), n, width)
    reach = NearestNeighbors(n_neighbors=min_samples).fit(X).kneighbors(X[:200])[0][:, -1]
    eps = 1.001 * np.quantile(reach, 0.3)
    witness = cluster.DBSCAN(eps, min_samples=min_samples).fit(X)
    assert 0 < len(witness.core_sample_indices_) < n
    for algorithm in ("grid", "kd_tree", "r_tree", "brute"):
        model = DBSCAN(eps, min_samples=min_samples, algorithm=algorithm, n_jobs=3).fit(X)
        assert_array_equal(model.core_sample_indices_, witness.core_sample_indices_)
        assert_array_equal(model.labels_, witness.labels_)


@pytest.mark.parametrize("values", [[1], [0.1], [-1, 2], [0.3, -0.1]])
def test_whole_nodes_add_their_exact_weight(values, algorithm):
    rng = np.random.default_rng(1)
    X = np.concatenate([rng.normal(centre, 0.01, 1200) for centre in (0, 1, 2)])[:, None]
    weights = np.resize(values, len(X))
    model = DBSCAN(1, min_samples=round(2000 * np.mean(values)), algorithm=algorithm)
    assert_textbook(model.fit(X, sample_weight=weights), distances(X, X) <= 1, weights)
    assert 0 < len(model.core_sample_indices_) < len(X)


def test_racing_threads_join_a_long_chain(algorithm):
    X = np.random.default_rng(2).permutation(50_000)[:, None]
    for _ in range(5):
        model = DBSCAN(1, min_samples=2, algorithm=algorithm, n_jobs=8, batch_size=32).fit(X)
        assert not model.labels_.any()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@given(data=st.data(), rng=clouds.seeds, levels=st.integers(2, 4))
def test_heaps_of_rounded_rows(data, rng, levels, metric):
    X = rng.integers(0, levels, (1100, 2)) * 0.1
    X[::9] += rng.random((len(X[::9]), 2))
    check_against_oracle(data, X, metric, "auto")
