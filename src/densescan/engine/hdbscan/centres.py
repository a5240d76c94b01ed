"""HDBSCAN's centroids and medoids, weighted by how strongly each row belongs."""

import numpy as np

from densescan.engine.clustering import Clustering
from densescan.engine.summary import Members
from densescan.inputs.points import as_dense
from densescan.metrics.base import Metric
from densescan.runtime.arrays import Doubles, Matrix


def _dense(X: Matrix) -> Doubles:
    return np.asarray(as_dense(X), np.float64)


def centroids(model: Clustering, strengths: Doubles) -> Doubles:
    members, metric = Members(model.labels, strengths), model.settings.metric
    X = model.points(members.rows)
    if metric.compiled and metric.on_sphere:
        return metric.compiled.centres(X, members.labels, members.average)
    return _dense(members.average(X))


def _medoid(X: Matrix, weights: Doubles, metric: Metric) -> int:
    """Where the triangle inequality holds, one row's sum of distances bounds every other's."""
    rows, floors = np.arange(X.shape[0]), np.zeros(X.shape[0])
    best, least, total = 0, np.inf, weights.sum()
    while floors[row := int(floors.argmin())] < least:
        distances = metric.paired(X, np.full(len(rows), row), X, rows)
        summed = float(distances @ weights)
        best, least = (row, summed) if summed < least else (best, least)
        if metric.obeys_triangle_inequality:
            np.maximum(floors, np.abs(summed - total * distances), out=floors)
        floors[row] = np.inf
    return best


def medoids(model: Clustering, strengths: Doubles) -> Doubles:
    members = Members(model.labels, None)
    X, weights = model.points(members.rows), strengths[members.rows]
    groups = np.split(np.argsort(members.labels, kind="stable"), np.cumsum(members.sizes))[:-1]
    chosen = [rows[_medoid(X[rows], weights[rows], model.settings.metric)] for rows in groups]
    return _dense(X[np.array(chosen, np.int64)])
