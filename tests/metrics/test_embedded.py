"""Hamming, Jaccard, Canberra and Mahalanobis, whose embeddings only bound their distances."""

import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from densescan import DBSCAN, HDBSCAN, OPTICS, StreamingDBSCAN, distance, k_distances, load
from densescan.dask import dbscan as dask_dbscan
from densescan.metrics.base import outer_radius
from densescan.metrics.catalogue import make_metric
from tests.support import clouds
from tests.support.hierarchies import brute_order
from tests.support.oracle import assert_textbook, flood, nearest_core_labels

NAMES = ["hamming", "jaccard", "canberra", "mahalanobis"]
WITHOUT_PARAMETERS = [name for name in NAMES if name != "mahalanobis"]
ALGORITHMS = st.sampled_from(["auto", "grid", "kd_tree", "brute"])
FEW = settings(max_examples=settings().max_examples // 3)
CELLS = [
    [0, 1],
    [0, 0, 0, 0, 1],
    [0.0, -0.0, 1, 2, 3],
    [-1, 0, 7, 100, 255, 0.5],
    range(40),
    [0, 5e-324, 1e-310, 1e-30, -1e-30, 1e30],
]


@st.composite
def inverse_covariances(draw, width):
    """Well or ill conditioned, in mixed units, and not always symmetric."""
    rng = draw(clouds.seeds)
    rotation = np.linalg.qr(rng.normal(size=(width, width)))[0]
    VI = rotation * np.geomspace(1, draw(st.sampled_from([1, 1e-3, 1e-9])), width) @ rotation.T
    twist = rng.normal(size=VI.shape) * draw(st.sampled_from([0, 0, 1]))
    units = draw(st.sampled_from([1, 1e6])) ** rng.uniform(-1, 1, width)
    return (VI + twist - twist.T) * units * units[:, None]


def by_the_textbook(A, B, metric, metric_params=None):
    A, B = np.asarray(A, float), np.asarray(B, float)
    if metric == "jaccard":
        return cdist(A != 0, B != 0, metric)
    if metric != "mahalanobis":
        return cdist(A, B, metric)
    gaps = [a[:, None] - b for a, b in zip(A.T, B.T, strict=True)]
    mixed = (sum(map(np.multiply, weights, gaps)) for weights in metric_params["VI"])
    return np.sqrt(sum(map(np.multiply, gaps, mixed)).clip(0))


@st.composite
def jobs(draw, metric, most_rows=300):
    """Rows with many ties, the metric's options, and all the distances."""
    widths, sizes = st.sampled_from([1, 2, 3, 6, 13, 40]), st.integers(8, most_rows)
    if draw(st.booleans()):
        X = draw(clouds.points(widths, sizes))
    else:
        rng, shape = draw(clouds.seeds), (draw(sizes), draw(widths))
        cells = rng.choice(draw(st.sampled_from(CELLS)), shape).astype(draw(clouds.dtypes))
        X = np.where(rng.random(shape) < 0.3, cells, cells[rng.integers(4, size=len(cells))])
    options = {"metric": metric}
    if metric == "mahalanobis":
        X = np.where(abs(X) < 1e-100, 0, X)
        options["metric_params"] = {"VI": draw(inverse_covariances(X.shape[1]))}
    return X, options, by_the_textbook(X, X, **options)


@pytest.mark.parametrize("metric", NAMES)
@FEW
@given(data=st.data())
def test_the_radii_bracket_the_formula(metric, data):
    X, options, D = data.draw(jobs(metric, 60))
    assert_array_equal(distance(X[:, None], X, **options), D)
    compiled = make_metric(metric, None, options.get("metric_params")).compiled_for(X)
    points, width = compiled.embed(X), X.shape[1]
    lengths = cdist(points, points, "euclidean" if compiled.embeds_euclidean else "cityblock")
    for eps in np.unique(D[0]).tolist():
        assert (lengths[eps >= D] <= outer_radius(compiled.reach(width), eps)).all()
        assert (lengths[eps < D] > compiled.inner_radius(eps, width)).all()


@pytest.mark.parametrize("metric", NAMES)
@given(data=st.data(), algorithm=ALGORITHMS, min_samples=st.integers(1, 8))
def test_dbscan_and_predict(metric, data, algorithm, min_samples):
    X, options, D = data.draw(jobs(metric))
    eps, n = data.draw(clouds.eps_among(D)), len(X) * 3 // 4
    model = DBSCAN(eps, min_samples=min_samples, algorithm=algorithm, **options).fit(X[:n])
    assert_textbook(model, D[:n, :n] <= eps)
    assert_array_equal(model.predict(X), nearest_core_labels(model, D[:, :n], eps))


@pytest.mark.filterwarnings("ignore:Data will be converted to boolean")
@pytest.mark.parametrize("metric", NAMES)
@FEW
@given(data=st.data(), algorithm=ALGORITHMS, k=st.integers(2, 6))
def test_hierarchies(metric, data, algorithm, k):
    X, options, D = data.draw(jobs(metric, 150))
    options |= {"min_samples": k, "algorithm": algorithm}
    cores, eps = np.sort(D)[:, k - 1], data.draw(clouds.eps_among(D))
    assert_array_equal(np.sort(k_distances(X, **options)), np.sort(cores))

    optics = OPTICS(cluster_method="dbscan", **options).fit(X)
    order, reachability, _ = brute_order(D, cores)
    assert_array_equal(optics.ordering_, order)
    assert_array_equal(optics.reachability_, reachability)

    core_rows, labels = flood(eps >= D, k)
    cut = HDBSCAN(**options).fit(X).dbscan_clustering(eps, min_cluster_size=1)
    assert_array_equal(cut[core_rows], labels[core_rows])


# Canberra is slow because no other test compiles a stream for its norm.
@pytest.mark.parametrize(
    "metric",
    [
        pytest.param(name, marks=pytest.mark.slow if name == "canberra" else ())
        for name in WITHOUT_PARAMETERS
    ],
)
@FEW
@given(data=st.data())
def test_a_stream_finds_the_clusters_of_its_window(metric, data):
    X, options, D = data.draw(jobs(metric))
    eps, kept = data.draw(clouds.eps_among(D)), len(X) // 2
    stream = StreamingDBSCAN(eps, min_samples=3, window=kept, **options)
    for batch in np.array_split(X, 8):
        stream.partial_fit(batch)
    core_rows, labels = flood(D[-kept:, -kept:] <= eps, 3)
    assert_array_equal(stream.labels_ < 0, labels < 0)
    found, expected = stream.labels_[core_rows], labels[core_rows]
    assert_array_equal(found[:, None] == found, expected[:, None] == expected)


@pytest.mark.parametrize("metric", WITHOUT_PARAMETERS)
@FEW
@given(data=st.data())
def test_dask(metric, data):
    X, options, D = data.draw(jobs(metric, 100))
    eps = data.draw(clouds.eps_among(D))
    with dask.config.set(scheduler="sync"):
        lazy = dask_dbscan(da.from_array(X, (30, -1)), eps, min_samples=3, n_parts=4, **options)
        assert_array_equal(dask.compute(*lazy)[1], flood(eps >= D, 3)[1])


@pytest.mark.parametrize("metric", WITHOUT_PARAMETERS)
def test_many_duplicates_and_ties(metric):
    X = np.random.default_rng(0).poisson(0.4, (1300, 4))
    D = by_the_textbook(X, X, metric)
    for eps in np.unique(D)[1:4]:
        assert_textbook(DBSCAN(eps, min_samples=200, metric=metric).fit(X), eps >= D)


@pytest.mark.parametrize(("metric", "eps"), [("hamming", 0.8), ("canberra", 40.0)])
def test_all_pairs_serve_where_the_filter_is_loose(metric, eps):
    X = np.random.default_rng(0).integers(-5, 5, (1100, 60)).astype(np.float32)
    D, compiled = cdist(X, X, metric), make_metric(metric)
    assert compiled.prefers_all_pairs(X, eps, unbounded=False)
    assert not compiled.prefers_all_pairs(X, eps / 10, unbounded=False)
    assert compiled.prefers_all_pairs(X, eps / 10, unbounded=True)
    assert_array_equal(compiled.matrix(X[:50], X), D[:50])
    eps = np.sort(D[0])[4]
    model = DBSCAN(eps, metric=metric).fit(X)
    assert_textbook(model, eps >= D)
    assert_array_equal(model.predict(X[:99]), nearest_core_labels(model, D[:99], eps))


def test_zeros():
    assert distance([0, 0], [0, 0], "jaccard") == distance([0, 0], [0, 0], "canberra") == 0
    assert distance([0, 0], [0, 5], "jaccard") == distance([0, 0], [0, 5], "canberra") == 1
    assert distance([1, 2, 0], [2, 2, -1], "jaccard") == 1 / 3
    assert distance([0.0, 1], [-0.0, 2], "hamming") == 0.5


@pytest.mark.parametrize("metric", ["hamming", "jaccard", "canberra"])
def test_column_weights_are_scipy_s(metric):
    X, weights = np.random.default_rng(0).integers(0, 2, (20, 3)), {"w": np.array([1.0, 2, 5])}
    measured = distance(X[:, None], X, metric, metric_params=weights)
    assert_allclose(measured, cdist(X, X, metric, **weights))


@pytest.mark.parametrize("metric", ["canberra", "mahalanobis"])
def test_cells_that_would_overflow_are_refused(metric):
    with pytest.raises(ValueError, match=f"too large for metric '{metric}'"):
        DBSCAN(metric=metric).fit([[1e308], [1.5e308]])


@pytest.mark.parametrize(
    ("metric", "extent"), [("hamming", 1 / 4), ("jaccard", 1 / 3), ("canberra", 1)]
)
def test_the_summary_of_categories_measures_from_a_typical_row(metric, extent):
    X = np.array([[1, 1, 1, 0], *[[1, 1, 0, 0]] * 5])
    summary = DBSCAN(1, metric=metric).fit(X).summary()
    assert_allclose(summary["centre"][0], X.mean(axis=0))
    assert list(summary["representative"]) == [1]
    assert list(summary["extent"]) == [extent]


@pytest.mark.parametrize("metric", NAMES)
def test_a_saved_model_predicts_the_same(metric, tmp_path):
    X = np.random.default_rng(0).poisson(1, (200, 6))
    model = DBSCAN({"hamming": 0.2, "jaccard": 0.1}.get(metric, 1.5), metric=metric).fit(X[:150])
    model.save(tmp_path / "model.zip")
    assert (model.predict(X) >= 0).any()
    assert_array_equal(load(tmp_path / "model.zip").predict(X), model.predict(X))


@pytest.mark.parametrize("key", [None, "V", "VI"])
def test_mahalanobis_takes_a_covariance_or_its_inverse_or_estimates_it(key):
    X = np.random.default_rng(0).normal(size=(300, 3)) @ [[1, 2, 0], [0, 1, 0], [0, 5, 100]]
    V = np.cov(X, rowvar=False) * (4 if key else 1)
    params = {key: V if key == "V" else np.linalg.inv(V).tolist()} if key else None
    model = DBSCAN(0.4, metric="mahalanobis", metric_params=params).fit(X)
    assert model.algorithm_ == "grid"
    assert_textbook(model, cdist(X, X, "mahalanobis", VI=np.linalg.inv(V)) <= 0.4)


@pytest.mark.parametrize(
    "VI", [[[1.0, 1], [1, 1]], [[1.0, 0], [0, 0]], [[1.0, 1], [1, 1 + 1e-15]], [[1e200, 0], [0, 1]]]
)
def test_mahalanobis_with_an_inverse_that_cannot_be_whitened(VI):
    X = np.random.default_rng(0).integers(0, 300, (200, 2))
    model = DBSCAN(4, metric="mahalanobis", metric_params={"VI": VI}).fit(X)
    assert_textbook(model, cdist(X, X, "mahalanobis", VI=VI) <= 4)


def test_mahalanobis_refuses_a_matrix_of_another_width():
    with pytest.raises(ValueError, match=r"shape \(2, 2\), but X has 3 columns"):
        DBSCAN(metric="mahalanobis", metric_params={"VI": np.eye(2)}).fit(np.eye(3))


@pytest.mark.parametrize("share", [0.2, 0.5, 0.8])
def test_distant_rows_cost_the_whitening_no_pair(share):
    options = {"metric": "mahalanobis", "metric_params": {"VI": [[2.0, 1], [1, 3]]}}
    for rng in map(np.random.default_rng, range(6)):
        X, distant = rng.random((400, 2)) * 30, rng.random(400) < share
        X[distant] = 1e16 * (1 + rng.random((distant.sum(), 2)))
        assert_textbook(DBSCAN(3, **options).fit(X), by_the_textbook(X, X, **options) <= 3)
