"""An approximate graph of neighbours, from usearch's HNSW index. Every edge in it is verified."""

import functools

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from densescan.metrics.base import CompiledMetric, outer_radius
from densescan.runtime.arrays import Array, Int64s, Singles, sample_rows
from densescan.runtime.extras import import_extra
from densescan.runtime.threads import Team
from densescan.search.graphs import StoredGraph
from densescan.search.projection import centre_rows

_BLOCK_ROWS = 1024
_LEAST_QUERY_SIZE = 16
_THINNING = 4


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


def _nearest(vectors: Singles, count: int, team: Team) -> Int64s:
    """Each row's approximate nearest rows within 1, padded with -1."""
    index = import_extra("usearch.index", "ann", "algorithm='hnsw'").Index(
        ndim=vectors.shape[1], metric="l2sq", dtype="f32", expansion_add=64, expansion_search=48
    )
    nearest = np.empty((len(vectors), count), np.int64)

    def add(rows: Int64s) -> None:
        index.add(rows, vectors[rows], threads=1)  # More would make the graph differ by run.

    def search(rows: Int64s) -> None:
        matches = index.search(vectors[rows], count, threads=team.size)
        keys, squares = (np.atleast_2d(part) for part in (matches.keys, matches.distances))
        found = np.arange(keys.shape[1]) < np.reshape(getattr(matches, "counts", count), (-1, 1))
        nearest[rows] = -1
        nearest[rows, : keys.shape[1]] = np.where(found & (squares < 1.1), keys.view(np.int64), -1)

    blocks = np.array_split(np.arange(len(vectors)), len(vectors) // _BLOCK_ROWS + 1)
    for task, label in ((add, "Building the graph"), (search, "Searching the graph")):
        team.run([functools.partial(task, rows) for rows in blocks], 1, label)
    return nearest


def _are_near(
    X: Array, i: Int64s, j: Int64s, metric: CompiledMetric, eps: float, team: Team
) -> Array:
    near = np.empty(len(i), bool)

    def verify(start: int, stop: int) -> None:
        near[start:stop] = metric.paired(X, i[start:stop], X, j[start:stop]) <= eps

    team.split(verify, len(i), 3 * X.shape[1])
    return near


def approximate_graph(
    X: Array, metric: CompiledMetric, eps: float, enough: int, team: Team
) -> StoredGraph:
    """`enough` neighbours make a row core.

    A row whose results are all neighbours may have more, through which its cluster goes on. Such
    rows are thinned out and searched again, until the results of each reach beyond eps.
    """
    vectors, rows = _vectors(X, metric, eps), np.arange(len(X))
    edges, count = (
        sparse.csr_array((len(X), len(X)), dtype=bool),
        max(enough + 1, _LEAST_QUERY_SIZE),
    )
    while len(rows) > 1:
        nearest = _nearest(
            vectors if len(rows) == len(X) else vectors[rows], min(count, len(rows)), team
        )
        places, ranks = np.nonzero(nearest >= 0)
        i, j = rows[places], rows[nearest[places, ranks]]
        near = _are_near(X, i, j, metric, eps, team)
        found = sparse.csr_array((near[near], (i[near], j[near])), edges.shape)
        edges = edges + found + found.T
        rows = rows[np.bincount(places[near], minlength=len(rows)) == count]
        components = connected_components(edges, directed=False)[1][rows]
        firsts = np.unique(components, return_index=True)[1]
        rows = rows[np.union1d(firsts, sample_rows(len(rows), len(rows) // _THINNING or 1))]
        count = _LEAST_QUERY_SIZE
    return StoredGraph(
        sparse.csr_array(
            (np.zeros(edges.nnz, np.float32), edges.indices, edges.indptr), edges.shape
        )
    )
