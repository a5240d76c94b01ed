"""Each query's k nearest targets so far. A tie goes to the lower row."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from densescan.runtime.arrays import Array, Doubles, Int32s, Int64s, Masks, as_masks
from densescan.runtime.jit.compiler import inline
from densescan.runtime.jit.lanes import LANES
from densescan.runtime.threads import ThreadPool
from densescan.search.tree.visitor import Search

NOBODY = np.iinfo(np.int32).max
LABEL = "Finding nearest neighbours"
_SHORT_LIST, _LEAST_BUDGET = 16, 2**20  # Lists this short, or this few numbers, come in one block.
_BATCHES = 16


class NearestLists(NamedTuple):
    """A max-heap for each query, so its farthest is first. An unfilled entry holds NOBODY."""

    distances: Doubles
    targets: Int32s

    @classmethod
    def empty(
        cls, n_queries: int, k: int, pool: ThreadPool, radius: float = math.inf
    ) -> "NearestLists":
        lists = cls(np.empty((n_queries, k)), np.empty((n_queries, k), np.int32))
        pool.fill((lists.distances, radius), (lists.targets, NOBODY))
        return lists

    def subset(self, rows: Array) -> "NearestLists":
        return NearestLists(self.distances.take(rows, axis=0), self.targets.take(rows, axis=0))

    def ascending(self) -> "NearestLists":
        order = np.lexsort((self.targets, self.distances))
        return NearestLists._make(np.take_along_axis(each, order, 1) for each in self)


@inline
def keep_if_nearer(lists: NearestLists, query: int, target: int, distance: float) -> bool:
    """Put the target into the query's heap in place of the farthest, if it is nearer than that."""
    distances, targets, k = lists.distances, lists.targets, lists.distances.shape[1]
    farthest = distances[query, 0]
    if not (distance < farthest or (distance == farthest and target < targets[query, 0])):
        return False
    at, child = 0, 1
    while child < k:
        other = child + (child + 1 < k)
        left, right = distances[query, child], distances[query, other]
        child += (right > left) | (right == left) & (targets[query, other] > targets[query, child])
        below = distances[query, child]
        if below < distance or (below == distance and targets[query, child] < target):
            break
        distances[query, at], targets[query, at] = below, targets[query, child]
        at, child = child, 2 * child + 1
    distances[query, at], targets[query, at] = distance, target
    return True


def kth_distances(lists: NearestLists, copies: Int64s | None, k: int) -> Doubles:
    """Each query's k-th distance. `copies` says how many rows each target stands for."""
    if copies is None:
        return lists.distances[:, 0].copy()
    distances, targets = lists.ascending()
    reached = np.cumsum(np.append(copies, k).take(targets, mode="clip"), axis=1) >= k
    return distances[np.arange(len(distances)), reached.argmax(axis=1)]


def query_blocks(
    search: Search, asking: Array, width: int
) -> Iterator[tuple[Search, Masks, slice]]:
    """Split the queries into blocks whose results, of `width` numbers each, fit a budget.

    Yields the search, masks of the block's positions that are `asking`, and the block.
    """
    masks = as_masks(asking)
    step = max(_LEAST_BUDGET, _SHORT_LIST * len(asking)) // width // LANES + 1
    search = search._replace(batch_leaves=min(search.batch_leaves, step // _BATCHES + 1))
    for leaf in range(0, len(masks), step):
        if masks[leaf : leaf + step].any():
            in_block = np.zeros_like(masks)
            in_block[leaf : leaf + step] = masks[leaf : leaf + step]
            yield search, in_block, slice(leaf * LANES, min(leaf + step, len(masks)) * LANES)
