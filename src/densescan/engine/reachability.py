"""Core distances, the spanning tree and the OPTICS order, on whichever search the input needs."""

import math

import numpy as np

from densescan.algorithms.boruvka import Spanning, spanning_tree
from densescan.algorithms.dendrogram import Dendrogram, line_up
from densescan.algorithms.nearest import NearestIndex, OwnSpace
from densescan.algorithms.nearest_in_graph import nearest_in_graph
from densescan.algorithms.nearest_lists import NOBODY, Lists
from densescan.algorithms.optics import Ordering, order_points
from densescan.algorithms.prim import prim_order
from densescan.engine.searching import graph_of, searchable
from densescan.inputs.points import is_sparse
from densescan.inputs.sides import NO_SIDES
from densescan.metrics.base import CompiledMetric, Metric
from densescan.metrics.external import Precomputed
from densescan.runtime.arrays import Array, Doubles, Int64s, Matrix, frozen, sample_rows
from densescan.runtime.threads import Team
from densescan.search.graphs import Graph, PairwiseGraph
from densescan.search.plan import plan_search

_PROBE = 32


def guess_reach(X: Array, metric: CompiledMetric, k: int) -> float:
    """A typical k-th distance, to plan for. It affects only the speed."""
    rows = sample_rows(len(X), min(_PROBE, len(X) // 16 + 2))
    apart = metric.paired(X, rows.repeat(len(rows)), X, np.tile(rows, len(rows)))
    nearest = np.where(apart > 0, apart, np.inf).reshape(len(rows), -1).min(axis=1)
    shrinkage = min(len(rows) * k / len(X), 1) ** (1 / X.shape[1])
    guess = float(np.sort(nearest)[len(rows) // 2]) * shrinkage
    return guess if 0 < guess < math.inf else 1.0


def nearest_index(
    X: Array, metric: CompiledMetric, k: int, algorithm: str, team: Team, merge: bool = True
) -> NearestIndex:
    plan = plan_search(
        X, NO_SIDES, metric, guess_reach(X, metric, k), algorithm, None, ranking=True
    )
    return NearestIndex(frozen(X), NO_SIDES, plan, team, merge)


def trial_radii(graph: Graph, rows: Int64s, metric: Metric, k: int, team: Team) -> list[float]:
    """An inverted index gains from a radius, so start with ones that serve most of a sample."""
    if not isinstance(metric, CompiledMetric):
        return [math.inf]
    sample = nearest_in_graph(
        graph, rows[sample_rows(len(rows), 16)], k, [math.inf], team, (NO_SIDES, NO_SIDES)
    )
    return [*np.sort(sample.distances[:, 0])[[len(sample.distances) // 2, -1]].tolist(), math.inf]


class Reachability:
    """One data set and `k`, the neighbours that make a point core, itself counted."""

    def __init__(self, X: Matrix, metric: Metric, k: int, algorithm: str, team: Team) -> None:
        self._X, self._metric, self._k, self._team = searchable(X, metric), metric, k, team
        self.size, self.algorithm = X.shape[0], "brute"
        self._space: OwnSpace | Graph
        if isinstance(metric, CompiledMetric) and not is_sparse(self._X):
            index = nearest_index(self._X, metric, k, algorithm, team)
            self._space, self.algorithm = OwnSpace(self._X, index), index.plan.algorithm
        else:
            self._space = graph_of(self._X, self._X, metric)

    def _tabulate(self) -> None:
        """Before a job that needs every pair twice."""
        if isinstance(self._space, PairwiseGraph):
            self._space = self._space.tabulated(self._team)

    def _graph_lists(self, graph: Graph, rows: Int64s) -> Lists:
        radii = trial_radii(graph, rows, self._metric, self._k, self._team)
        return nearest_in_graph(graph, rows, self._k, radii, self._team, None)

    def core_distances(self, rows: Int64s) -> Doubles:
        space = self._space
        if not isinstance(space, OwnSpace):
            return self._graph_lists(space, rows).distances[:, 0].copy()
        asking = np.zeros(space.size, bool)
        asking[space.places[rows]] = True
        return space.neighbours(self._k, self._team, False, asking)[0][space.places[rows]]

    def nearest_pairs(self) -> tuple[Int64s, Int64s]:
        """Rows, and their nearest neighbours. Of identical rows, only one takes part."""
        space = self._space
        assert isinstance(space, OwnSpace)
        targets = space.neighbours(self._k, self._team, True)[1].targets[: space.size]
        places, ranks = np.nonzero(targets != NOBODY)
        rows = space.rows.astype(np.int64)
        return rows[places], rows[targets[places, ranks]]

    def _graph_tree(self, graph: Graph, cores: Doubles, alpha: float) -> Spanning:
        if not (isinstance(self._metric, Precomputed) and is_sparse(self._X)):
            order, weights, partners = prim_order(graph, cores, self._team, alpha=alpha)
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
    ) -> tuple[Dendrogram, Lists | None]:
        """The lists, if asked for, are by place and of places."""
        self._tabulate()
        space, names = self._space, np.arange(self.size)
        if isinstance(space, OwnSpace):
            cores, lists = space.neighbours(self._k, self._team, with_lists)
            tree = spanning_tree(space, cores, lists, alpha, self._team)
            # Copies come after the positions, and join their originals as soon as those are core.
            names = (
                np.append(space.rows, np.delete(names, space.rows))
                if space.size < self.size
                else space.rows
            )
            points = space.places[names]
            copies = np.column_stack([np.arange(space.size, self.size), points[space.size :]])
            tree = Spanning(
                np.vstack([tree.ends, copies]), np.append(tree.weights, cores[copies[:, 1]])
            )
            cores = cores[points]
        else:
            lists, points = self._graph_lists(space, names), names
            cores = lists.distances[:, 0].copy()
            tree = self._graph_tree(space, cores, alpha)
        line = line_up(tree, cores)
        placed = None
        if with_lists:
            places = np.zeros(self.size + 1, np.int32)
            places[line.rows] = np.arange(self.size)
            distances, targets = lists.subset(points[line.rows])
            distances[targets == NOBODY] = np.inf
            placed = Lists(distances, places.take(targets, mode="clip"))
        return line._replace(rows=names[line.rows].astype(np.int32)), placed

    def ordering(self, max_eps: float) -> tuple[Ordering, Doubles]:
        """OPTICS, and the core distances."""
        self._tabulate()
        cores, space, metric = self.core_distances(np.arange(self.size)), self._space, self._metric
        cores[cores > max_eps] = np.inf
        if not isinstance(space, OwnSpace):
            return prim_order(space, cores, self._team, max_eps), cores
        reaching = cores
        if space.size < self.size and isinstance(metric, CompiledMetric):
            # Every row needs its own turn, but a copy comes after its original and adds nothing.
            reaching = np.where(space.rows[space.places] == np.arange(self.size), cores, np.inf)
            space = OwnSpace(
                self._X, nearest_index(self._X, metric, self._k, self.algorithm, self._team, False)
            )
        order, reachability, predecessors = order_points(
            space, reaching[space.rows], max_eps, self._team
        )
        predecessors = np.where(predecessors < 0, -1, space.rows[predecessors])
        return Ordering(
            space.rows[order], reachability[space.places], predecessors[space.places]
        ), cores
