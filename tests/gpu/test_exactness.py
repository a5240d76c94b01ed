"""The GPU path against the brute-force oracle, on generated inputs."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

from densescan import DBSCAN
from tests.support.gpu import INTERPRETED, passes
from tests.support.oracle import assert_textbook, distances, nearest_core_labels

pytest.importorskip("hypothesis")

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import clouds

few = settings(max_examples=max(settings().max_examples // (12 if INTERPRETED else 1), 1))
sizes = st.one_of(st.integers(1, 70), st.integers(71, 170))


def check_against_oracle(data, X, metric, algorithm, **options):
    n = len(X) - len(X) // 5
    apart = distances(X, X[:n], metric, **options)
    eps, weights = data.draw(clouds.eps_among(apart)), data.draw(clouds.weights_for(n))
    model = DBSCAN(
        eps,
        min_samples=data.draw(st.one_of(st.integers(1, 8), st.integers(9, 60))),
        metric=metric,
        algorithm=algorithm,
        batch_size=data.draw(st.sampled_from([None, None, 50])),
        device="cuda",
        **options,
    )
    # A tensor that is made without naming its device would be empty here.
    with passes(data.draw(st.sampled_from(["listed", "searched"]))), torch.device("meta"):
        model.fit(X[:n], sample_weight=weights)
        predicted = model.predict(X[-50:])
    assert_textbook(model, apart[:n] <= eps, weights)
    assert_array_equal(predicted, nearest_core_labels(model, apart[-50:], eps))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
@few
@given(data=st.data(), X=clouds.points(st.integers(1, 5), sizes))
def test_tree(data, X, metric):
    check_against_oracle(data, X, metric, "grid")


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@few
@given(data=st.data(), X=clouds.points(st.sampled_from([1, 3, 21, 64, 65, 130]), sizes))
def test_product(data, X, metric):
    check_against_oracle(data, X, metric, "brute")


@pytest.mark.parametrize(("metric", "algorithm"), [("geo", "auto"), ("haversine", "brute")])
@few
@given(data=st.data(), X=clouds.degrees(), dtype=clouds.dtypes)
def test_sphere(data, X, dtype, metric, algorithm):
    X = X[:150] if metric == "geo" else np.radians(X[:150])
    check_against_oracle(data, X.astype(dtype), metric, algorithm)


@pytest.mark.parametrize(
    "metric", ["manhattan", "chebyshev", "minkowski", "sqeuclidean", "seuclidean"]
)
@few
@given(data=st.data(), X=clouds.points(st.sampled_from([1, 2, 3, 9]), st.integers(1, 90)))
def test_minkowski_family(data, X, metric):
    options, rng = {}, data.draw(clouds.seeds)
    if metric == "minkowski":
        options["p"] = data.draw(st.sampled_from([1.5, 3, 40]))
    if metric == "seuclidean":
        options["metric_params"] = {"V": rng.choice([0.01, 1, 3], X.shape[1])}
    elif metric != "chebyshev" and data.draw(st.booleans()):
        options["metric_params"] = {"w": rng.choice([0, 0.3, 1, 1e4], X.shape[1])}
    check_against_oracle(data, X, metric, data.draw(st.sampled_from(["auto", "brute"])), **options)
