"""DBSCAN's three passes as one, for searches in which testing a pair is expensive.

A short search around each point first settles the dense regions. After that, each pair is tested
at most once, and counts for both ends. It joins them if both are core by then, and is kept for
later otherwise. A point is short of neighbours only `min_samples - 1` times, which bounds the
pairs that are kept.
"""

import functools
from typing import NamedTuple

import numpy as np

from densescan.algorithms.dbscan.count_neighbours import find_obvious_cores
from densescan.algorithms.dbscan.labels import NO_CLUSTER
from densescan.algorithms.dbscan.link_cores import NEARBY_ROUNDS, lanes_with, link_cores
from densescan.algorithms.union_find import find, unite
from densescan.algorithms.weights import Slices
from densescan.runtime.arrays import Int32s, Int64s
from densescan.runtime.jit.compiler import inline, kernel
from densescan.runtime.jit.lanes import LANES, Vector, lane_of, load
from densescan.runtime.jit.machine import atomic_add, first_lane, shared_read, signed
from densescan.runtime.threads import ThreadPool
from densescan.search.tree.boxes import reduce_by_node
from densescan.search.tree.visitor import Search, range_visitor
from densescan.search.tree.walk import Scope, walk

_MOST_SAMPLES = 64
_FEW_FAMILIES = 8 * LANES * LANES  # With fewer rows, a search of Scope.FAMILY is not short.
_FEWEST_AXES = 8  # With fewer, walking three times costs less than keeping pairs.


def suits_one_pass(search: Search, weights: Slices | None, min_samples: float) -> bool:
    is_wide = search.tiled or len(search.targets.origins) >= _FEWEST_AXES
    return is_wide and weights is None and min_samples <= _MOST_SAMPLES


@range_visitor
class OnePassVisitor(NamedTuple):
    """Of each pair, only the point with the higher rank searches for the other.

    In an IVF search the probes decide that instead, so all rank above all targets.
    """

    lacking: Int32s  # [position]: the neighbours that it still needs, if above 0
    parents: Int32s
    ranks: Int32s  # [position]: the position itself, or -1 for a point that does not search
    target_ranks: Int32s
    lowest_ranks: Int32s  # [node]: of those
    common_roots: Int32s  # [node]: the root that all its points shared at the start, or -1
    kept: Int32s  # [pair, end]
    n_kept: Int64s

    def narrow(self, leaf: int, lanes: int, node: int) -> int:
        lanes &= load(self.ranks, leaf * LANES) > self.lowest_ranks[node]
        if lanes and self.common_roots[node] >= 0:
            lanes &= ~lanes_with(self.parents, leaf, find(self.parents, self.common_roots[node]))
        return lanes

    def candidates(self, query: int, target_leaf: int) -> int:
        sought = load(self.target_ranks, target_leaf * LANES) < self.ranks[query]
        return sought & ~lanes_with(self.parents, target_leaf, self.parents[query])

    def take_block(self, leaf: int, lanes: int, target_leaf: int, near: Vector) -> None:
        while lanes:
            query, targets = leaf * LANES + first_lane(lanes), lane_of(near, first_lane(lanes))
            lanes &= lanes - 1
            pairs = signed(targets) & self.candidates(query, target_leaf)
            while pairs:
                target = target_leaf * LANES + first_lane(pairs)
                pairs &= pairs - 1
                if _was_lacking(self.lacking, query) | _was_lacking(self.lacking, target):
                    at = atomic_add(self.n_kept, 0, 1)
                    self.kept[at, 0], self.kept[at, 1] = query, target
                    continue
                root = unite(self.parents, query, target)
                pairs &= ~lanes_with(self.parents, target_leaf, root)
                if root != query:  # Shorten the path. A root's own entry belongs to `unite`.
                    self.parents[query] = root


@inline
def _was_lacking(lacking: Int32s, point: int) -> bool:
    """Count one more neighbour for the point, and say whether it still needed one."""
    return shared_read(lacking, point) > 0 and atomic_add(lacking, point, -1) > 0


@kernel
def _link_kept(lacking: Int32s, parents: Int32s, kept: Int32s, start: int, stop: int) -> None:
    for pair in range(start, stop):
        if lacking[kept[pair, 0]] <= 0 and lacking[kept[pair, 1]] <= 0:
            unite(parents, kept[pair, 0], kept[pair, 1])


@kernel
def _final_roots(lacking: Int32s, parents: Int32s, roots: Int32s, start: int, stop: int) -> None:
    for point in range(start, stop):
        roots[point] = find(parents, point) if lacking[point] <= 0 else -1


def link_in_one_pass(
    search: Search, n_rows: int, min_samples: int, pool: ThreadPool
) -> tuple[Int32s, Int32s]:
    """The roots, as `link_cores` gives them, and the pairs kept for `attach_kept`.

    Those include every pair with an end that is not core.
    """
    tree = search.targets
    scope = Scope.FAMILY if n_rows > _FEW_FAMILIES else Scope.OWN_LEAF
    obvious = find_obvious_cores(search, min_samples, scope, pool)
    roots = link_cores(search, obvious, pool, NEARBY_ROUNDS)
    lacking = np.where(roots < 0, np.int32(min_samples - 1), np.int32(0))
    lacking[n_rows:] = 1
    ranks = np.arange(len(roots), dtype=np.int32)
    parents = np.where(roots < 0, ranks, roots)
    # A component with most of the rows does not search, because the other points will find it.
    # Testing those against everything is less work than testing half of all pairs.
    sizes = np.bincount(parents)
    if 2 * sizes.max() > n_rows > 1 and not search.is_probing:
        ranks[parents == sizes.argmax()] = -1
    lowest = reduce_by_node(tree, parents[:n_rows], np.minimum)
    highest = reduce_by_node(tree, parents[:n_rows], np.maximum)
    common_roots = np.where(lowest == highest, lowest, np.int32(-1))
    target_ranks = np.full_like(ranks, -1) if search.is_probing else ranks
    lowest_ranks = reduce_by_node(tree, target_ranks, np.minimum)
    kept, n_kept = np.empty((lacking.sum(), 2), np.int32), np.zeros(1, np.int64)
    visitor = OnePassVisitor(
        lacking, parents, ranks, target_ranks, lowest_ranks, common_roots, kept, n_kept
    )
    walk(search.each_pair_once(), visitor, pool, "Finding neighbours", halved=ranks.min() >= 0)
    kept = kept[: n_kept[0]]
    pool.split(functools.partial(_link_kept, lacking, parents, kept), len(kept), 10)
    pool.split(functools.partial(_final_roots, lacking, parents, roots), len(roots), 3)
    return roots, kept


@kernel
def attach_kept(kept: Int32s, clusters: Int32s, best: Int32s) -> None:
    """Lower `best`, for each point that is not core, to the lowest cluster among its kept pairs."""
    for pair in range(len(kept)):
        for end in range(2):
            point, cluster = kept[pair, end], clusters[kept[pair, 1 - end]]
            if clusters[point] == NO_CLUSTER and cluster < best[point]:
                best[point] = cluster
