"""Core distances, the spanning tree and the OPTICS order, on whichever search the input needs."""

import numpy as np

from densescan.algorithms.hierarchy.boruvka import SpanningTree
from densescan.algorithms.hierarchy.dendrogram import Dendrogram, build_dendrogram
from densescan.algorithms.hierarchy.optics import Ordering, order_points
from densescan.algorithms.hierarchy.prim import prim_order
from densescan.algorithms.hierarchy.spanning import spanning_tree
from densescan.inputs.points import is_sparse
from densescan.metrics.base import Metric
from densescan.metrics.formulas import ZERO_ROW_DISTANCE
from densescan.runtime.arrays import Doubles, Int64s, Matrix
from densescan.runtime.threads import ThreadPool
from densescan.search.index import build_index, densified
from densescan.search.knn.in_graph import GraphIndex
from densescan.search.knn.in_tree import SelfJoin, TreeIndex
from densescan.search.knn.lists import NOBODY, NearestLists
from densescan.search.method import Method


def _sparse_spanning_tree(distances: Matrix, cores: Doubles, alpha: float) -> SpanningTree:
    """By SciPy. Components that no stored distance connects join row 0 at infinity."""
    from scipy.sparse import coo_array, csgraph

    edges = distances.tocoo()
    larger_cores = np.maximum(cores[edges.row], cores[edges.col])
    weights = np.maximum(edges.data / np.float64(alpha), larger_cores)
    # SciPy takes a zero for no edge, so it gets the weights' ranks.
    levels, ranks = np.unique(weights, return_inverse=True)
    coords = tuple(side.astype(np.int32) for side in edges.coords)  # As older SciPy needs.
    tree = csgraph.minimum_spanning_tree(coo_array((ranks + 1.0, coords), edges.shape)).tocoo()
    components = csgraph.connected_components(tree, directed=False)[1]
    firsts = np.unique(components, return_index=True)[1]
    apart = firsts[firsts > 0]
    ends = np.vstack([np.column_stack(tree.coords), np.column_stack([apart, np.zeros_like(apart)])])
    weights = np.append(levels[tree.data.astype(int) - 1], np.full(len(apart), np.inf))
    return SpanningTree(ends.astype(np.int64), weights)


class Reachability:
    """Mutual reachability in one data set. A core distance is that to the `k`-th neighbour.

    A point is its own first neighbour.
    """

    def __init__(self, X: Matrix, metric: Metric, k: int, method: Method, pool: ThreadPool) -> None:
        self._X, self._metric, self._k, self._pool = densified(X, metric), metric, k, pool
        self.size, self.method = X.shape[0], method
        self._join = self._self_join(merge_duplicates=True)

    def _self_join(self, merge_duplicates: bool) -> SelfJoin | GraphIndex:
        index = build_index(
            self._X,
            self._metric,
            self._pool,
            k=self._k,
            method=self.method,
            merge_duplicates=merge_duplicates,
        )
        self.method = index.method
        return SelfJoin(self._X, index, self._pool) if isinstance(index, TreeIndex) else index

    def core_distances(self, rows: Int64s) -> Doubles:
        join = self._join
        if isinstance(join, GraphIndex):
            return join.self_nearest(rows, self._k, self._pool).distances[:, 0].copy()
        asking = np.zeros(join.size, bool)
        asking[join.positions[rows]] = True
        return join.neighbours(self._k, self._pool, False, asking)[0][join.positions[rows]]

    def _graph_tree(self, index: GraphIndex, cores: Doubles, alpha: float) -> SpanningTree:
        if self._metric.is_precomputed and is_sparse(self._X):
            return _sparse_spanning_tree(self._X, cores, alpha)
        order, weights, partners = prim_order(index.self_graph, cores, self._pool, alpha=alpha)
        ends = np.column_stack([order, partners[order].clip(0)])
        return SpanningTree(ends[1:], weights[order[1:]])

    def dendrogram(
        self, alpha: float = 1.0, with_lists: bool = False
    ) -> tuple[Dendrogram, NearestLists | None]:
        """The dendrogram and, if asked for, each place's nearest neighbours, as places."""
        join, rows = self._join, np.arange(self.size)
        if isinstance(join, SelfJoin):
            cores, lists = join.neighbours(self._k, self._pool, with_lists)
            tree = spanning_tree(join, cores, lists, alpha, self._pool)
            # Duplicates are numbered after the positions, and join their originals once core.
            merged = join.size < self.size
            rows = np.append(join.rows, np.delete(rows, join.rows)) if merged else join.rows
            points = join.positions[rows]
            copies = np.column_stack([np.arange(join.size, self.size), points[join.size :]])
            joins = cores[copies[:, 1]]
            if join.merged:
                spare = np.isin(rows[join.size :], join.merged.spare_zero_rows)
                joins[spare] = np.maximum(joins[spare], ZERO_ROW_DISTANCE / alpha)
            weights = np.append(tree.weights, joins)
            tree, cores = SpanningTree(np.vstack([tree.ends, copies]), weights), cores[points]
        else:
            join.tabulate(self._pool)
            lists, points = join.all_nearest(self._k, self._pool), rows
            cores = lists.distances[:, 0].copy()
            tree = self._graph_tree(join, cores, alpha)
        dendrogram = build_dendrogram(tree, cores)
        by_place = None
        if with_lists:
            places = np.zeros(self.size + 1, np.int32)
            places[dendrogram.rows] = np.arange(self.size)
            distances, targets = lists.subset(points[dendrogram.rows])
            distances[targets == NOBODY] = np.inf
            by_place = NearestLists(distances, places.take(targets, mode="clip"))
        return dendrogram._replace(rows=rows[dendrogram.rows].astype(np.int32)), by_place

    def ordering(self, max_eps: float) -> tuple[Ordering, Doubles]:
        """The OPTICS order, and the core distances."""
        join = self._join
        if isinstance(join, GraphIndex):
            join.tabulate(self._pool)
        reaching = cores = self.core_distances(np.arange(self.size))
        cores[cores > max_eps] = np.inf
        if isinstance(join, SelfJoin) and join.size < self.size:
            # Every row needs its own turn, but a copy comes after its original and adds nothing.
            reaching = np.where(join.rows[join.positions] == np.arange(self.size), cores, np.inf)
            join = self._self_join(merge_duplicates=False)
        if isinstance(join, GraphIndex):
            return prim_order(join.self_graph, cores, self._pool, max_eps), cores
        found = order_points(join, reaching[join.rows], max_eps, self._pool)
        predecessors = np.where(found.predecessors < 0, -1, join.rows[found.predecessors])
        by_row = found.reachability[join.positions], predecessors[join.positions]
        return Ordering(join.rows[found.order], *by_row), cores
