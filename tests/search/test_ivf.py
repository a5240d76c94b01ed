"""The IVF search may miss a neighbour, but invents none, and knows how many it misses."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import adjusted_rand_score

from densescan import DBSCAN, HDBSCAN, distance, k_distances, knn, load
from densescan.metrics.catalogue import make_metric
from densescan.runtime.arrays import as_flags
from densescan.runtime.threads import ThreadPool
from densescan.search.index import build_index
from densescan.search.method import Method
from tests.support.oracle import distances

pytestmark = pytest.mark.usefixtures("eager_threads")
EPS = 0.06


@pytest.fixture(scope="module")
def X():
    """Overlapping clumps in a few directions, so that neighbours lie across the parts' borders."""
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(60, 10)).repeat(100, axis=0) + rng.normal(0, 0.4, (6000, 10))
    rows = latent @ rng.normal(size=(10, 48)) + rng.normal(0, 0.3, (6000, 48))
    return rng.permutation(rows).astype(np.float32)


def share_found(found, true):
    return (found[:, :, None] == true[:, None]).any(axis=1).mean()


@pytest.mark.parametrize("recall", [0.8, 0.99])
def test_nearest_neighbours(X, recall):
    true, true_distances = knn(X, 10, "cosine")
    found, apart = knn(X, 10, "cosine", algorithm="ivf", recall=recall, n_jobs=1)
    share = share_found(found[:, 1:], true[:, 1:])
    assert recall - 0.01 < share < 1 - (1 - recall) / 5
    assert_array_equal(apart, distance(X[:, None], X[found], "cosine"))
    assert (apart >= true_distances).all()
    assert (np.diff(np.sort(found)) > 0).all()
    options = {"algorithm": "ivf", "recall": recall, "n_jobs": 5}
    assert_array_equal(knn(X, 10, "cosine", **options)[0], found)
    assert_array_equal(k_distances(X, 10, "cosine", **options), apart[:, -1])
    assert HDBSCAN(10, metric="cosine", **options).fit(X).recall_ == pytest.approx(share, abs=0.01)


def test_effort_is_measured_on_the_queries(X):
    queries = X[:4500] + np.random.default_rng(1).normal(0, 2, (4500, 48))
    found = knn(X, 5, queries=queries, algorithm="ivf")[0]
    assert 0.98 < share_found(found, knn(X, 5, queries=queries)[0]) < 1


def test_lists_are_full_however_small_the_parts(X):
    found, apart = knn(X, 150, algorithm="ivf", recall=0.1)
    assert (np.diff(np.sort(found)) > 0).all()
    assert_array_equal(apart[::50], distance(X[::50, None], X[found[::50]]))


@pytest.mark.parametrize("recall", [0.9, 0.99])
def test_the_recall_of_ranges_is_as_reported(X, recall):
    with ThreadPool() as pool:
        index = build_index(X, make_metric("cosine"), pool, eps=EPS, method=Method("ivf", recall))
        wanted, rows = index.self_search(EPS, pool).probes.wanted, index.index.tree.rows
        blocks = [np.array(pairs) for pairs in index.within(X, EPS, pool)]
    probed = np.empty((len(X), len(wanted) * 32), bool)
    probed[rows] = as_flags(wanted.transpose(1, 2, 0).ravel()).reshape(len(rows), -1)
    a, b = np.hstack(blocks)
    a, b = a[a != b], b[a != b]
    homes, sizes = index.index.parts.homes, np.bincount(a)
    own, others = probed[a, homes[b]], probed[b, homes[a]]
    for found, estimate in (own, index.effort.recall), (own | others, index.effort.recall_of_pairs):
        truth = np.mean(np.bincount(a, found)[sizes > 0] / sizes[sizes > 0])
        assert estimate == pytest.approx(truth, abs=0.01)
        assert recall - 0.01 < truth < 1
    # The fit joins every pair that either end probes.
    model = DBSCAN(EPS, min_samples=2, metric="cosine", algorithm="ivf", recall=recall).fit(X)
    assert model.recall_ == index.effort.recall_of_pairs
    assert_array_equal(model.labels_[a[own]], model.labels_[b[own]])
    assert (model.labels_[a[own]] >= 0).all()


