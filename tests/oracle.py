"""DBSCAN by brute force, too simple to be wrong."""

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


@np.errstate(over="ignore", under="ignore")
def distances(A, B, metric="euclidean"):
    A, B = np.asarray(A, float), np.asarray(B, float)
    if metric == "euclidean":
        return np.sqrt(_summed_squares(A, B))
    if metric == "cosine":
        zero = ~A.any(axis=1)[:, None] | ~B.any(axis=1)
        return np.where(zero, 1, _summed_squares(_normalised(A), _normalised(B)) / 2)
    # Sines round differently in each library, so one function must decide for all.
    return distance(A[:, None], B, metric)


def flood(near, min_samples, weights=None):
    """Core rows and labels, from a matrix in which row i marks the neighbours of i."""
    near = near | np.eye(len(near), dtype=bool)
    weights = np.ones(len(near)) if weights is None else np.asarray(weights, float)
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
