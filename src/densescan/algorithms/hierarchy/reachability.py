"""Core distances, the spanning tree and the OPTICS order, on whichever search the input needs."""

import numpy as np

from densescan.algorithms.hierarchy.boruvka import Spanning, spanning_tree
from densescan.algorithms.hierarchy.dendrogram import Dendrogram, build_dendrogram
from densescan.algorithms.hierarchy.optics import Ordering, order_points
from densescan.algorithms.hierarchy.prim import prim_order
from densescan.inputs.points import is_sparse
from densescan.metrics.base import Metric
from densescan.runtime.arrays import Doubles, Int64s, Matrix
from densescan.runtime.threads import ThreadPool
from densescan.search.index import build_index, densified
from densescan.search.knn.in_graph import GraphIndex
from densescan.search.knn.in_tree import SelfJoin, TreeIndex
from densescan.search.knn.lists import NOBODY, NearestLists


class Reachability:
    """One data set and `k`, the neighbours that make a point core, itself counted."""

    def __init__(self, X: Matrix, metric: Metric, k: int, algorithm: str, pool: ThreadPool) -> None:
        self._X, self._metric, self._k, self._pool = densified(X, metric), metric, k, pool
        self.size, self.algorithm = X.shape[0], algorithm
        self._space = self._self_join(merge_duplicates=True)

    def _self_join(self, merge_duplicates: bool) -> SelfJoin | GraphIndex:
        index = build_index(
            self._X,
            self._metric,
            self._pool,
            k=self._k,
            algorithm=self.algorithm,
            merge_duplicates=merge_duplicates,
        )
        self.algorithm = index.algorithm
        return SelfJoin(self._X, index) if isinstance(index, TreeIndex) else index

    def core_distances(self, rows: Int64s) -> Doubles:
        space = self._space
        if isinstance(space, GraphIndex):
            return space.self_nearest(rows, self._k, self._pool).distances[:, 0].copy()
        asking = np.zeros(space.size, bool)
        asking[space.places[rows]] = True
        return space.neighbours(self._k, self._pool, False, asking)[0][space.places[rows]]

    def nearest_pairs(self) -> tuple[Int64s, Int64s]:
        """Rows, and their nearest neighbours. Of identical rows, only one takes part."""
        space = self._space
        assert isinstance(space, SelfJoin)
        targets = space.neighbours(self._k, self._pool, True)[1].targets[: space.size]
        places, ranks = np.nonzero(targets != NOBODY)
        rows = space.rows.astype(np.int64)
        return rows[places], rows[targets[places, ranks]]

    def _graph_tree(self, index: GraphIndex, cores: Doubles, alpha: float) -> Spanning:
        if not (self._metric.is_precomputed and is_sparse(self._X)):
            order, weights, partners = prim_order(index.self_graph, cores, self._pool, alpha=alpha)
            return Spanning(
                np.column_stack([order, partners[order].clip(0)])[1:], weights[order[1:]]
            )
        from scipy.sparse import coo_array, csgraph

        edges = self._X.tocoo()
        weights = np.maximum(
            edges.data / np.float64(alpha), np.maximum(cores[edges.row], cores[edges.col])
        )
        # scipy takes a zero for no edge, so it gets ranks. Separate parts join row 0 at infinity.
        levels, ranks = np.unique(np.append(weights, np.inf), return_inverse=True)
        places = tuple(side.astype(np.int32) for side in edges.coords)  # As older SciPy needs.
        ranked = coo_array((ranks[:-1] + 1.0, places), edges.shape)
        tree = csgraph.minimum_spanning_tree(ranked).tocoo()
        firsts = np.unique(
            csgraph.connected_components(tree, directed=False)[1], return_index=True
        )[1]
        apart = firsts[firsts > 0]
        ends = np.vstack([np.column_stack(tree.coords), np.column_stack([apart, 0 * apart])])
        return Spanning(
            ends.astype(np.int64), np.append(levels[tree.data.astype(int) - 1], apart * np.inf)
        )

    def dendrogram(
        self, alpha: float = 1.0, with_lists: bool = False
    ) -> tuple[Dendrogram, NearestLists | None]:
        """The lists, if asked for, are by place and of places."""
        space, rows = self._space, np.arange(self.size)
        if isinstance(space, SelfJoin):
            cores, lists = space.neighbours(self._k, self._pool, with_lists)
            tree = spanning_tree(space, cores, lists, alpha, self._pool)
            # Copies come after the positions, and join their originals as soon as those are core.
            rows = (
                np.append(space.rows, np.delete(rows, space.rows))
                if space.size < self.size
                else space.rows
            )
            points = space.places[rows]
            copies = np.column_stack([np.arange(space.size, self.size), points[space.size :]])
            tree = Spanning(
                np.vstack([tree.ends, copies]), np.append(tree.weights, cores[copies[:, 1]])
            )
            cores = cores[points]
        else:
            space.tabulate(self._pool)
            lists, points = space.self_nearest(rows, self._k, self._pool), rows
            cores = lists.distances[:, 0].copy()
            tree = self._graph_tree(space, cores, alpha)
        dendrogram = build_dendrogram(tree, cores)
        placed = None
        if with_lists:
            places = np.zeros(self.size + 1, np.int32)
            places[dendrogram.rows] = np.arange(self.size)
            distances, targets = lists.subset(points[dendrogram.rows])
            distances[targets == NOBODY] = np.inf
            placed = NearestLists(distances, places.take(targets, mode="clip"))
        return dendrogram._replace(rows=rows[dendrogram.rows].astype(np.int32)), placed

    def ordering(self, max_eps: float) -> tuple[Ordering, Doubles]:
        """OPTICS, and the core distances."""
        space = self._space
        if isinstance(space, GraphIndex):
            space.tabulate(self._pool)
        reaching = cores = self.core_distances(np.arange(self.size))
        cores[cores > max_eps] = np.inf
        if isinstance(space, SelfJoin) and space.size < self.size:
            # Every row needs its own turn, but a copy comes after its original and adds nothing.
            reaching = np.where(space.rows[space.places] == np.arange(self.size), cores, np.inf)
            space = self._self_join(merge_duplicates=False)
        if isinstance(space, GraphIndex):
            return prim_order(space.self_graph, cores, self._pool, max_eps), cores
        order, reachability, predecessors = order_points(
            space, reaching[space.rows], max_eps, self._pool
        )
        predecessors = np.where(predecessors < 0, -1, space.rows[predecessors])
        return Ordering(
            space.rows[order], reachability[space.places], predecessors[space.places]
        ), cores
