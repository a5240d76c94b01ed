"""Runs DBSCAN on checked rows: sets duplicates and zero rows aside, and searches the rest."""

import math

import numpy as np

from densescan.algorithms.dbscan.flood import flood_graph
from densescan.algorithms.dbscan.labels import Assignment
from densescan.algorithms.dbscan.one_pass import suits_one_pass
from densescan.algorithms.dbscan.passes import run_passes
from densescan.algorithms.weights import Slices, split_weights
from densescan.engine.settings import Settings
from densescan.inputs.constraints import NO_CONSTRAINTS, Constraints
from densescan.inputs.points import is_sparse
from densescan.runtime.arrays import Array, Doubles, Matrix
from densescan.runtime.threads import ThreadPool
from densescan.search.duplicates import find_originals
from densescan.search.index import build_index, densified
from densescan.search.knn.in_tree import TreeIndex
from densescan.search.method import Method


def _cluster(
    X: Matrix,
    eps: float,
    settings: Settings,
    pool: ThreadPool,
    slices: Slices | None,
    constraints: Constraints,
) -> tuple[Assignment, Method]:
    n_rows, min_samples = X.shape[0], float(settings.min_samples)
    if settings.algorithm == "hnsw":
        from densescan.engine.dbscan.approximate import run_approximately

        return run_approximately(X, eps, settings, pool, slices), Method("hnsw")
    index = build_index(
        X,
        settings.metric,
        pool,
        eps=eps,
        constraints=constraints,
        method=settings.method,
        batch_size=settings.batch_size,
        enough=min_samples if slices is None else math.inf,
    )
    if isinstance(index, TreeIndex):
        search = index.self_search(eps, pool)
        method = index.method
        if index.effort and suits_one_pass(search, slices, min_samples):
            method = method._replace(recall=index.effort.recall_of_pairs)
        return run_passes(search, n_rows, slices, min_samples, pool), method
    graph = index.self_graph
    return flood_graph(graph, n_rows, eps, constraints, slices, min_samples, pool), index.method


def run_dbscan(
    X: Matrix,
    eps: float,
    settings: Settings,
    pool: ThreadPool,
    weights: Doubles | None = None,
    constraints: Constraints = NO_CONSTRAINTS,
) -> tuple[Assignment, Method]:
    """Each row's cluster and role, and the search that ran."""
    X, metric = densified(X, settings.metric), settings.metric.compiled
    slices = None if weights is None else split_weights(weights)
    if metric is None or is_sparse(X):
        return _cluster(X, eps, settings, pool, slices, constraints)
    zero_rows, originals = metric.zero_rows(X, eps), find_originals(X, constraints, pool)
    if originals is None and len(zero_rows) == 0:
        return _cluster(X, eps, settings, pool, slices, constraints)

    # An original carries the weight of its copies. A zero row is nobody's neighbour.
    rows = np.arange(len(X))
    originals = rows if originals is None else originals
    originals[zero_rows] = zero_rows
    searched = originals == rows
    searched[zero_rows] = False
    kept, whole, method = np.flatnonzero(searched), Assignment.all_noise(len(X)), Method("brute")
    own_weights = np.ones(len(zero_rows)) if weights is None else weights[zero_rows]
    heavy = zero_rows[own_weights >= settings.min_samples]
    whole.codes[heavy] = heavy
    if len(kept):
        merged: list[Array] = [
            np.bincount(originals, each)[kept] * 1.0 for each in slices or (None,)
        ]
        found, method = _cluster(
            X.take(kept, axis=0), eps, settings, pool, merged, constraints.subset(kept)
        )
        whole.codes[kept] = found.mapped_codes(kept)
        whole.codes[:] = whole.codes.take(originals)
    return whole, method
