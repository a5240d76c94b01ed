"""An approximate graph of neighbours, from usearch's HNSW index. Every edge in it is verified."""

import functools

import numpy as np
from scipy import sparse

from densescan.metrics.base import CompiledMetric, outer_radius
from densescan.runtime.arrays import Array, Int64s, Singles, sample_rows
from densescan.runtime.extras import import_extra
from densescan.runtime.threads import ThreadPool
from densescan.search.graphs.edges import StoredGraph
from densescan.search.product.centring import centre_rows

_BLOCK_ROWS = 1024
_LEAST_QUERY_SIZE = 16


def _vectors(X: Array, metric: CompiledMetric, eps: float) -> Singles:
    """Embedded, centred, and scaled so that neighbours are within 1."""
    centre = np.median(metric.embed(X[sample_rows(len(X), 63)]), axis=0)
    scales = np.ones(len(centre)) if metric.axis_scales is None else metric.axis_scales
    scales = scales / outer_radius(metric.reach(X.shape[1]), eps)
    vectors = np.empty((len(X), len(centre)), np.float32)
    for start in range(0, len(X), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        centre_rows(metric.embed(X[block]), centre, scales, vectors[block])
    return vectors


def _nearest(vectors: Singles, count: int, pool: ThreadPool) -> Int64s:
    """Each row's approximate nearest rows within 1, padded with -1."""
    index = import_extra("usearch.index", "ann", "algorithm='hnsw'").Index(
        ndim=vectors.shape[1], metric="l2sq", dtype="f32", expansion_add=64, expansion_search=48
    )
    nearest = np.empty((len(vectors), count), np.int64)

    def add(rows: Int64s) -> None:
        index.add(rows, vectors[rows], threads=1)  # More threads would vary the graph.

    def search(rows: Int64s) -> None:
        matches = index.search(vectors[rows], count, threads=pool.size)
        keys, squares = (np.atleast_2d(part) for part in (matches.keys, matches.distances))
        found = np.arange(keys.shape[1]) < np.reshape(getattr(matches, "counts", count), (-1, 1))
        nearest[rows] = -1
        nearest[rows, : keys.shape[1]] = np.where(found & (squares < 1.1), keys.view(np.int64), -1)

    blocks = np.array_split(np.arange(len(vectors)), len(vectors) // _BLOCK_ROWS + 1)
    for task, label in ((add, "Building the graph"), (search, "Searching the graph")):
        pool.run([functools.partial(task, rows) for rows in blocks], 1, label)
    return nearest


def _are_near(
    X: Array, i: Int64s, j: Int64s, metric: CompiledMetric, eps: float, pool: ThreadPool
) -> Array:
    near = np.empty(len(i), bool)

    def verify(start: int, stop: int) -> None:
        near[start:stop] = metric.paired(X, i[start:stop], X, j[start:stop]) <= eps

    pool.split(verify, len(i), 3 * X.shape[1])
    return near


def approximate_graph(
    X: Array, metric: CompiledMetric, eps: float, enough: int, pool: ThreadPool
) -> tuple[StoredGraph, Int64s]:
    """The graph, and the crowded rows: those with more neighbours than a query returns.

    `enough` neighbours make a row core.
    """
    count = max(enough + 1, _LEAST_QUERY_SIZE)
    nearest = _nearest(_vectors(X, metric, eps), min(count, len(X)), pool)
    i, ranks = np.nonzero(nearest >= 0)
    j = nearest[i, ranks]
    near = _are_near(X, i, j, metric, eps, pool)
    edges = sparse.csr_array((near[near], (i[near], j[near])), (len(X), len(X)))
    edges = (edges + edges.T).astype(np.float32)
    edges.data[:] = 0
    return StoredGraph(edges), np.flatnonzero(np.bincount(i[near]) == count)
