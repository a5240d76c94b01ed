"""Each point's k-th distance for a large k, where keeping heaps would cost more than the search.

A thin sample of the targets gives a radius that holds about 1.4 k of them. All distances within it
are gathered, and NumPy's vectorised selection picks the k-th.
"""

import functools
from typing import NamedTuple

import numpy as np

from densescan.metrics.exact import exact_distance
from densescan.runtime.arrays import Array, Doubles, Int64s, Masks, Singles, as_masks
from densescan.runtime.jit.lanes import LANES, load
from densescan.runtime.jit.machine import first_lane, signed
from densescan.runtime.threads import ThreadPool
from densescan.search.knn.lists import LABEL, affordable_length, query_blocks
from densescan.search.knn.visitor import RadiusScaling, fill_radii, knn_visitor
from densescan.search.tree.leaf_tests import FAR
from densescan.search.tree.visitor import Scratch, Search
from densescan.search.tree.walk import walk

SAMPLED_NEIGHBOURS = 24
_EXPECTED, _ROOM = 1.4, 3  # Times k.
_FEWEST, _NARROW, _ROWS_PER_NEIGHBOUR = 40, 8, 200


def suits_gathering(search: Search, size: int, k: int) -> bool:
    """Gathering walks twice, which pays only where a walk is cheap beside the k neighbours."""
    if search.is_probing or (search.tiled and k <= affordable_length(search)):
        return False
    is_narrow = not search.tiled and len(search.targets.origins) <= _NARROW
    return _FEWEST <= k <= size and (is_narrow or k * _ROWS_PER_NEIGHBOUR >= size)


def thinned(search: Search, k: int) -> Search:
    """The search with fewer targets: `SAMPLED_NEIGHBOURS` of them stand for a little over k."""
    tree, stride = search.targets, _EXPECTED * k / SAMPLED_NEIGHBOURS
    members = tree.members.copy()
    members[: tree.n_leaves] &= as_masks(np.arange(len(tree.rows)) % stride < 1)
    return search._replace(targets=tree._replace(members=members), meets_most=False)


@knn_visitor
class GatherVisitor(NamedTuple):
    radii: Singles
    asking: Masks  # [leaf]
    limits: Doubles  # [query]: the radius, as a distance
    found: Doubles  # [query - first]: the distances below the limit, as far as there is room
    counts: Int64s  # [query, below the limit or at it]
    first: int

    def narrow(self, leaf: int, lanes: int, node: int) -> int:
        return lanes & self.asking[leaf]

    def take_leaf(self, search: Search, scratch: Scratch, leaf: int, lanes: int, node: int) -> None:
        while lanes:
            query = leaf * LANES + first_lane(lanes)
            pairs = search.targets.members[node] & ~signed(scratch.masks[FAR, first_lane(lanes)])
            totals, radius = load(scratch.totals, (first_lane(lanes), 0)), self.radii[query]
            within = search.test.also_near(totals, query, node, radius)
            lanes &= lanes - 1
            limit, below, last = self.limits[query], self.counts[query, 0], self.found.shape[1] - 1
            while pairs:
                target, is_within = node * LANES + first_lane(pairs), within & pairs & -pairs
                pairs &= pairs - 1
                if is_within or search.test.bracket(query, target)[0] <= radius:
                    is_self = query == target
                    distance = 0.0 if is_self else exact_distance(search.exact, query, target)
                    self.found[query - self.first, below if below < last else last] = distance
                    below += distance < limit
                    self.counts[query, 1] += distance == limit
            self.counts[query, 0] = below


def _select(visitor: GatherVisitor, k: int, kth: Doubles, start: int, stop: int) -> None:
    found, queries = visitor.found[start:stop], slice(visitor.first + start, visitor.first + stop)
    (below, at_limit), limits = visitor.counts[queries].T, visitor.limits[queries]
    complete = below < found.shape[1]
    found = found[:, : max(below.max(where=complete, initial=0), k)]
    np.copyto(found, np.inf, where=np.arange(found.shape[1]) >= below[:, None])
    found.partition(k - 1)
    picked = np.where(below < k, limits, found[:, k - 1])
    kth[queries] = np.where(complete & (below + at_limit >= k), picked, np.nan)


def gather_kth(
    search: Search, scaling: RadiusScaling, asking: Array, limits: Doubles, k: int, pool: ThreadPool
) -> Doubles:
    """The k-th distance of each position, in a search whose positions are also its rows.

    It is NaN where the limit holds too few targets, or more than there is room for.
    """
    kth, counts = np.full(len(limits), np.nan), np.zeros((len(limits), 2), np.int64)
    radii, found = np.zeros(len(asking), np.float32), np.empty((0, _ROOM * k))
    fill_radii(scaling, limits, radii)
    for batched, masks, block in query_blocks(search, asking, _ROOM * k):
        count = len(kth[block])
        found = found if len(found) >= count else np.empty((count, _ROOM * k))
        visitor = GatherVisitor(radii, masks, limits, found, counts, block.start)
        walk(batched, visitor, pool, LABEL, effort=k)
        pool.split(functools.partial(_select, visitor, k, kth), count, 4 * _ROOM * k)
    return kth
