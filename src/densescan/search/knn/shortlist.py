"""Nearest neighbours of wide rows, where the reference formula is too costly to ask often.

The search keeps a few more than k targets by a close lower bound on their distance, and only
those are then measured. The bound of the last shows how far the result is complete.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from densescan.metrics.exact import exact_distance
from densescan.runtime.arrays import Doubles, Int32s, Masks, Singles, as_flags
from densescan.runtime.jit.borrowed import borrow
from densescan.runtime.jit.compiler import inline, kernel
from densescan.runtime.jit.lanes import ALL_LANES, LANES, Vector, larger, largest_of, load, spread
from densescan.runtime.jit.machine import signed, try_lock, unlock
from densescan.runtime.threads import ThreadPool
from densescan.search.knn.lists import LABEL, NOBODY, NearestLists, keep_if_nearer
from densescan.search.knn.visitor import RadiusScaling, knn_visitor, radius_for
from densescan.search.tree.visitor import Search
from densescan.search.tree.walk import Scope, walk

NO_COMPONENTS = np.empty(0, np.int32)
# Whom a pair serves: its query alone, or else both ends, in one round or the other.
_ONE_WAY, _WITHIN_FAMILIES, _ACROSS_FAMILIES = range(3)


@knn_visitor
class ShortlistVisitor(NamedTuple):
    """Where a pair serves both ends, only the later leaf of the two searches for the other."""

    radii: Singles
    asking: Masks  # [leaf]
    lists: NearestLists  # [query - first]; of lower bounds and positions
    first: int
    components: Int32s  # [position], or empty. A query ignores its own component.
    mode: int
    locks: Int32s  # [position]

    def narrow(self, leaf: int, lanes: int, node: int) -> int:
        if self.mode == _ONE_WAY:
            return lanes & self.asking[leaf]
        end = leaf + 1 if self.mode == _WITHIN_FAMILIES else leaf & -LANES
        return 0 if end <= node < len(self.asking) else lanes

    def outer_radii(self, search: Search, leaf: int, node: int) -> Vector:
        if self.mode == _ONE_WAY:
            return load(self.radii, leaf * LANES)
        if node >= len(self.asking):
            return spread(np.float32(math.inf))
        return larger(load(self.radii, leaf * LANES), largest_of(load(self.radii, node * LANES)))

    def pair_radii(self, query: int, target_leaf: int) -> Vector:
        if self.mode == _ONE_WAY:
            return spread(self.radii[query])
        return larger(load(self.radii, target_leaf * LANES), self.radii[query])

    def candidates(self, query: int, target_leaf: int) -> int:
        if len(self.components) == 0:
            return ALL_LANES
        return load(self.components, target_leaf * LANES) != self.components[query]

    def examine(self, search: Search, query: int, target: int) -> None:
        bound = np.float32(max(search.test.bracket(query, target)[0], 0.0))
        both = self.mode != _ONE_WAY and query // LANES != target // LANES
        for _ in range(1 + both):
            if bound < self.radii[query]:
                _shortlist(self, query, target, bound)
            query, target = target, query


@inline
def _shortlist(visitor: ShortlistVisitor, query: int, target: int, bound: np.float32) -> None:
    shared, lists, slot = visitor.mode != _ONE_WAY, visitor.lists, query - visitor.first
    while shared and not try_lock(visitor.locks, query):
        pass
    keep_if_nearer(lists, slot, target, float(bound))
    visitor.radii[query] = min(visitor.radii[query], lists.distances[slot, 0])
    if shared:
        unlock(visitor.locks, query)


class Shortlisted(NamedTuple):
    lists: NearestLists  # Of exact distances and target rows.
    complete_to: Doubles  # No target that a list lacks is nearer, nor as near unless it is full.


@kernel
def _measure(
    search: Search,
    visitor: ShortlistVisitor,
    scaling: RadiusScaling,
    self_join: bool,
    out: Shortlisted,
    start: int,
    stop: int,
) -> None:
    search, (bounds, targets), lists = borrow(search), visitor.lists, out.lists
    for slot in range(start, stop):
        query = visitor.first + slot
        row, radius = signed(search.queries.rows[query]), visitor.radii[query]
        for rank in range(targets.shape[1] - 1, -1, -1):  # A heap has its farthest first.
            target, reach = targets[slot, rank], radius_for(scaling, lists.distances[slot, 0])
            if target != NOBODY and bounds[slot, rank] <= reach:
                other = signed(search.targets.rows[target])
                is_self = self_join and target == query
                distance = 0.0 if is_self else exact_distance(search.exact, row, other)
                keep_if_nearer(lists, slot, other, distance)
        complete_to = math.inf if radius == math.inf else -math.inf
        for distance in lists.distances[slot]:
            if distance > complete_to and radius_for(scaling, distance) < radius:
                complete_to = distance
        out.complete_to[slot] = complete_to


def shortlist(
    searches: Sequence[Search],
    scaling: RadiusScaling,
    asking: Masks,
    block: slice,
    k: int,
    pool: ThreadPool,
    self_join: bool,
    components: Int32s = NO_COMPONENTS,
    label: str = LABEL,
) -> Shortlisted:
    """As `find_nearest`, but where many targets nearly tie, a list may be incomplete.

    `asking` has a mask for each leaf of queries, and no more.
    """
    search, size = searches[-1], block.stop - block.start
    flags = as_flags(asking)
    with np.errstate(over="ignore"):
        # A little over eps, so that a list with room to spare shows as complete.
        radii = np.where(flags, np.float32(search.maybe * (1 + 1e-5)), np.float32(0))
    both_ways = self_join and search.meets_most and 2 * flags.sum() > len(flags)
    modes = (_WITHIN_FAMILIES, _ACROSS_FAMILIES) if both_ways else (_ONE_WAY,)
    locks = np.zeros(len(radii) * both_ways, np.int32)
    for each in searches:
        lists = NearestLists.empty(size, k + 2 + k // 6, pool)
        for mode in modes:
            visitor = ShortlistVisitor(radii, asking, lists, block.start, components, mode, locks)
            scope = Scope.FAMILY if mode == _WITHIN_FAMILIES else Scope.ALL
            walk(each, visitor, pool, label, scope, 2 * k, halved=mode == _ACROSS_FAMILIES)
    found = Shortlisted(NearestLists.empty(size, k, pool, search.eps), np.empty(size))
    task = functools.partial(_measure, search, visitor, scaling, self_join, found)
    pool.split(task, size, 1 + k * search.width * flags.sum() / size, "Measuring distances")
    return found
