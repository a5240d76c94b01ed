"""Every search, metric, dtype and thread count gives the oracle's labels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.sparse import coo_matrix, csr_array
from scipy.spatial import KDTree
from sklearn import cluster
from sklearn.neighbors import NearestNeighbors

from densescan import DBSCAN
from tests.support import clouds, shapes
from tests.support.oracle import assert_textbook, distances, nearest_core_labels

pytestmark = pytest.mark.usefixtures("eager_threads")


def check_against_oracle(data, X, metric, algorithm, form=np.asarray, sides=None, **options):
    """Fit on most rows, and predict all."""
    n = len(X) - len(X) // 5
    apart = distances(X, X[:n], metric, **options)
    eps = data.draw(clouds.eps_among(apart))
    sides, time_eps = sides or {}, None
    if "times" in sides:
        gaps = abs(sides["times"][:, None] - sides["times"][:n])
        time_eps = data.draw(st.sampled_from(list(gaps[gaps > gaps.min()][:50]) or [sides["step"]]))
        apart[gaps > time_eps] = np.inf
    if "groups" in sides:
        apart[sides["groups"][:, None] != sides["groups"][:n]] = np.inf
    sides.pop("step", None)
    weights = data.draw(clouds.weights_for(n))
    model = DBSCAN(
        eps,
        min_samples=data.draw(clouds.min_samples),
        metric=metric,
        algorithm=algorithm,
        n_jobs=data.draw(st.sampled_from([1, 2, 5])),
        batch_size=data.draw(st.sampled_from([None, 1, 100])),
        time_eps=time_eps,
        **options,
    )
    model.fit(form(X[:n]), sample_weight=weights, **{k: v[:n] for k, v in sides.items()})
    assert_textbook(model, apart[:n] <= eps, weights)
    assert_array_equal(model.predict(form(X), **sides), nearest_core_labels(model, apart, eps))
    limit = data.draw(st.sampled_from([np.inf, 1.5 * eps]))
    nearest = nearest_core_labels(model, apart[:n], limit)
    assert_array_equal(
        model.assign_noise(limit), np.where(model.labels_ < 0, nearest, model.labels_)
    )


algorithms = st.sampled_from(["grid", "kd_tree", "r_tree", "brute", "auto"])
narrow_points = clouds.points(st.integers(1, 6))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@given(data=st.data(), X=clouds.points())
def test_vectors(data, X, metric, algorithm):
    check_against_oracle(data, X, metric, algorithm)


@pytest.mark.parametrize("metric", ["geo", pytest.param("haversine", marks=pytest.mark.slow)])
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
        (shapes.lattice, 40_000, 2, 5),
        (shapes.blobs, 40_000, 3, 6),
        (shapes.blobs, 6_000, 2, 1_200),
        (shapes.blobs, 4_000, 100, 5),
        (shapes.heavy_tails, 36_000, 2, 4),
        (shapes.thin_sheet, 5_000, 200, 5),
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


POWERS = [1.5, 3, 1.0001, 40, 1e6]
FAMILY = ["manhattan", "chebyshev", "minkowski", "sqeuclidean", "seuclidean", "euclidean"]


def draw_options(data, metric, X):
    options = {"p": data.draw(st.sampled_from(POWERS))} if metric == "minkowski" else {}
    weights = data.draw(clouds.seeds).choice([1, 0.25, 3, 1e-6], X.shape[1])
    if metric == "seuclidean":
        options["metric_params"] = {"V": weights}
    elif metric not in ("chebyshev", "correlation") and data.draw(st.booleans()):
        options["metric_params"] = {"w": weights * (weights > 1e-3)}
    return options


@pytest.mark.parametrize("metric", [*FAMILY, "correlation"])
@given(data=st.data(), X=clouds.points(sizes=st.integers(1, 300)), algorithm=algorithms)
def test_other_compiled_metrics(data, X, metric, algorithm):
    check_against_oracle(data, X, metric, algorithm, **draw_options(data, metric, X))


@pytest.mark.parametrize("metric", FAMILY)
@given(data=st.data(), X=narrow_points, algorithm=algorithms)
def test_periodic_boxes(data, X, metric, algorithm):
    size = float(np.ptp(np.quantile(X, [0.2, 0.8]))) or 1.0
    sides = st.sampled_from([None, size, 2 * size, size / 7, 1000 * size])
    periodic = [data.draw(sides) for _ in X.T]
    check_against_oracle(
        data, X, metric, algorithm, periodic=periodic, **draw_options(data, metric, X)
    )


@st.composite
def side_conditions(draw, n):
    rng, sides = draw(clouds.seeds), {}
    kinds = draw(st.sampled_from(["times", "groups", "times groups"]))
    if "times" in kinds:
        start, step = draw(
            st.sampled_from(
                [
                    (0, 0.1),
                    (1.8e9, 1),
                    (np.datetime64("2026-03-01"), np.timedelta64(10**9 + 1, "ns")),
                ]
            )
        )
        sides |= {"times": start + step * rng.integers(0, 40, n), "step": step}
    if "groups" in kinds:
        sides["groups"] = rng.choice(draw(st.sampled_from([["a", "b", ""], range(30)])), n)
    return sides


@pytest.mark.parametrize(
    "searches",
    [
        pytest.param(["grid", "kd_tree", "r_tree"], id="trees"),
        pytest.param(["brute", "auto"], id="products", marks=pytest.mark.slow),  # To compile.
    ],
)
@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.filterwarnings("ignore:The model does not know")
@given(data=st.data(), X=clouds.points(st.sampled_from([1, 2, 3, 40])))
def test_times_and_groups(data, X, form, searches):
    algorithm = data.draw(st.sampled_from(searches))
    if form is csr_array:
        X = X * (data.draw(clouds.seeds).random(X.shape) < 0.2)
    check_against_oracle(data, X, "euclidean", algorithm, form, data.draw(side_conditions(len(X))))


@pytest.mark.parametrize("metric", ["cosine", *sorted(set(FAMILY) - {"seuclidean"})])
@given(data=st.data(), X=clouds.points(st.sampled_from([12, 150]), st.integers(1, 300)))
def test_sparse_rows(data, X, metric):
    rng = data.draw(clouds.seeds)
    X = X * (rng.random(X.shape) < 0.8 / np.arange(1, X.shape[1] + 1))
    options = {"p": data.draw(st.sampled_from(POWERS))} if metric == "minkowski" else {}
    form = data.draw(st.sampled_from([csr_array, coo_matrix, np.asarray]))
    check_against_oracle(data, X, metric, "auto", form, **options)


@pytest.mark.parametrize("eps", [1e-4, 0.3])
def test_nearest_cores_in_a_deep_tree(eps, algorithm):
    rng = np.random.default_rng(3)
    X, new = rng.random((80_000, 2)), rng.uniform(-0.2, 1.2, (3000, 2))
    groups = rng.integers(2, size=len(X))
    X = X[abs(X[:, 0] - 0.5) > 0.16]
    model = DBSCAN(eps, min_samples=1, algorithm=algorithm).fit(X, groups=groups[: len(X)])
    members = np.flatnonzero(groups[: len(X)])
    apart, nearest = KDTree(X[members]).query(new)
    expected = np.where(apart <= eps, model.labels_[members[nearest]], -1)
    assert_array_equal(model.predict(new, groups=np.ones(len(new), int)), expected)
