"""Core distances, the sweep, HDBSCAN and OPTICS against brute force."""

import clouds
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracle import distances, flood
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from sklearn import cluster, datasets
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import cosine_similarity

from densescan import DBSCAN, HDBSCAN, OPTICS, k_distances, load, suggest_eps, sweep
from densescan.runtime.arrays import sample_rows
from densescan.search.knn import lists

pytestmark = pytest.mark.filterwarnings("ignore:All reachability")


def col(*values):
    return np.array(values, dtype=float)[:, None]


@st.composite
def jobs(draw):
    """The input, its metric, all its distances, and min_samples."""
    kind = draw(
        st.sampled_from(
            ["euclidean"] * 3 + ["cosine", "manhattan", "geo", "precomputed", "sparse", "heaps"]
        )
    )
    sizes = (
        st.one_of(st.integers(2, 200), st.just(1100))
        if kind == "euclidean"
        else st.integers(2, 200)
    )
    X = draw(
        clouds.degrees()
        if kind == "geo"
        else clouds.points(st.sampled_from([1, 2, 3, 9, 70]), sizes)
    )
    if kind == "heaps":
        X = draw(clouds.seeds).poisson(0.3, (1100, 2))
    if kind == "sparse":
        X = X * (draw(clouds.seeds).random(X.shape) < 0.15)
    assume(len(X) > 1)
    metric = (
        kind
        if kind in ("cosine", "manhattan", "geo")
        else draw(st.sampled_from(["euclidean", "euclidean", "cosine"]))
    )
    D = distances(X, X, metric)
    np.fill_diagonal(D, 0)
    if kind == "precomputed":
        X, metric = (
            draw(st.sampled_from([D, csr_array((D.ravel(), np.indices(D.shape).reshape(2, -1)))])),
            kind,
        )
    k = draw(st.one_of(st.integers(2, min(8, len(D))), st.integers(2, len(D))))
    return csr_array(X) if kind == "sparse" else X, metric, D, k


def brute_order(weights, cores, max_eps=np.inf):
    reach, before, order = np.full(len(cores), np.inf), np.full(len(cores), -1), []
    left = np.ones(len(cores), bool)
    while left.any():
        row = np.flatnonzero(left)[reach[left].argmin()]
        order.append(row)
        left[row] = False
        offers = np.where(weights[row] <= max_eps, np.maximum(weights[row], cores[row]), np.inf)
        better = left & (offers < reach)
        reach[better], before[better] = offers[better], row
    return order, reach, before


