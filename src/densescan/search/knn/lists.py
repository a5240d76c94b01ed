"""Each query's k nearest targets so far. A tie goes to the lower row."""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from densescan.runtime.arrays import Array, Doubles, Int32s, Int64s, Masks, as_masks
from densescan.runtime.jit.compiler import inline, kernel
from densescan.runtime.jit.lanes import LANES
from densescan.runtime.jit.machine import signed
from densescan.runtime.threads import ThreadPool
from densescan.search.tree.visitor import Search

NOBODY = np.iinfo(np.int32).max
LABEL = "Finding nearest neighbours"
_SHORT_LIST, _LEAST_BUDGET = 16, 2**20  # Lists this short, or this few numbers, come in one block.
_WIDE_BUDGET = 2**22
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

    def sort(self, pool: ThreadPool) -> "NearestLists":
        """Put the nearest first, in place. The lists are then heaps no more."""
        pool.split(functools.partial(_sort, self), len(self.targets), 20 * self.targets.shape[1])
        return self


@inline
def _sift_down(lists: NearestLists, query: int, k: int, target: int, distance: float) -> None:
    """Replace the top of a heap of the first k entries."""
    distances, targets = lists.distances, lists.targets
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


@inline
def keep_if_nearer(lists: NearestLists, query: int, target: int, distance: float) -> bool:
    """Put the target into the query's heap in place of the farthest, if it is nearer than that."""
    farthest = lists.distances[query, 0]
    is_nearer = distance < farthest or (distance == farthest and target < lists.targets[query, 0])
    if is_nearer:
        _sift_down(lists, query, lists.targets.shape[1], target, distance)
    return is_nearer


@kernel
def _sort(lists: NearestLists, start: int, stop: int) -> None:
    distances, targets = lists
    for query in range(start, stop):
        for last in range(targets.shape[1] - 1, 0, -1):
            target, distance = targets[query, last], distances[query, last]
            targets[query, last], distances[query, last] = targets[query, 0], distances[query, 0]
            _sift_down(lists, query, last, target, distance)


@kernel
def _add_copies(
    lists: NearestLists, next_copies: Int64s, out: NearestLists, start: int, stop: int
) -> None:
    for query in range(start, stop):
        for rank in range(lists.targets.shape[1]):
            target, distance = signed(lists.targets[query, rank]), lists.distances[query, rank]
            while target != NOBODY and keep_if_nearer(out, query, target, distance):
                target = next_copies[target]


def with_copies(lists: NearestLists, originals: Int64s, pool: ThreadPool) -> NearestLists:
    """From the nearest originals to the nearest rows. `originals` gives each row's original."""
    rows, next_copies = originals.argsort(kind="stable"), np.full(len(originals), NOBODY, np.int64)
    followed = originals[rows[:-1]] == originals[rows[1:]]
    next_copies[rows[:-1][followed]] = rows[1:][followed]
    n_queries, k = lists.targets.shape
    out = NearestLists.empty(n_queries, k, pool)
    pool.split(
        functools.partial(_add_copies, lists.sort(pool), next_copies, out), n_queries, 20 * k
    )
    return out


def kth_distances(lists: NearestLists, copies: Int64s | None, k: int) -> Doubles:
    """Each query's k-th distance. `copies` says how many rows each target stands for."""
    if copies is None:
        return lists.distances[:, 0].copy()
    distances, targets = lists.subset(np.arange(len(lists.targets))).sort(ThreadPool(1))
    reached = np.cumsum(np.append(copies, k).take(targets, mode="clip"), axis=1) >= k
    return distances[np.arange(len(distances)), reached.argmax(axis=1)]


def affordable_length(search: Search) -> int:
    """Lists of this length are short, or smaller than a wide row, or spare it a second search."""
    if search.filters_decide:
        return _SHORT_LIST
    in_budget = min(_WIDE_BUDGET // len(search.queries.rows), search.width // 2)
    return max(_SHORT_LIST, search.width // 6, in_budget)


def query_blocks(
    search: Search, asking: Array, width: int
) -> Iterator[tuple[Search, Masks, slice]]:
    """Split the queries into blocks whose results, of `width` numbers each, fit a budget.

    Yields the search, masks of the block's positions that are `asking`, and the block.
    """
    masks = as_masks(asking)
    step = max(_LEAST_BUDGET, affordable_length(search) * len(asking)) // width // LANES + 1
    search = search._replace(batch_leaves=min(search.batch_leaves, step // _BATCHES + 1))
    for leaf in range(0, len(masks), step):
        if masks[leaf : leaf + step].any():
            in_block = np.zeros_like(masks)
            in_block[leaf : leaf + step] = masks[leaf : leaf + step]
            yield search, in_block, slice(leaf * LANES, min(leaf + step, len(masks)) * LANES)
