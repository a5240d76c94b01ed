"""Other metrics and inputs, times, groups and prediction, each beside the usual way."""

from functools import partial

import numpy as np
from scipy import sparse

from benchmarks import inputs
from benchmarks.harness import OURS, Job
from benchmarks.suites.dbscan import MILLION, ours

PEER = "usual way"


def scikit_learn(eps, min_samples, X, factor, **parameters):
    from sklearn.cluster import DBSCAN

    # Its ball tree gives wrong Mahalanobis labels, which vary by run, on more than one thread.
    n_jobs = 1 if parameters.get("metric") == "mahalanobis" and X.shape[1] <= 15 else -1
    model = DBSCAN(eps * factor, min_samples=min_samples, n_jobs=n_jobs, **parameters)
    return partial(model.fit_predict, X)


def same_call(name, source, eps, min_samples=5, **parameters):
    fits = {OURS: ours, PEER: scikit_learn}
    bound = {who: partial(fit, eps, min_samples, **parameters) for who, fit in fits.items()}
    return Job(name, source, bound, witness=PEER)


def metric_jobs(metric, eps_3, eps_50, **parameters):
    for width, n, eps in ((3, 100_000, eps_3), (50, 10_000, eps_50)):
        if metric == "seuclidean":
            parameters = {"metric_params": {"V": np.linspace(0.5, 2, width)}}
        if metric == "mahalanobis":
            parameters = {"metric_params": {"VI": np.eye(width) + 1 / width}}
        if metric == "correlation":  # Which scikit-learn has only by brute force.
            n = min(n, 20_000)
        source = partial(inputs.blobs, n=n, width=width, count=5)
        yield same_call(f"{metric}, {n:,} x {width}", source, eps, metric=metric, **parameters)


def records(rng, n, width, shares):
    """Copies of 20 prototypes with some cells drawn again. Category c has the share `shares[c]`."""
    prototypes, redrawn = (rng.choice(len(shares), (rows, width), p=shares) for rows in (20, n))
    changed = rng.random((n, width)) < rng.uniform(0.05, 0.6, (n, 1))
    return np.where(changed, redrawn, rng.choice(prototypes, n))


def categorical_job(metric, n, width, shares, eps):
    def source(rng):
        X = records(rng, n, width, shares)
        return X > 0 if metric == "jaccard" else X

    return same_call(f"{metric}, {n:,} x {width}, {len(shares)} values", source, eps, metric=metric)