@pytest.mark.parametrize(
    "given",
    [
        {},
        pytest.param({"sample_weight": np.arange(6000) % 3}, marks=pytest.mark.slow),
        pytest.param({"groups": np.arange(6000) % 2}, marks=pytest.mark.slow),
    ],
    ids=["plain", "weights", "groups"],
)
def test_dbscan_invents_nothing_whatever_the_threads(X, given):
    exact = DBSCAN(EPS, metric="cosine").fit(X, **given)
    for recall, least_agreement in (0.5, 0.3), (0.99, 0.97):
        model, other = (
            DBSCAN(EPS, metric="cosine", algorithm="ivf", recall=recall, n_jobs=n).fit(X, **given)
            for n in (1, 6)
        )
        assert (model.algorithm_, exact.recall_) == ("ivf", 1)
        assert recall <= model.recall_ == other.recall_ < 1
        assert_array_equal(model.labels_, other.labels_)
        cores = model.core_sample_indices_
        assert np.isin(cores, exact.core_sample_indices_).all()
        pairs = set(zip(model.labels_[cores], exact.labels_[cores], strict=True))
        assert len(pairs) == model.labels_.max() + 1
        assert (exact.labels_[model.labels_ >= 0] >= 0).all()
        assert adjusted_rand_score(model.labels_, exact.labels_) > least_agreement


@pytest.mark.parametrize("apart", [0, 500])
def test_hdbscan_joins_everything_by_true_edges(X, apart):
    X = X + np.float32(apart) * np.eye(48, dtype=np.float32)[np.arange(len(X)) % 5]
    exact = HDBSCAN(15, 5).fit(X)
    model, other = (HDBSCAN(15, 5, algorithm="ivf", n_jobs=n).fit(X) for n in (1, 6))
    assert_array_equal(model.labels_, other.labels_)
    assert_array_equal(model.probabilities_, other.probabilities_)
    gaps, least = (np.sort(each._model.dendrogram.gaps[1:]) for each in (model, exact))
    assert (gaps >= least).all()
    assert gaps.sum() < 1.01 * least.sum()
    cuts = (each.dbscan_clustering(np.quantile(least, 0.9), 15) for each in (model, exact))
    assert adjusted_rand_score(*cuts) > 0.95


def test_it_is_exact_where_it_cannot_gain_or_cannot_measure(X):
    for rows, eps, recall in (
        (X[:500], EPS, 0.5),
        (X[:, :3], 0.01, 0.5),
        (X, 0.004, 0.5),
        (X, EPS, 1),
    ):
        model = DBSCAN(eps, min_samples=2, metric="cosine", algorithm="ivf", recall=recall).fit(
            rows
        )
        assert (model.algorithm_ != "ivf", model.recall_) == (True, 1)
        assert_array_equal(model.labels_, model.set_params(algorithm="auto").fit_predict(rows))


def test_copies_and_zero_rows(X):
    X = np.vstack([X, np.zeros((20, 48)), X[:2].repeat(1500, axis=0)])
    found, apart = knn(X, 4, "cosine", algorithm="ivf")
    expected = np.sort(distances(X[-3100::9], X, "cosine"))[:, :4]
    assert (apart[:, 0] == 0).all()
    assert np.mean(apart[-3100::9] == expected) > 0.98
    assert_array_equal(found[-1], [1, 7520, 7521, 7522])


@pytest.mark.parametrize("model", [DBSCAN(EPS), HDBSCAN(15)], ids=["dbscan", "hdbscan"])
def test_a_saved_model_keeps_its_recall(X, model, tmp_path):
    model.set_params(metric="cosine", algorithm="ivf", recall=0.95).fit(X).save(tmp_path / "model")
    for again in load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert (again.algorithm_, again.recall, again.recall_) == ("ivf", 0.95, model.recall_)
        assert_array_equal(again.predict(X[:200]), model.predict(X[:200]))


def test_the_command(X, run):
    np.save("x.npy", X)
    model = DBSCAN(EPS, metric="cosine", algorithm="ivf", recall=0.9).fit(X)
    line = f"cluster x.npy --eps {EPS} --metric cosine --recall 0.9"
    assert run(f"{line} --algorithm ivf --json -o out.npy").facts["recall"] == model.recall_
    assert f"found about {model.recall_:.1%} of" in run(f"{line} --algorithm ivf").out
    assert run(line).refused("--recall needs --algorithm ivf")
    assert run(f"{line} --algorithm ivf --method optics").refused(
        "does not go with --algorithm ivf"
    )
