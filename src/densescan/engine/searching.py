"""Runs DBSCAN on whichever search the input calls for."""

import math
from typing import cast

import numpy as np

from densescan.algorithms.dbscan import name_points
from densescan.algorithms.duplicates import find_originals
from densescan.algorithms.flood import name_graph
from densescan.algorithms.naming import NOISE
from densescan.algorithms.weights import Parts, split_weights
from densescan.engine.settings import Settings
from densescan.inputs.points import is_sparse
from densescan.inputs.sides import Sides
from densescan.metrics.base import CompiledMetric, Metric
from densescan.metrics.external import Pairwise
from densescan.runtime.arrays import Array, Doubles, Int32s, Matrix, sample_rows
from densescan.runtime.lanes import LANES
from densescan.runtime.threads import Team
from densescan.search.graphs import BallTreeGraph, DenseGraph, Graph, PairwiseGraph, StoredGraph
from densescan.search.plan import plan_search

_WIDE = 128


def searchable(X: Matrix, metric: Metric) -> Matrix:
    """A sparse matrix that would be no larger dense is searched far faster so."""
    if (
        is_sparse(X)
        and isinstance(metric, CompiledMetric)
        and X.shape[1] <= 2 + 2 * X.nnz / X.shape[0]
    ):
        return X.toarray()
    return X


def graph_of(queries: Matrix, targets: Matrix, metric: Metric) -> Graph:
    """For a precomputed metric the queries are already their distances to the targets."""
    if isinstance(metric, Pairwise):
        return PairwiseGraph(metric, queries, targets)
    if isinstance(metric, CompiledMetric):
        from densescan.search.inverted import InvertedIndex

        return InvertedIndex(targets, metric).graph(None if queries is targets else queries)
    return StoredGraph(queries) if is_sparse(queries) else DenseGraph(queries)


def _is_mostly_zero(X: Array) -> bool:
    """Like counts of words, which an inverted index serves far better than a product."""
    if min(X.shape) < _WIDE:
        return False
    sample = X[sample_rows(len(X), _WIDE)]
    return np.count_nonzero(sample, axis=1).max() < X.shape[1] / 8 and (sample != 0).mean() < 0.03


def _flood(
    X: Matrix, sides: Sides, parts: Parts | None, settings: Settings, team: Team
) -> tuple[Int32s, str]:
    metric, min_samples = settings.metric, float(settings.min_samples)
    if isinstance(metric, Pairwise) and settings.algorithm != "brute" and metric.suits_a_tree(X):
        graph, algorithm = cast(Graph, BallTreeGraph(metric, X)), "ball_tree"
    else:
        graph, algorithm = graph_of(X, X, metric), "brute"
    return name_graph(graph, X.shape[0], settings.eps, sides, parts, min_samples, team), algorithm


def _search(
    X: Array,
    sides: Sides,
    parts: Parts | None,
    metric: CompiledMetric,
    settings: Settings,
    team: Team,
) -> tuple[Int32s, str]:
    eps, min_samples = settings.eps, float(settings.min_samples)
    if settings.algorithm == "hnsw":
        from densescan.engine.approximate import name_approximately

        return name_approximately(X, parts, metric, settings, team), "hnsw"
    if settings.algorithm == "auto" and metric.takes_sparse and _is_mostly_zero(X):
        from scipy.sparse import csr_array

        return _flood(csr_array(X), sides, parts, settings, team)
    enough = min_samples if parts is None else math.inf
    plan = plan_search(
        X, sides, metric, eps, settings.algorithm, settings.batch_size, enough=enough
    )
    index = plan.index(X, sides, team)
    return name_points(
        plan.search(index, index, eps), len(X), parts, min_samples, team
    ), plan.algorithm


def name_rows(
    X: Matrix, sides: Sides, weights: Doubles | None, settings: Settings, team: Team
) -> tuple[Int32s, str]:
    """Each row's cluster and role, as `number_clusters` takes them, and the search that ran."""
    metric, parts = settings.metric, None if weights is None else split_weights(weights)
    X = searchable(X, metric)
    if is_sparse(X) or not isinstance(metric, CompiledMetric):
        return _flood(X, sides, parts, settings, team)

    # Search only the rows that need it: not copies, nor rows that are nobody's neighbour.
    isolated, originals = metric.isolated_rows(X, settings.eps), find_originals(X, sides, team)
    if originals is None and len(isolated) == 0:
        return _search(X, sides, parts, metric, settings, team)
    rows = np.arange(len(X))
    originals = rows if originals is None else originals
    originals[isolated] = isolated
    searched = originals == rows
    searched[isolated] = False
    kept = np.flatnonzero(searched)
    by_row = np.full(-(-len(X) // LANES) * LANES, NOISE, np.int32)
    own_weights = np.ones(len(isolated)) if weights is None else weights[isolated]
    heavy = isolated[own_weights >= settings.min_samples]
    by_row[heavy] = heavy
    if len(kept) == 0:
        return by_row, "brute"

    merged: list[Array] = [np.bincount(originals, part)[kept] * 1.0 for part in parts or (None,)]
    names, algorithm = _search(
        X.take(kept, axis=0), sides.subset(kept), merged, metric, settings, team
    )
    clustered = np.flatnonzero(names != NOISE)
    complement = names[clustered] >> 31
    by_row[kept[clustered]] = kept[names[clustered] ^ complement] ^ complement
    by_row[: len(X)] = by_row.take(originals)
    return by_row, algorithm
