"""DBSCAN on an HNSW graph."""

import dataclasses
import math

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from densescan.algorithms.dbscan.flood import flood_graph
from densescan.algorithms.dbscan.labels import Assignment
from densescan.algorithms.weights import Slices
from densescan.engine.dbscan.run import run_dbscan
from densescan.engine.settings import Settings
from densescan.inputs.constraints import NO_CONSTRAINTS
from densescan.runtime.arrays import Array, sample_rows
from densescan.runtime.threads import ThreadPool
from densescan.search.graphs.hnsw import approximate_graph

_LARGEST_QUERY = 2048
# Linking this many times the root of the rows exactly costs less than building their graph.
_EXACT_ROWS = 500


def _neighbours_needed(slices: Slices | None, min_samples: int) -> int:
    weights = np.sum(slices, axis=0) if slices else np.ones(1)
    light = min(np.quantile(weights[weights > 0], 0.1), weights.mean()) if weights.any() else 1
    return math.ceil(min(min_samples / light, max(_LARGEST_QUERY, min_samples)))


def run_approximately(
    X: Array, eps: float, settings: Settings, pool: ThreadPool, slices: Slices | None
) -> Assignment:
    """The graph lacks only edges between crowded rows, so those are linked by the exact search."""
    metric, min_samples = settings.metric.compiled, settings.min_samples
    assert metric
    k = _neighbours_needed(slices, min_samples)
    graph, crowded = approximate_graph(X, metric, eps, k, pool)
    found = flood_graph(graph, len(X), eps, NO_CONSTRAINTS, slices, float(min_samples), pool)
    crowded, codes = crowded[found.codes[crowded] >= 0], found.codes
    if len(crowded):
        one_of_each = np.unique(codes[crowded], return_index=True)[1]
        affordable = sample_rows(len(crowded), _EXACT_ROWS * math.isqrt(len(X)))
        crowded = crowded[np.union1d(one_of_each, affordable)]
        exactly = dataclasses.replace(settings, min_samples=1, algorithm="auto")
        partners = crowded[run_dbscan(X[crowded], eps, exactly, pool)[0].codes]
        ends = codes[crowded], codes[partners]
        joins = sparse.coo_array((np.ones(len(crowded)), ends), (len(X), len(X)))
        components = connected_components(joins, directed=False)[1]
        codes[:] = found.mapped_codes(np.unique(components, return_index=True)[1][components])
    return found
