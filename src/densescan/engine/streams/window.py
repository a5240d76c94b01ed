"""Who is near in a stream: one index of the old points, and a small one of the recent."""

import math
from collections.abc import Iterator

import numpy as np

from densescan.algorithms.streaming.update import Indexes
from densescan.engine.streams.store import Store
from densescan.inputs.constraints import NO_CONSTRAINTS
from densescan.metrics.base import CompiledMetric
from densescan.metrics.exact import exact_distances
from densescan.metrics.formulas import as_rows
from densescan.runtime.arrays import Array, Int64s, frozen
from densescan.runtime.jit.lanes import LANES
from densescan.runtime.threads import ThreadPool
from densescan.search.tree.pairs import PairVisitor, Targets, near_pairs
from densescan.search.tree.plan import plan_search
from densescan.search.tree.walk import count_steps, new_scratch

_REBUILD_RATIO = 0.7  # Of the costs per point of rebuilding the two indexes, roughly.


class Window:
    """Valid until the store is compacted."""

    def __init__(self, store: Store, metric: CompiledMetric, eps: float, pool: ThreadPool) -> None:
        self._store, self._metric, self.eps = store, metric, eps
        self.plan = plan_search(store["X"], NO_CONSTRAINTS, metric, eps, "auto", None)
        self.first_recent = self._indexed = store.size
        self.old = self._part(0, pool)
        self._recent: Targets | None = None
        self._old_old = self.plan.search(self.old.points, self.old.points, eps)
        self._scratch = new_scratch(self._old_old)

    def _part(self, first: int, pool: ThreadPool) -> Targets:
        X, positions = frozen(self._store["X"][first:]), self._store["positions"][first:]
        zero_rows = self._metric.zero_rows(X, self.eps)
        index = self.plan.index(X, NO_CONSTRAINTS, pool)
        rows, members = index.tree.rows, index.tree.members
        positions[rows[: len(X)]] = np.arange(len(X))
        if len(zero_rows):
            leaves, lanes = np.divmod(positions[zero_rows], LANES)
            np.bitwise_and.at(members, leaves, ~(np.uint32(1) << lanes.astype(np.uint32)))
            positions[zero_rows] = -1
        return Targets(index, rows + np.int64(first))

    def is_due(self, batch: int) -> bool:
        """For rebuilding: the recent index, made anew for each batch, has come to cost as much."""
        recent = self._store.size - self.first_recent
        return (
            recent
            > min(math.sqrt(_REBUILD_RATIO * max(batch, 1) * self.first_recent), self.first_recent)
            + LANES
        )

    def parts(self, pool: ThreadPool) -> list[Targets]:
        if self._indexed < self._store.size:
            self._recent, self._indexed = self._part(self.first_recent, pool), self._store.size
        return [self.old, *([self._recent] if self._recent else [])]

    def indexes(self, pairs: Array, used: Int64s, pool: ThreadPool) -> Indexes:
        old, recent = (self.parts(pool) * 2)[:2]
        searches = [
            self.plan.search(a.points, b.points, self.eps)
            for a, b in ((old, recent), (recent, old), (recent, recent))
        ]
        rows = as_rows(self._store["X"])
        deepest = self._scratch if len(recent.names) <= len(old.names) else new_scratch(searches[0])
        return Indexes(
            self._old_old,
            searches[0],
            searches[1],
            searches[2],
            PairVisitor(pairs, used, old.names),
            PairVisitor(pairs, used, recent.names),
            deepest,
            count_steps(self._old_old),
            count_steps(searches[0]) if self._recent else 0,
            exact_distances(self._metric.formula, rows, rows),
        )

    def pairs(self, slots: Int64s, pool: ThreadPool) -> Iterator[tuple[Int64s, Int64s]]:
        """Blocks of places in `slots`, and the slots of their neighbours."""
        parts = self.parts(pool)
        places = np.flatnonzero(self._store["positions"][slots] >= 0)
        X = self._store["X"][slots[places]]
        for rows, neighbours in near_pairs(X, parts, self.plan, self.eps, pool):
            yield places[rows], neighbours
