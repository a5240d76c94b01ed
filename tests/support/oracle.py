"""DBSCAN by brute force, too simple to be wrong."""

import functools
import math

import numpy as np
from numpy.testing import assert_array_equal

from densescan import distance


def _summed_squares(A, B):
    total = np.zeros((len(A), len(B)))
    for a, b in zip(A.T, B.T, strict=True):
        total += (a[:, None] - b) ** 2
    return total


def _normalised(X):
    lengths = np.sqrt(_summed_squares(X, np.zeros((1, X.shape[1]))))
    return X / np.where(lengths == 0, 1, lengths)


def _gaps(A, B, periodic):
    for a, b, period in zip(A.T, B.T, periodic or [None] * A.shape[1], strict=True):
        if period is None:
            yield abs(a[:, None] - b)
        else:
            gaps = abs(np.fmod(a, period)[:, None] - np.fmod(b, period)) % period
            yield np.minimum(gaps, period - gaps)


def _centred(X):
    shifted = X - X[:, :1]
    return shifted - (sum(shifted.T) / X.shape[1])[:, None]


@np.errstate(over="ignore", under="ignore")
def distances(A, B, metric="euclidean", p=None, metric_params=None, periodic=None):
    A, B = np.asarray(A, float), np.asarray(B, float)
    if metric in ("minkowski", "geo", "haversine"):
        # Sines and powers round differently in each library, so one function decides for all.
        return distance(A[:, None], B, metric, p=p, metric_params=metric_params, periodic=periodic)
    if metric == "correlation":
        return distances(_centred(A), _centred(B), "cosine")
    if metric == "cosine":
        zero = ~A.any(axis=1)[:, None] | ~B.any(axis=1)
        return np.where(zero, 1, _summed_squares(_normalised(A), _normalised(B)) / 2)
    if metric == "chebyshev":
        return functools.reduce(np.maximum, _gaps(A, B, periodic))
    weights = next(iter(metric_params.values())) if metric_params else np.ones(A.shape[1])
    terms = zip(_gaps(A, B, periodic), weights, strict=True)
    if metric == "manhattan":
        return sum(gap * weight for gap, weight in terms)
    squares = sum(gap**2 / w if metric == "seuclidean" else gap**2 * w for gap, w in terms)
    return squares if metric == "sqeuclidean" else np.sqrt(squares)


def nearest_core_labels(model, apart, radius):
    """`apart` holds distances to the fitted rows, infinite where a side condition forbids."""
    if len(model.core_sample_indices_) == 0:
        return np.full(len(apart), -1)
    apart = apart[:, model.core_sample_indices_]
    labels, least = model.labels_[model.core_sample_indices_[apart.argmin(1)]], apart.min(1)
    return np.where((least <= radius) & (least < np.inf), labels, -1)


def flood(near, min_samples, weights=None):
    """Core rows and labels, from a matrix in which row i marks the neighbours of i."""
    near = near | np.eye(len(near), dtype=bool)
    if weights is None:
        core = near.sum(axis=1) >= min_samples
    else:
        weights = np.asarray(weights, float)
        core = np.array([math.fsum(weights[row].tolist()) >= min_samples for row in near])
    labels, next_label = np.full(len(near), -1), 0
    for seed in np.flatnonzero(core):
        if labels[seed] == -1:
            labels[seed], frontier = next_label, [seed]
            while frontier:
                reached = np.flatnonzero(near[frontier.pop()] & (labels == -1))
                labels[reached] = next_label
                frontier.extend(reached[core[reached]])
            next_label += 1
    return np.flatnonzero(core), labels


def assert_textbook(model, near, weights=None):
    core, labels = flood(near, model.min_samples, weights)
    assert_array_equal(model.core_sample_indices_, core)
    assert_array_equal(model.labels_, labels)


def assert_nearest(found, apart):
    """`found` is what `knn` returns."""
    expected = np.argsort(apart, kind="stable")[:, : found[0].shape[1]]
    assert_array_equal(found[0], expected)
    assert_array_equal(found[1], np.take_along_axis(apart, expected, 1))
