"""Nearest neighbours where there is no geometry, from a graph's edges."""

import functools
import math
from collections.abc import Iterator

import numpy as np

from densescan.inputs.constraints import NO_CONSTRAINTS, Constraints
from densescan.inputs.points import as_sparse, is_sparse
from densescan.metrics.base import Metric
from densescan.runtime.arrays import Doubles, Int64s, Matrix, sample_rows
from densescan.runtime.jit.compiler import kernel
from densescan.runtime.threads import ThreadPool
from densescan.search.graphs.edges import DenseGraph, Graph, PairwiseGraph, StoredGraph, for_blocks
from densescan.search.knn.lists import LABEL, NOBODY, NearestLists, keep_if_nearer
from densescan.search.method import Method

_GROWTH = (1, 1.2, 1.5, 2, 4)


@kernel
def _keep_nearest(
    lists: NearestLists, queries: Int64s, targets: Int64s, distances: Doubles
) -> None:
    for edge in range(len(queries)):
        keep_if_nearer(lists, queries[edge], targets[edge], distances[edge])


def _nearest_in_graph(
    graph: Graph,
    rows: Int64s,
    k: int,
    radii: list[float],
    pool: ThreadPool,
    constraints: tuple[Constraints, Constraints] | None,
) -> NearestLists:
    """The k nearest for each of `rows`, which ascend. A row that has too few tries the next radius.

    `constraints` are the queries' and the targets'. None means that the two are one set.
    """
    lists = NearestLists.empty(len(rows), k, pool)
    unconditional_k = 0 if constraints and len(constraints[0].limits) else k

    def find(radius: float, block: Int64s) -> None:
        edges, own = (
            graph.near(block, radius, True, unconditional_k),
            NearestLists.empty(len(block), k, ThreadPool(1)),
        )
        if constraints:
            edges = edges.allowed(block, *constraints)
        else:
            edges = edges.subset(block[edges.places] != edges.targets)
            _keep_nearest(own, np.arange(len(block)), block.copy(), np.zeros(len(block)))
        assert edges.distances is not None
        edges = edges.subset(edges.distances < np.inf)
        _keep_nearest(
            own,
            edges.places,
            edges.targets.astype(np.int64),
            np.asarray(edges.distances, np.float64),
        )
        places = rows.searchsorted(block)
        lists.distances[places], lists.targets[places] = own

    for radius in radii:
        for_blocks(
            graph,
            rows[lists.targets[:, 0] == NOBODY],
            functools.partial(find, radius),
            pool,
            LABEL,
        )
    return lists


class GraphIndex:
    """Sparse rows, given distances, and rows of which every pair is measured."""

    method = Method("brute")

    def __init__(self, X: Matrix, metric: Metric, constraints: Constraints, eps: float) -> None:
        self._X, self._metric, self._constraints, self._eps = X, metric, constraints, eps
        self._inverted = None
        if metric.compiled and is_sparse(X):
            from densescan.search.graphs.inverted import InvertedIndex

            self._inverted = InvertedIndex(X, metric.compiled)

    def _graph_from(self, queries: Matrix) -> Graph:
        if self._inverted:
            return self._inverted.graph(None if queries is self._X else as_sparse(queries))
        if self._metric.is_precomputed:
            return StoredGraph(queries) if is_sparse(queries) else DenseGraph(queries)
        return PairwiseGraph(self._metric, queries, self._X)

    @functools.cached_property
    def self_graph(self) -> Graph:
        """Of the rows against themselves."""
        return self._graph_from(self._X)

    def tabulate(self, pool: ThreadPool) -> None:
        """Before a job that needs every pair twice."""
        if isinstance(self.self_graph, PairwiseGraph):
            self.self_graph = self.self_graph.tabulated(pool)

    def _radii(
        self, graph: Graph, rows: Int64s, k: int, radius: float, pool: ThreadPool
    ) -> list[float]:
        """An inverted index gains from a small radius, so start with ones that serve most rows."""
        trials = [self._eps * step for step in _GROWTH] if self._inverted else []
        if self._inverted and self._eps == math.inf:
            sample, apart = rows[sample_rows(len(rows), 16)], (NO_CONSTRAINTS, NO_CONSTRAINTS)
            kth = _nearest_in_graph(graph, sample, k, [math.inf], pool, apart).distances[:, 0]
            trials = np.sort(kth)[[len(kth) // 2, -1]].tolist()
        return [*(trial for trial in trials if trial < radius), radius]

    def within(self, X: Matrix, eps: float, pool: ThreadPool) -> Iterator[tuple[Int64s, Int64s]]:
        graph, rows = self._graph_from(X), np.arange(X.shape[0])
        for start in range(0, len(rows), graph.block_rows):
            edges = graph.near(rows[start : start + graph.block_rows], eps)
            yield start + edges.places, edges.targets

    def nearest(
        self, X: Matrix, constraints: Constraints, k: int, radius: float, pool: ThreadPool
    ) -> NearestLists:
        graph, rows = self._graph_from(X), np.arange(X.shape[0])
        radii = self._radii(graph, rows, k, radius, pool)
        return _nearest_in_graph(graph, rows, k, radii, pool, (constraints, self._constraints))

    def self_nearest(self, rows: Int64s, k: int, pool: ThreadPool) -> NearestLists:
        """For some of the indexed rows, each of which is its own nearest."""
        radii = self._radii(self.self_graph, rows, k, math.inf, pool)
        return _nearest_in_graph(self.self_graph, rows, k, radii, pool, None)

    def all_nearest(self, k: int, pool: ThreadPool) -> NearestLists:
        return self.self_nearest(np.arange(self._X.shape[0]), k, pool)

    def copies(self) -> None:
        """Duplicates are never merged here."""
