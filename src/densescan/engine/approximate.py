"""DBSCAN on an HNSW graph."""

import math

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from densescan.algorithms.dbscan import name_points
from densescan.algorithms.flood import name_graph
from densescan.algorithms.naming import NOISE
from densescan.algorithms.weights import Parts
from densescan.engine.settings import Settings
from densescan.inputs.sides import NO_SIDES
from densescan.metrics.base import CompiledMetric
from densescan.runtime.arrays import Array, Int32s, Int64s, frozen, sample_rows
from densescan.runtime.threads import Team
from densescan.search.hnsw import approximate_graph
from densescan.search.plan import plan_search

_LARGEST_QUERY = 2048
# Linking this many times the root of the rows exactly costs less than building their graph.
_EXACT_ROWS = 500


def _neighbours_needed(parts: Parts | None, min_samples: int) -> int:
    weights = np.sum(parts, axis=0) if parts else np.ones(1)
    light = min(np.quantile(weights[weights > 0], 0.1), weights.mean()) if weights.any() else 1
    return math.ceil(min(min_samples / light, max(_LARGEST_QUERY, min_samples)))


def _merge(names: Int32s, a: Int64s, b: Int64s) -> None:
    """Join the clusters of core rows `a` with those of core rows `b`."""
    joins = sparse.coo_array((np.ones(len(a)), (names[a], names[b])), (len(names), len(names)))
    components = connected_components(joins, directed=False)[1]
    lowest = np.unique(components, return_index=True)[1][components]
    clustered = np.flatnonzero(names != NOISE)
    complement = names[clustered] >> 31
    names[clustered] = lowest[names[clustered] ^ complement] ^ complement


def name_approximately(
    X: Array, parts: Parts | None, metric: CompiledMetric, settings: Settings, team: Team
) -> Int32s:
    """The graph lacks only edges between crowded rows, so those are linked by the exact search."""
    eps, min_samples = settings.eps, settings.min_samples
    graph, crowded = approximate_graph(X, metric, eps, _neighbours_needed(parts, min_samples), team)
    names = name_graph(graph, len(X), eps, NO_SIDES, parts, float(min_samples), team)
    crowded = crowded[names[crowded] >= 0]
    if len(crowded):
        one_of_each = np.unique(names[crowded], return_index=True)[1]
        affordable = sample_rows(len(crowded), _EXACT_ROWS * math.isqrt(len(X)))
        crowded = crowded[np.union1d(one_of_each, affordable)]
        points = frozen(X[crowded])
        plan = plan_search(points, NO_SIDES, metric, eps, "auto", settings.batch_size)
        index = plan.index(points, NO_SIDES, team)
        linked = name_points(plan.search(index, index, eps), len(points), None, 1.0, team)
        _merge(names, crowded, crowded[linked[: len(points)]])
    return names
