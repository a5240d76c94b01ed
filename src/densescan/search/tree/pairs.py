"""Lists the pairs of neighbours, in a buffer of fixed size."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from densescan.inputs.constraints import NO_CONSTRAINTS
from densescan.runtime.arrays import Array, Int64s, frozen
from densescan.runtime.jit.compiler import inline
from densescan.runtime.jit.lanes import LANES, Vector, lane_of
from densescan.runtime.jit.machine import atomic_add, first_lane, lanes_in, signed
from densescan.runtime.threads import ThreadPool
from densescan.search.tree.plan import IndexedRows, Plan
from densescan.search.tree.visitor import range_visitor
from densescan.search.tree.walk import walk

_PAIRS = 2**22


class Targets(NamedTuple):
    points: IndexedRows
    ids: Int64s  # [position]: the number by which the caller knows the point


@range_visitor
class PairVisitor(NamedTuple):
    pairs: Array  # [query position or target id, pair]
    used: Int64s  # [0]: the pairs so far, which is above the capacity if some were lost
    ids: Int64s  # [target position]

    def narrow(self, leaf: int, lanes: int, node: int) -> int:
        return 0 if overflowed(self) else lanes

    def take_block(self, leaf: int, lanes: int, target_leaf: int, near: Vector) -> None:
        while lanes:
            lane = first_lane(lanes)
            lanes &= lanes - 1
            targets = signed(lane_of(near, lane))
            at = atomic_add(self.used, 0, lanes_in(targets))
            while targets and at < self.pairs.shape[1]:
                self.pairs[0, at] = leaf * LANES + lane
                self.pairs[1, at] = self.ids[target_leaf * LANES + first_lane(targets)]
                targets, at = targets & targets - 1, at + 1


@inline
def overflowed(visitor: Any) -> bool:
    return visitor.used[0] > visitor.pairs.shape[1]


def near_pairs(
    X: Array, targets: Sequence[Targets], plan: Plan, eps: float, pool: ThreadPool
) -> Iterator[tuple[Int64s, Int64s]]:
    """Rows of X and their neighbours' ids, in blocks. Each block overwrites the last."""
    n_targets = sum(len(each.ids) for each in targets)
    found = np.empty((2, max(min(_PAIRS, len(X) * n_targets), n_targets)), np.int64)
    start, step = 0, _PAIRS // 4
    while start < len(X):
        queries = plan.index(frozen(X[start : start + step]), NO_CONSTRAINTS, pool)
        used = np.zeros(1, np.int64)
        for points, ids in targets:
            walk(plan.search(queries, points, eps), PairVisitor(found, used, ids), pool, "")
        if used[0] > found.shape[1]:
            step = max(min(step, len(X) - start) // 4, 1)
        else:
            yield np.int64(start) + queries.tree.rows[found[0, : used[0]]], found[1, : used[0]]
            start += step
