"""The k nearest targets of some queries in a tree, by a walk with a shrinking radius."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from densescan.runtime.arrays import Masks, Singles, as_flags, as_masks
from densescan.runtime.threads import ThreadPool
from densescan.search.knn.lists import LABEL, NOBODY, NearestLists, keep_if_nearer
from densescan.search.knn.shortlist import shortlist
from densescan.search.knn.visitor import RadiusScaling, fill_radii, knn_visitor, radius_for
from densescan.search.tree.visitor import Search
from densescan.search.tree.walk import walk


@knn_visitor
class NearestVisitor(NamedTuple):
    """Keeps each query's k nearest targets, and looks no farther than the k-th."""

    radii: Singles
    asking: Masks  # [leaf]
    lists: NearestLists  # [query - first]; of target rows
    first: int
    self_join: bool  # Then a row is at distance 0 from itself, even a zero row.
    scaling: RadiusScaling

    def narrow(self, leaf: int, lanes: int, node: int) -> int:
        return lanes & self.asking[leaf]

    def wants_copies(self) -> bool:
        return self.self_join or self.lists.targets.shape[1] > 1

    def offer(self, search: Search, query: int, target: int, distance: float) -> None:
        distance = 0.0 if self.self_join and query == target else distance
        if keep_if_nearer(self.lists, query - self.first, search.targets.rows[target], distance):
            radius = radius_for(self.scaling, self.lists.distances[query - self.first, 0])
            self.radii[query] = radius if radius < self.radii[query] else self.radii[query]


def _flagged(block: slice, flags: np.ndarray, among: Masks) -> Masks:
    """The queries `among` some that have a flag. The flags are those of the block."""
    whole = as_flags(among)
    whole[block] &= flags
    return as_masks(whole)


def find_nearest(
    searches: Sequence[Search],
    scaling: RadiusScaling,
    asking: Masks,
    block: slice,
    k: int,
    pool: ThreadPool,
    self_join: bool = False,
) -> NearestLists:
    """The lists of a block of query positions, which holds all that are `asking`.

    The last search gives the result, within its eps. Any others search samples of its targets, to
    narrow the radii.
    """
    search, size = searches[-1], block.stop - block.start
    asking = asking[: search.queries.n_leaves]
    maybe = search.maybe if search.maybe < 1e30 else np.inf
    radii = np.full(len(search.queries.rows), maybe, np.float32)
    if search.filters_decide:
        for each in searches:
            lists = NearestLists.empty(size, k, pool, search.eps)
            visitor = NearestVisitor(radii, asking, lists, block.start, self_join, scaling)
            walk(each, visitor, pool, LABEL, effort=5 * k if self_join else 10 * k)
        return lists

    lists, complete_to = shortlist(searches, scaling, asking, block, k, pool, self_join)
    if (doubtful := _flagged(block, complete_to < lists.distances[:, 0], asking)).any():
        again = as_flags(doubtful)[block]
        fill_radii(scaling, lists.distances[:, 0].copy(), radii[block])
        lists.distances[again], lists.targets[again] = search.eps, NOBODY
        visitor = NearestVisitor(radii, doubtful, lists, block.start, self_join, scaling)
        walk(search, visitor, pool, LABEL, effort=5 * k)
    if (
        search.is_probing
        and (short := _flagged(block, lists.targets[:, 0] == NOBODY, asking)).any()
    ):
        # Their parts hold too few rows.
        found = find_nearest([search.exactly()], scaling, short, block, k, pool, self_join)
        again = as_flags(short)[block]
        lists.distances[again], lists.targets[again] = found.subset(np.flatnonzero(again))
    return lists