@given(data=st.data(), job=jobs(), algorithm=st.sampled_from(["auto", "grid", "brute"]))
def test_core_distances_and_the_sweep(data, job, algorithm):
    X, metric, D, k = job
    k -= data.draw(st.integers(0, 1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lists, "_LEAST_BUDGET", 1)
        assert_array_equal(k_distances(X, k, metric, algorithm=algorithm), np.sort(D)[:, k - 1])
    swept = sweep(X, k, metric, algorithm=algorithm)
    for _ in range(3):
        eps = data.draw(clouds.eps_among(D))
        assert_array_equal(swept.labels(eps), flood(eps >= D, k)[1])


@pytest.mark.usefixtures("eager_threads")
@given(
    job=jobs(),
    rng=clouds.seeds,
    size=st.integers(2, 12),
    method=st.sampled_from(["eom", "leaf"]),
    alpha=st.sampled_from([1, 1, 0.7, 2]),
)
def test_hdbscan_has_the_true_tree_whatever_the_row_order(job, rng, size, method, alpha):
    X, metric, D, k = job
    model = HDBSCAN(size, k, metric=metric, cluster_selection_method=method, alpha=alpha, n_jobs=3)
    labels, cores = model.fit_predict(X), np.sort(D)[:, k - 1]
    weights = brute_order(np.maximum(D / alpha, cores), cores)[1]
    assert_array_equal(np.sort(model._model.dendrogram.gaps), np.sort(weights))
    if metric != "cosine":
        assert_array_equal(model.predict(X)[labels >= 0], labels[labels >= 0])
    rows, strengths = rng.permutation(len(D)), model.probabilities_
    shuffled = model.fit_predict(X[rows][:, rows] if metric == "precomputed" else X[rows])
    assert_array_equal(shuffled < 0, labels[rows] < 0)
    assert (
        len(set(zip(shuffled, labels[rows], strict=True))) == len(set(labels)) == len(set(shuffled))
    )
    assert_array_equal(model.probabilities_, strengths[rows])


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


@pytest.mark.parametrize(
    "options", [{}, {"cluster_selection_method": "leaf"}, {"max_cluster_size": 60}]
)
def test_hdbscan_agrees_with_scikit_learn_where_nothing_ties(options):
    X = datasets.make_blobs(500, centers=6, cluster_std=[0.3, 0.5, 1, 1, 2, 2], random_state=1)[0]
    ours, theirs = (
        kind(8, 1, copy=True, store_centers="both", **options).fit(X)
        for kind in (HDBSCAN, cluster.HDBSCAN)
    )
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    assert_allclose(ours.probabilities_, theirs.probabilities_)
    for name in ("centroids_", "medoids_"):
        assert_allclose(
            np.sort(getattr(ours, name), axis=0), np.sort(getattr(theirs, name), axis=0)
        )


TRIPLES = col(0, 1, 2, 5, 6, 7, 30, 31, 32, 35, 36, 37)
LINE = col(0, 1, 2, 3, 4, 5, 50)


@pytest.mark.parametrize(
    ("X", "options", "labels"),
    [
        (col(0, 1, 2, 6, 10, 11, 12), {}, [0, 0, 0, -1, 1, 1, 1]),
        (col(12, 11, 10, 6, 2, 1, 0), {}, [0, 0, 0, -1, 1, 1, 1]),
        (TRIPLES, {}, np.repeat([0, 1, 2, 3], 3)),
        (TRIPLES, {"cluster_selection_epsilon": 4}, [0] * 6 + [1] * 6),
        (LINE, {"cluster_selection_epsilon": 2, "allow_single_cluster": True}, [0] * 6 + [-1]),
        (LINE, {"cluster_selection_epsilon": 2}, [-1] * 7),
        (col(0, 1, 2, np.nan, 10, 11, 12, np.inf), {}, [0, 0, 0, -3, 1, 1, 1, -2]),
    ],
)
def test_hdbscan_cases(X, options, labels, tmp_path):
    model = HDBSCAN(3, 2, **options).fit(X)
    model.save(tmp_path / "m")
    for fitted in (model, load(tmp_path / "m")):
        assert_array_equal((fitted.labels_, fitted.predict(X)), (labels, labels))
        assert_array_equal(fitted.outlier_scores_, model.outlier_scores_)
        assert_array_equal(fitted.predict([[999]]), [-1])


def test_hdbscan_on_heaps():
    model = HDBSCAN(3).fit(col(0, 0, 0, 0, 7, 7, 7, 7, 30))
    assert_array_equal(model.labels_, [0, 0, 0, 0, 1, 1, 1, 1, -1])
    assert_array_equal(model.probabilities_, [1] * 8 + [0])
    assert_allclose(model.outlier_scores_, [0] * 8 + [1 - 7 / 23])


def test_a_tree_fifty_thousand_levels_deep():
    X = (np.cumsum(10.0 + np.arange(50_000))[:, None] + [0, 1, 2]).reshape(-1, 1)
    assert_array_equal(HDBSCAN(3, 2).fit_predict(X), np.arange(len(X)) // 3)


def test_precomputed_distances_are_left_alone():
    x = col(0, 1, 2, 10, 11, 12)
    D = abs(x - x.T)
    assert_array_equal(
        HDBSCAN(3, metric="precomputed", copy=False).fit_predict(D), [0, 0, 0, 1, 1, 1]
    )
    assert_array_equal(D, abs(x - x.T))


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


@pytest.mark.parametrize("model", [HDBSCAN(), OPTICS(), HDBSCAN(algorithm="hnsw")])
@pytest.mark.parametrize("n", [0, 1, 3])
def test_too_few_rows(model, n):
    with pytest.raises(ValueError, match=r"sample|does not go with"):
        model.fit(np.zeros((n, 2)))


@pytest.mark.parametrize("n", [3000, 250_000])
def test_eps_is_chosen_in_the_datas_own_units(n):
    X, truth = datasets.make_blobs(
        n, centers=[[0, 0], [9, 0], [0, 9], [9, 9]], cluster_std=0.7, random_state=0
    )
    model = DBSCAN("auto").fit(X)
    assert adjusted_rand_score(truth, model.labels_) > 0.9
    assert model.eps_ == suggest_eps(X) == pytest.approx(suggest_eps(1024 * X) / 1024)


@pytest.mark.parametrize("X", [np.random.default_rng(0).random((2000, 2)), np.ones((9, 2))])
def test_no_structure(X):
    with pytest.warns(UserWarning, match="no structure"):
        assert suggest_eps(X) > 0


def test_a_sample_and_the_table():
    X = np.arange(100.0)[:, None] ** 2
    assert set(k_distances(X, 3, sample=7)) < set(k_distances(X, 3))
    table = sweep(X, 2).table([3, 1000])
    assert [list(column) for column in table.values()] == [[3, 1000], [1, 1], [0.97, 0], [0.03, 1]]


@pytest.mark.parametrize("n_rows", [300, 30_000])
def test_auto_eps_leaves_no_crumbs_around_far_blobs(n_rows):
    X = np.random.default_rng(1).normal(size=(n_rows, 2)) + np.tile(
        20 * np.eye(3, 2), (n_rows // 3, 1)
    )
    assert DBSCAN("auto").fit(X).labels_.max() == 2


def test_repeated_rows_set_neither_eps_nor_the_outlier_scores():
    X = np.random.default_rng(1).normal(size=(600, 2)) + np.tile(20 * np.eye(3, 2), (200, 1))
    X = np.vstack([X, np.repeat(X[:9], 30, axis=0), X[:1] + 1e-9])
    assert DBSCAN("auto").fit(X).labels_.max() == 2
    assert HDBSCAN().fit(X[:-1]).outlier_scores_.max() < 1


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@given(data=st.data(), X=clouds.points(sizes=st.integers(40, 700)))
def test_far_neighbours(data, X, metric):
    k = data.draw(st.integers(min(40, len(X)), len(X)))
    apart = distances(X, X, metric)
    np.fill_diagonal(apart, 0)
    expected, algorithm = np.sort(apart)[:, k - 1], data.draw(st.sampled_from(["auto", "brute"]))
    assert_array_equal(k_distances(X, k, metric, algorithm=algorithm), expected)
    assert_array_equal(k_distances(X, k, metric, sample=9), expected[sample_rows(len(X), 9)])


@pytest.mark.parametrize("k", [20, 300])
def test_k_distances_in_several_blocks(k):
    X = np.random.default_rng(0).integers(400, size=(60_000, 2))
    assert_array_equal(k_distances(X, k), KDTree(X).query(X, [k])[0][:, 0])


def rounded_cosine_distances(dtype):
    X = datasets.make_blobs(150, n_features=50, centers=3, random_state=0)[0].astype(dtype)
    D = 1 - cosine_similarity(np.vstack([X, 3 * X[:20]]))
    assert D.min() < 0
    return D


@pytest.mark.parametrize("form", [np.asarray, np.float64, csr_array])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_distances_rounded_to_below_zero_are_zero(dtype, form):
    D = rounded_cosine_distances(dtype)
    rounded = form(D.copy())
    clean = form(np.where(D < 0, 1e-30, D).astype(dtype))
    for model in (HDBSCAN(10), DBSCAN(0.1), OPTICS(min_samples=20)):
        model.set_params(metric="precomputed")
        assert_array_equal(model.fit_predict(rounded), model.fit_predict(clean))
        assert model.labels_.max() == 2
        if hasattr(model, "predict"):
            assert_array_equal(model.predict(rounded), model.predict(clean))
    assert k_distances(rounded, 2, "precomputed").min() == 0
    assert rounded.min() == D.min()


@pytest.mark.parametrize(("far", "bad"), [(1, -1e-3), (1e9, -1), (1e-6, -1e-7)])
def test_truly_negative_distances_are_refused(far, bad):
    D = far * (1 - np.eye(6))
    D[1, 2] = D[2, 1] = bad
    with pytest.raises(ValueError, match="Row 1, column 2 of X is negative"):
        HDBSCAN(2, metric="precomputed").fit(D)


def test_max_distance_stands_for_what_a_sparse_matrix_lacks(tmp_path):
    x = col(0, 1, 2, 10, 11, 12, 50)
    D = abs(x - x.T)
    model = HDBSCAN(3, metric="precomputed", metric_params={"max_distance": 100.0})
    for matrix in (D, csr_array(D), csr_array(D * (D < 5)), csr_array(np.where(D < 5, D, np.inf))):
        model.fit(matrix).save(tmp_path / "m")
        assert_array_equal(load(tmp_path / "m").labels_, [0, 0, 0, 1, 1, 1, -1])
    assert_allclose(model.outlier_scores_[-1], 1 - 2 / 100)
    with pytest.raises(ValueError, match="max_distance must be"):
        model.set_params(metric_params={"max_distance": -1}).fit(D)


@pytest.mark.parametrize("single", [True, False])
@pytest.mark.parametrize(
    "others",
    [[], [1000] * 10, [3, 5], 1000 + np.random.default_rng(0).normal(size=50)],
    ids=["alone", "two heaps", "nearer rows", "a spread cluster"],
)
def test_an_outlier_beside_repeated_rows_scores_highest(others, single):
    found = HDBSCAN(5, allow_single_cluster=single).fit(col(*[0] * 10, *others, 20)).outlier_scores_
    assert not found[:10].any()
    assert found[:-1].max() < found[-1] < 1
