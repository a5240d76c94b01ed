"""The approximate search misses little and invents nothing."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from densescan import DBSCAN


def test_hnsw_finds_nearly_all_and_invents_nothing():
    rng = np.random.default_rng(0)
    X = rng.choice(rng.normal(size=(60, 64)), 3000) + rng.normal(size=(3000, 64)) * rng.random(
        (3000, 1)
    )
    exact, rough = (
        DBSCAN(0.2, metric="cosine", algorithm=name).fit(X) for name in ("auto", "hnsw")
    )
    assert rough.algorithm_ == "hnsw"
    assert adjusted_rand_score(exact.labels_, rough.labels_) > 0.99
    cores = rough.core_sample_indices_
    assert set(cores) <= set(exact.core_sample_indices_)
    assert (
        len(set(zip(rough.labels_[cores], exact.labels_[cores], strict=True)))
        == rough.labels_.max() + 1
    )


@pytest.mark.parametrize("jitter", [0, 1e-3])
def test_hnsw_keeps_a_cluster_of_tight_clumps_whole(jitter):
    rng = np.random.default_rng(0)
    X = np.repeat(np.arange(12.0), 90)[:, None] * np.eye(8)[0] + rng.normal(0, jitter, (1080, 8))
    assert not DBSCAN(1.5, algorithm="hnsw").fit_predict(rng.permutation(X)).any()


def test_hnsw_joins_two_modes_that_touch():
    X = np.random.default_rng(0).normal(0, 0.02, (2000, 64))
    X[1000:, 0] += 1
    assert not DBSCAN(1, algorithm="hnsw").fit_predict(X).any()


@pytest.mark.parametrize("n", [1, 2, 17])
def test_hnsw_on_few_rows(n):
    assert not DBSCAN(min_samples=1, algorithm="hnsw").fit_predict(np.full((n, 2), 1.0)).any()
