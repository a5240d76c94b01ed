"""Scores, on cases small enough to work out by hand."""

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import make_moons

from densescan import scores
from densescan.runtime.threads import ThreadPool


@pytest.mark.parametrize(
    ("noise", "precision", "recall"),
    [("singletons", 1, 3 / 5 - 1 / 15), ("cluster", 4 / 5, 3 / 5 - 1 / 15), ("drop", 1, 1)],
)
def test_b_cubed(noise, precision, recall):
    found = scores.b_cubed(list("aaabb"), [0, 0, -1, -1, 1], noise=noise)
    assert (found["precision"], found["recall"]) == pytest.approx((precision, recall))


def test_dbcv_of_two_pairs():
    # Each pair's sparseness is 1 and their separation 9; a fifth of the rows is noise.
    assert scores.dbcv([[0], [1], [10], [11], [50]], [0, 0, 1, 1, -1]) == pytest.approx(8 / 9 * 0.8)


def test_dbcv_prefers_the_true_shapes_and_the_silhouette_does_not():
    X, truth = make_moons(400, noise=0.04, random_state=0)
    true, halves = (
        scores.evaluate(X, labels, truth)
        for labels in (truth, KMeans(2, random_state=0).fit_predict(X))
    )
    assert true["dbcv"] > 0.3 > 0 > halves["dbcv"]
    assert true["silhouette"] < halves["silhouette"]
    assert (true["ari"], true["nmi"], true["b_cubed_f1"]) == (1, 1, 1)
    assert "own" in true["noise_in_agreement"]


def test_all_noise():
    found = scores.evaluate(np.eye(4), [-1] * 4, [0, 0, 1, 1])
    assert np.isnan([found["dbcv"], found["silhouette"]]).all()
    assert (found["ari"], found["b_cubed_recall"]) == (0, 0.5)


def test_dbcv_takes_what_other_calls_give_and_refuses_to_guess():
    X, y = make_moons(200, noise=0.05, random_state=0)
    apart, whole = np.linalg.norm(X[:, None] - X, axis=2), scores.dbcv(X, y, sample=None)
    assert scores.dbcv(apart, y, "precomputed", dimensions=2) == pytest.approx(whole)
    assert scores.dbcv([*X, [np.nan, 0]], [*y, -3]) == pytest.approx(whole * 200 / 201)
    with pytest.raises(ValueError, match="dimensions"):
        scores.dbcv(apart, y, "precomputed")
    with pytest.raises(ValueError, match="too thin"):
        scores.dbcv(X, np.arange(200) // 4, sample=100)


@pytest.mark.parametrize("truth", [["a", "a", None, None], [1, 1, np.nan, np.nan]])
def test_a_missing_class_is_noise(truth):
    assert scores.agreement(truth, [0, 0, -1, -1])["ari"] == 1


@pytest.mark.parametrize(
    "truth",
    [
        np.array([1, 1.0, np.int8(2), 2], object),
        [(1, 7), (1, 7), (1, 8), (1, 8)],
        pd.DataFrame({"a": list("xxxx"), "b": [1, 1, 2, 2]}),
        pd.DataFrame({"a": list("xxyy")}),
    ],
)
def test_classes_match_by_value(truth):
    assert scores.b_cubed(truth, pd.DataFrame({"cluster": [0, 0, 1, 1]}))["f1"] == 1


@pytest.mark.parametrize("score", [scores.dbcv, scores.evaluate])
def test_n_jobs_is_honoured(score, monkeypatch):
    sizes, split = [], ThreadPool.split
    monkeypatch.setattr(
        ThreadPool, "split", lambda *given: (sizes.append(given[0].size), split(*given))
    )
    X, y = make_moons(100, noise=0.05, random_state=0)
    for n_jobs in (1, 3):
        sizes.clear()
        score(X, y, n_jobs=n_jobs)
        assert set(sizes) == {ThreadPool(n_jobs).size}
