"""The minimum spanning tree of mutual reachability, by Borůvka's rounds.

Among narrow rows every round walks the tree. Among wide rows a walk meets nearly all pairs, so
rounds live on lists of neighbours for as long as they can, and one search serves many of them.
"""

import numpy as np

from densescan.algorithms.hierarchy.boruvka import (
    IN_LIST,
    BoruvkaVisitor,
    SpanningTree,
    add_edges,
    first_state,
    use_known_edges,
)
from densescan.runtime.arrays import Array, Doubles, as_masks
from densescan.runtime.threads import ThreadPool
from densescan.search.knn.in_tree import SelfJoin
from densescan.search.knn.lists import NOBODY, NearestLists
from densescan.search.knn.shortlist import shortlist
from densescan.search.tree.boxes import fold_up
from densescan.search.tree.visitor import Search
from densescan.search.tree.walk import walk

_LABEL = "Building the spanning tree"
_WORTH_A_ROUND = 1 / 16  # The share of components that can merge without a search.
_FOREIGN = 4  # How many neighbours in other components a search lists for each point.
_WIDENING = 1.5  # Of an IVF search: edges between clusters are longer than those it was set for.
_SCOUTS = 4  # How many points of a component search all parts, if its probes hold no other.


def _walk(search: Search, state: BoruvkaVisitor, pool: ThreadPool) -> None:
    fold_up(search.targets, state.lowest, np.minimum)
    fold_up(search.targets, state.highest, np.maximum)
    walk(search, state, pool, _LABEL, effort=4)


class _WideRounds:
    """A component whose `lightest` is NaN sits the round out."""

    def __init__(
        self, join: SelfJoin, state: BoruvkaVisitor, lists: NearestLists, pool: ThreadPool
    ) -> None:
        self._join, self._search, self._state, self._pool = join, join.search, state, pool
        self._lists = self._given_lists = lists
        has_lists = lists.targets.shape[1] > 0
        self._refills = self._search.is_probing or (self._search.meets_most and has_lists)

    def _use_lists(self) -> None:
        # Racing threads break ties in any way, and an approximate tree would depend on that.
        pool = ThreadPool(1) if self._search.is_probing else self._pool
        self._state.lightest[:] = np.inf
        use_known_edges(self._state, self._lists, self._search.targets, pool)

    def _lightest(self) -> Doubles:
        """Of each point's component."""
        return self._state.lightest[self._state.components]

    def _refill(self, search: Search, points: Array) -> None:
        """Give these points lists of their nearest neighbours in other components."""
        state, size = self._state, self._join.size
        if self._lists is self._given_lists:
            width = self._lists.targets.shape[1]
            self._lists = NearestLists.empty(size, max(width, _FOREIGN), self._pool)
            self._lists.distances[:, :width], self._lists.targets[:, :width] = self._given_lists
        asking, rows = as_masks(points), np.flatnonzero(points)
        arguments = asking, slice(0, size), _FOREIGN, self._pool, True, state.components, _LABEL
        found, complete_to = shortlist([search], self._join.scaling, *arguments)
        self._lists.targets[rows] = NOBODY
        self._lists.targets[rows, :_FOREIGN] = found.targets[rows]
        self._lists.distances[rows, :_FOREIGN] = found.distances[rows]
        state.list_floors[rows], state.partners[rows] = complete_to[rows] / state.alpha, IN_LIST
        self._use_lists()

    def _scouts(self, stranded: Array) -> Array:
        """The densest few of each component. In many dimensions they are the nearest to others."""
        state, points = self._state, np.flatnonzero(stranded)
        points = points[np.lexsort((state.cores[points], state.components[points]))]
        components, flags = state.components[points], np.zeros_like(stranded)
        flags[points[np.arange(len(points)) - components.searchsorted(components) < _SCOUTS]] = True
        return flags

    def find_edges(self, n_components: int) -> None:
        state, search, components = self._state, self._search, self._state.components
        self._use_lists()
        lightest, exists = self._lightest(), np.arange(len(components)) < self._join.size
        seeking = exists & (np.maximum(state.floors, state.list_floors) < lightest)
        doubts = np.bincount(components[seeking | exists & (lightest == np.inf)], minlength=1)
        if n_components - np.count_nonzero(doubts) >= _WORTH_A_ROUND * n_components:
            state.lightest[np.flatnonzero(doubts)] = np.nan
            return
        idle = doubts.argmax()  # The others will find it.
        busy = exists & (components != idle)
        if self._refills and (seeking & busy).any():
            self._refill(search, seeking & busy)
        if search.is_probing and (stranded := busy & (self._lightest() == np.inf)).any():
            self._refill(search.exactly(), self._scouts(stranded))
        state.lightest[idle] = np.nan
        if not search.is_probing:
            _walk(search, state, self._pool)


def spanning_tree(
    join: SelfJoin, cores: Doubles, lists: NearestLists, alpha: float, pool: ThreadPool
) -> SpanningTree:
    """Over the join's positions. `cores` are the core distances."""
    join.widen(_WIDENING, pool)
    size, search, state = join.size, join.search, first_state(join, cores, alpha)
    parents, n_edges = np.arange(size, dtype=np.int32), 0
    spanning = SpanningTree(np.empty((size - 1, 2), np.int64), np.empty(size - 1))
    wide = None if search.filters_decide else _WideRounds(join, state, lists, pool)
    while n_edges < size - 1:
        if wide:
            wide.find_edges(size - n_edges)
        else:
            use_known_edges(state, lists, search.targets, pool)
            _walk(search, state, pool)
        n_edges = add_edges(state, parents, spanning, n_edges)
    return spanning