def documents(rng, n=50_000, words=100_000):
    """TF-IDF of texts that mix Zipf's common words with those of a topic."""
    from sklearn.feature_extraction.text import TfidfTransformer

    rows = np.repeat(np.arange(n), rng.integers(30, 200, n))
    ranks = (words ** rng.random(len(rows))).astype(int) - 1
    topical = rng.integers(words, size=(n // 25, 30))[rows // 25, rng.integers(30, size=len(rows))]
    columns = np.where(rng.random(len(rows)) < rng.uniform(0.1, 0.6, n)[rows], topical, ranks)
    counts = sparse.csr_array((np.ones(len(rows)), (rng.permutation(n)[rows], columns)), (n, words))
    return TfidfTransformer().fit_transform(counts)


def pairwise(rng, n=8000):
    from scipy.spatial.distance import cdist

    X = inputs.rings(rng, n)
    return cdist(X, X)


def radius_graph(rng):
    from sklearn.neighbors import radius_neighbors_graph, sort_graph_by_row_values

    graph = radius_neighbors_graph(inputs.rings(rng, 200_000), 0.06, mode="distance")
    return sort_graph_by_row_values(graph, warn_when_not_sorted=False)


def our_groups(X, factor):
    from densescan import DBSCAN

    groups = np.arange(len(X)) // 50
    return lambda: DBSCAN(0.15 * factor).fit_predict(X, groups=groups) >= 0


def looped_groups(X, factor):
    from sklearn.cluster import DBSCAN

    parts = np.split(X, len(X) // 50)
    return lambda: np.concatenate([DBSCAN(0.15 * factor).fit_predict(part) for part in parts]) >= 0


def our_times(X, factor):
    from densescan import DBSCAN

    model = DBSCAN(0.01 * factor, metric="chebyshev", time_eps=0.01)
    return partial(model.fit_predict, X[:, :2], times=X[:, 2])


def periodic_tree(X, factor):
    from scipy.spatial import KDTree
    from sklearn.cluster import DBSCAN

    def fit():
        tree, eps = KDTree(X, boxsize=1), 0.017 * factor
        graph = tree.sparse_distance_matrix(tree, eps, output_type="coo_matrix")
        return DBSCAN(eps, metric="precomputed").fit_predict(graph)

    return fit


def _fitted(X, factor, eps, n_queries):
    from densescan import DBSCAN

    return DBSCAN(eps * factor, min_samples=10).fit(X[: len(X) // 2]), X[len(X) // 2 :][:n_queries]


def our_predict(X, factor, **job):
    model, queries = _fitted(X, factor, **job)
    return partial(model.predict, queries)


def usual_predict(X, factor, **job):
    from scipy.spatial import KDTree
    from sklearn.neighbors import NearestNeighbors
    from sklearn.utils.validation import validate_data

    model, queries = _fitted(X, factor, **job)
    labels = np.append(model.labels_[model.core_sample_indices_], -1)
    if X.shape[1] > 16:
        search = NearestNeighbors(n_neighbors=1, n_jobs=-1).fit(model.components_)
        return lambda: labels[
            np.where((found := search.kneighbors(queries))[0] <= model.eps, found[1], -1)
        ][:, 0]
    query = partial(KDTree(model.components_).query, distance_upper_bound=model.eps)
    workers = -1 if len(queries) > 1 else 1
    return lambda: labels[query(validate_data(model, queries, reset=False), workers=workers)[1]]


def predict_job(name, source, eps, n_queries=None):
    sides = {OURS: our_predict, PEER: usual_predict}
    bound = {who: partial(call, eps=eps, n_queries=n_queries) for who, call in sides.items()}
    return Job(name, source, bound, witness=PEER)


JOBS = [
    *metric_jobs("manhattan", 0.3, 42),
    *metric_jobs("chebyshev", 0.15, 2.4),
    *metric_jobs("minkowski", 0.17, 4.7, p=3),
    *metric_jobs("sqeuclidean", 0.04, 56),
    *metric_jobs("seuclidean", 0.2, 7.2),
    *metric_jobs("correlation", 1e-7, 0.018),
    *metric_jobs("canberra", 0.03, 4),
    *metric_jobs("mahalanobis", 0.2, 7.5),
    categorical_job("hamming", 10_000, 8, [0.1] * 10, 0.13),
    categorical_job("hamming", 10_000, 100, [0.1] * 10, 0.305),
    categorical_job("jaccard", 10_000, 20, [0.6, 0.4], 0.105),
    categorical_job("jaccard", 10_000, 256, [0.9, 0.1], 0.4005),
    same_call(
        "hamming, 10,000 x 30", lambda rng: rng.integers(0, 2, (10_000, 30)), 0.17, metric="hamming"
    ),
    same_call("sparse TF-IDF, cosine, 50,000", documents, 0.5, metric="cosine"),
    same_call("precomputed, dense, 8,000", pairwise, 0.3, metric="precomputed"),
    same_call("precomputed, sparse, 200,000", radius_graph, 0.05, metric="precomputed"),
    Job(
        "10,000 groups of 50",
        lambda rng: rng.random((500_000, 2)),
        {OURS: our_groups, PEER: looped_groups},
        PEER,
    ),
    Job(
        "times, 1,000,000 x 2",
        lambda rng: rng.random((MILLION, 3)),
        {OURS: our_times, PEER: partial(scikit_learn, 0.01, 5, metric="chebyshev")},
        PEER,
    ),
    Job(
        "periodic, 200,000 x 3",
        lambda rng: rng.random((200_000, 3)),
        {OURS: partial(ours, 0.017, 5, periodic=[1, 1, 1]), PEER: periodic_tree},
        PEER,
    ),
    predict_job("predict 1,000,000 x 2", partial(inputs.rings, n=2 * MILLION), 0.03),
    predict_job("predict 1 x 2", partial(inputs.rings, n=2 * MILLION), 0.03, 1),
    predict_job("predict 20,000 x 384", partial(inputs.topics, n=40_000, width=384), 0.75),
]
