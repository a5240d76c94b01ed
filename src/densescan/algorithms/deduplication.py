"""Greedy de-duplication: in row order, a row is dropped if a kept row lies within eps of it.

Usually the pairs are few, and one search lists them all. Where they are too many, the first half
of the rows is settled first. Its kept rows then thin the second half, which leaves it few pairs.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from densescan.algorithms.dbscan.attach_borders import lowest_neighbours
from densescan.algorithms.dbscan.labels import NO_CLUSTER
from densescan.inputs.constraints import NO_CONSTRAINTS
from densescan.runtime.arrays import Int32s, Int64s, Matrix, frozen, sample_rows
from densescan.runtime.jit.compiler import kernel
from densescan.runtime.jit.lanes import LANES, Vector, lane_numbers, lane_of
from densescan.runtime.jit.machine import atomic_add, first_lane, lanes_in, signed
from densescan.runtime.threads import ThreadPool
from densescan.search.index import Index
from densescan.search.knn.in_tree import TreeIndex
from densescan.search.tree.boxes import reduce_by_node
from densescan.search.tree.visitor import range_visitor
from densescan.search.tree.walk import walk

KEPT = -1
_LABEL = "Finding duplicates"
_PAIRS_PER_ROW, _LEAST_PAIRS = 8, 2**20
_WORTH_SAMPLING, _THINNING = 2**14, 32


@range_visitor
class EarlierVisitor(NamedTuple):
    """Lists each pair once, as its later row above its earlier one in an int64."""

    rows: Int32s  # [position]
    first_leaves: Int32s  # [node]
    pairs: Int64s
    used: Int64s  # [0]: the pairs so far, which is above the capacity if some were lost

    def narrow(self, leaf: int, lanes: int, node: int) -> int:
        return lanes if self.first_leaves[node] <= leaf and self.used[0] <= len(self.pairs) else 0

    def candidates(self, query: int, target_leaf: int) -> int:
        return lane_numbers() + target_leaf * LANES < query

    def take_block(self, leaf: int, lanes: int, target_leaf: int, near: Vector) -> None:
        while lanes:
            query, lane = leaf * LANES + first_lane(lanes), first_lane(lanes)
            targets = signed(lane_of(near, lane)) & self.candidates(query, target_leaf)
            lanes &= lanes - 1
            at = atomic_add(self.used, 0, lanes_in(targets)) if targets else 0
            while targets and at < len(self.pairs):
                a = signed(self.rows[query])
                b = signed(self.rows[target_leaf * LANES + first_lane(targets)])
                self.pairs[at] = max(a, b) << 32 | min(a, b)
                targets, at = targets & targets - 1, at + 1


@kernel
def _drop_in_order(pairs: Int64s, duplicate_of: Int64s) -> None:
    for pair in pairs:
        later, earlier = pair >> 32, pair & 0xFFFFFFFF
        if duplicate_of[later] == KEPT and duplicate_of[earlier] == KEPT:
            duplicate_of[later] = earlier


class Deduplication(NamedTuple):
    index_of: Callable[[Matrix], Index]
    eps: float
    pool: ThreadPool
    can_split: bool  # Whether some of the rows can be indexed apart, as under a compiled metric.

    def _all_pairs(self, index: TreeIndex, room: int) -> Int64s | None:
        """In ascending order, or None if they are too many."""
        tree, used = index.index.tree, np.zeros(1, np.int64)
        pairs = np.empty(room, np.int64)
        leaves = np.arange(len(tree.rows), dtype=np.int32) // LANES
        visitor = EarlierVisitor(tree.rows, reduce_by_node(tree, leaves, np.minimum), pairs, used)
        walk(index.self_search(self.eps, self.pool), visitor, self.pool, _LABEL, halved=True)
        return np.sort(pairs[: used[0]]) if used[0] <= len(pairs) else None

    def _first_near(self, queries: Matrix, targets: Matrix) -> Int64s:
        """For each query, the lowest target within eps, or KEPT."""
        index, found = self.index_of(targets), np.full(len(queries), NO_CLUSTER)
        if isinstance(index, TreeIndex):
            asking = index.plan.index(frozen(queries), NO_CONSTRAINTS, self.pool)
            search, rows = index.plan.search(asking, index.index, self.eps), asking.tree.rows
            found[rows[: len(found)]] = lowest_neighbours(search, self.pool, _LABEL)[: len(found)]
        else:
            for pairs in index.within(queries, self.eps, self.pool):
                np.minimum.at(found, *pairs)
        return np.where(found == NO_CLUSTER, KEPT, found)

    def _looks_crowded(self, X: Matrix, room: int) -> bool:
        """Whether a sample has too many pairs already, which saves indexing all rows in vain."""
        if not isinstance(X, np.ndarray) or len(X) < _WORTH_SAMPLING or not self.can_split:
            return False
        index = self.index_of(X[sample_rows(len(X), len(X) // _THINNING)])
        return isinstance(index, TreeIndex) and self._all_pairs(index, room // _THINNING**2) is None

    def _at_once(self, X: Matrix, duplicate_of: Int64s) -> bool:
        """Fill in `duplicate_of`, unless the pairs are too many."""
        room = max(_PAIRS_PER_ROW * X.shape[0], _LEAST_PAIRS)
        if self._looks_crowded(X, room):
            return False
        index = self.index_of(X)
        if not isinstance(index, TreeIndex):  # A graph's edges come in the order of the rows.
            for rows, others in index.within(X, self.eps, self.pool):
                _drop_in_order(np.sort((rows << 32 | others)[others < rows]), duplicate_of)
            return True
        if (pairs := self._all_pairs(index, room)) is not None:
            _drop_in_order(pairs, duplicate_of)
        return pairs is not None

    def run(self, X: Matrix) -> Int64s:
        """For each row, the first kept row within eps before it, or KEPT."""
        duplicate_of = np.full(X.shape[0], KEPT)
        if X.shape[0] < 2 or self._at_once(X, duplicate_of):
            return duplicate_of
        half = len(X) // 2
        duplicate_of[:half] = self.run(X[:half])
        kept = np.flatnonzero(duplicate_of[:half] == KEPT)
        found = self._first_near(X[half:], X[kept])
        duplicate_of[half:] = np.where(found == KEPT, KEPT, kept[found])
        left = half + np.flatnonzero(found == KEPT)
        found = self.run(X[left])
        duplicate_of[left] = np.where(found == KEPT, KEPT, left[found])
        return duplicate_of
