"""The steps of one of Borůvka's rounds, towards the minimum spanning tree of mutual reachability.

An edge weighs the largest of its two core distances and its length over alpha. In each round every
component finds its lightest edge out.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from densescan.algorithms.union_find import find
from densescan.runtime.arrays import Array, Doubles, Int32s, Int64s, Masks, Singles
from densescan.runtime.jit.compiler import inline, kernel
from densescan.runtime.jit.lanes import LANES, largest_of, load, smallest_of, where
from densescan.runtime.jit.machine import atomic_min, first_lane, float_bits, signed
from densescan.runtime.threads import ThreadPool
from densescan.search.knn.in_tree import SelfJoin
from densescan.search.knn.lists import NearestLists
from densescan.search.knn.visitor import RadiusScaling, knn_visitor, radius_for
from densescan.search.tree.boxes import Tree, reduce_by_node
from densescan.search.tree.visitor import Search

IN_LIST, _LIST_USED_UP = -2, -1  # Whether a point's k-NN list may still hold an edge out.


class SpanningTree(NamedTuple):
    ends: Array  # [edge, 2]
    weights: Doubles


@knn_visitor
class BoruvkaVisitor(NamedTuple):
    """Finds each component's lightest edge to another component."""

    radii: Singles
    seeking: Masks  # [leaf]: the points that could still find their component a lighter edge
    cores: Doubles  # [position], like the next five: the core distance
    components: Int32s
    floors: Doubles  # No edge out of the point is lighter.
    list_floors: Doubles  # No edge that the point's list lacks is lighter.
    weights: Doubles  # Of the lightest edge known out of the point...
    partners: Int32s  # ...and where it leads, or else IN_LIST or _LIST_USED_UP.
    lightest: Doubles  # [component]
    lightest_bits: Int64s  # The same memory: positive floats sort as their bits do.
    lowest: Int32s  # [node]: the range of its components
    highest: Int32s
    least_cores: Doubles  # [node]
    root: int
    alpha: float
    scaling: RadiusScaling

    def narrow(self, leaf: int, lanes: int, node: int) -> int:
        if node == self.root:
            _refresh_radii(self, leaf)
        lanes &= self.seeking[leaf]
        if lanes and self.lowest[node] == self.highest[node]:
            lanes &= load(self.components, leaf * LANES) != self.lowest[node]
        if lanes and self.lowest[leaf] == self.highest[leaf]:
            return lanes if self.least_cores[node] < self.lightest[self.lowest[leaf]] else 0
        return lanes

    def candidates(self, query: int, target_leaf: int) -> int:
        component, first = self.components[query], target_leaf * LANES
        foreign = load(self.components, first) != component
        return foreign & (load(self.cores, first) < self.lightest[component])

    def offer(self, search: Search, query: int, target: int, distance: float) -> None:
        _consider(self, query, target, _weight(self, query, target, distance))
        if not _set_radius(self, query):
            self.seeking[query // LANES] &= ~(1 << query % LANES)


@inline
def _weight(state: BoruvkaVisitor, point: int, other: int, distance: float) -> float:
    """The mutual reachability distance of a pair."""
    weight = distance / state.alpha
    weight = state.cores[point] if state.cores[point] > weight else weight
    return state.cores[other] if state.cores[other] > weight else weight


@inline
def _consider(state: BoruvkaVisitor, point: int, other: int, weight: float) -> None:
    if weight < state.weights[point]:
        state.weights[point], state.partners[point] = weight, other
        if weight < state.lightest[state.components[point]]:
            atomic_min(state.lightest_bits, state.components[point], float_bits(weight))


@inline
def _set_radius(state: BoruvkaVisitor, point: int) -> bool:
    """Limit the point's search to its component's lightest edge, and say whether to search."""
    lightest = state.lightest[state.components[point]]
    looking = (state.floors[point] < lightest) & (state.list_floors[point] < lightest)
    state.radii[point] = radius_for(state.scaling, lightest * state.alpha) if looking else 0.0
    return looking


@inline
def _refresh_radii(state: BoruvkaVisitor, leaf: int) -> None:
    """Shrink the leaf's radii, since other leaves may have found lighter edges meanwhile."""
    lanes = signed(state.seeking[leaf])
    while lanes:
        if not _set_radius(state, leaf * LANES + first_lane(lanes)):
            state.seeking[leaf] &= ~(lanes & -lanes)
        lanes &= lanes - 1


@kernel
def _use_known_edges(
    state: BoruvkaVisitor, lists: NearestLists, members: Masks, start: int, stop: int
) -> None:
    """Start a round from the last one's edges and the lists of nearest neighbours."""
    size = len(lists.targets)
    for leaf in range(start, stop):
        end = leaf * LANES + LANES
        for point in range(leaf * LANES, end if end < size else size):
            component, partner = state.components[point], state.partners[point]
            if partner >= 0 and state.components[partner] != component:
                if state.weights[point] < state.lightest[component]:
                    atomic_min(state.lightest_bits, component, float_bits(state.weights[point]))
                continue
            state.weights[point], state.partners[point] = math.inf, _LIST_USED_UP
            if partner == _LIST_USED_UP or state.floors[point] >= state.lightest[component]:
                state.partners[point] = _LIST_USED_UP if partner == _LIST_USED_UP else IN_LIST
                continue
            best, least = 0, math.inf
            for rank in range(lists.targets.shape[1]):  # Branches here would be mispredicted.
                other = signed(lists.targets[point, rank])
                other = other if other < size else point
                weight = _weight(state, point, other, lists.distances[point, rank])
                weight = weight if state.components[other] != component else math.inf
                best, least = other if weight < least else best, weight if weight < least else least
            _consider(state, point, best, least)
        components = load(state.components, leaf * LANES)
        state.lowest[leaf] = smallest_of(where(members[leaf], components, size))
        state.highest[leaf] = largest_of(where(members[leaf], components, 0))
        state.seeking[leaf] = members[leaf]


@kernel
def add_edges(state: BoruvkaVisitor, parents: Int32s, tree: SpanningTree, n_edges: int) -> int:
    """Add one edge for each component, and return the edges so far.

    With only one each, a cycle's edges all weigh the same, so any of them may be left out.
    """
    for point in range(len(parents)):
        lightest = state.lightest[state.components[point]]
        state.floors[point] = lightest if lightest > state.floors[point] else state.floors[point]
    for point in range(len(parents)):
        lightest, partner = state.lightest[state.components[point]], state.partners[point]
        if state.weights[point] == lightest:
            state.lightest[state.components[point]] = math.nan
            # A component with no edge is infinitely far from every other.
            partner = partner if partner >= 0 else 0
            a, b = find(parents, state.components[point]), find(parents, state.components[partner])
            if a != b:
                parents[a if a > b else b] = b if a > b else a
                tree.ends[n_edges, 0], tree.ends[n_edges, 1] = point, partner
                tree.weights[n_edges] = lightest
                n_edges += 1
    for point in range(len(parents)):
        parents[point] = state.components[point] = parents[parents[point]]
        state.lightest[point] = math.inf
    return n_edges


def use_known_edges(
    state: BoruvkaVisitor, lists: NearestLists, tree: Tree, pool: ThreadPool
) -> None:
    task = functools.partial(_use_known_edges, state, lists, tree.members)
    pool.split(task, tree.n_leaves, 10 * LANES)


def first_state(join: SelfJoin, cores: Doubles, alpha: float) -> BoruvkaVisitor:
    size, tree = join.size, join.search.targets
    padded, n_leaves = len(tree.rows), tree.n_leaves
    cores = np.pad(cores, (0, padded - size), constant_values=np.inf)
    lightest = np.full(padded, np.inf)
    return BoruvkaVisitor(
        radii=np.zeros(padded, np.float32),
        seeking=np.zeros(n_leaves, np.uint32),
        cores=cores,
        components=np.arange(padded, dtype=np.int32),
        floors=cores.copy(),
        list_floors=cores.copy(),
        weights=np.full(padded, np.inf),
        partners=np.full(padded, IN_LIST, np.int32),
        lightest=lightest,
        lightest_bits=lightest.view(np.int64),
        lowest=np.zeros_like(tree.first_child),
        highest=np.zeros_like(tree.first_child),
        least_cores=reduce_by_node(tree, cores, np.minimum),
        root=int(tree.level_starts[-1]),
        alpha=alpha,
        scaling=join.scaling,
    )
