"""A stream's neighbour search: a large index of the old points, and a small one of the recent."""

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
    """The two indexes of a store. They are valid until the store is compacted."""

    def __init__(self, store: Store, metric: CompiledMetric, eps: float, pool: ThreadPool) -> None:
        self._store, self._metric, self.eps = store, metric, eps
        self.plan = plan_search(store["X"], NO_CONSTRAINTS, metric, eps, "auto", None)
        self.first_recent = self._indexed = store.size
        self.old = self._index_from(0, pool)
        self._recent: Targets | None = None
        self._old_old = self.plan.search(self.old.points, self.old.points, eps)
        self._scratch = new_scratch(self._old_old)

    def _index_from(self, first: int, pool: ThreadPool) -> Targets:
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
        """Whether to rebuild: indexing the recent points for each batch has come to cost more."""
        break_even = math.sqrt(_REBUILD_RATIO * max(batch, 1) * self.first_recent)
        return self._store.size - self.first_recent > min(break_even, self.first_recent) + LANES

    def targets(self, pool: ThreadPool) -> list[Targets]:
        if self._indexed < self._store.size:
            self._recent = self._index_from(self.first_recent, pool)
            self._indexed = self._store.size
        return [self.old, self._recent] if self._recent else [self.old]

    def indexes(self, pairs: Array, used: Int64s, pool: ThreadPool) -> Indexes:
        """What the update kernel searches. It lists the neighbours in `pairs`."""
        old, recent = self.old, self.targets(pool)[-1]
        old_recent = self.plan.search(old.points, recent.points, self.eps)
        rows = as_rows(self._store["X"])
        deepest = self._scratch if len(recent.ids) <= len(old.ids) else new_scratch(old_recent)
        return Indexes(
            self._old_old,
            old_recent,
            self.plan.search(recent.points, old.points, self.eps),
            self.plan.search(recent.points, recent.points, self.eps),
            PairVisitor(pairs, used, old.ids),
            PairVisitor(pairs, used, recent.ids),
            deepest,
            count_steps(self._old_old),
            count_steps(old_recent) if self._recent else 0,
            exact_distances(self._metric.formula, rows, rows),
        )

    def pairs(self, slots: Int64s, pool: ThreadPool) -> Iterator[tuple[Int64s, Int64s]]:
        """Blocks of pairs: indices into `slots`, and the slots of their neighbours."""
        targets = self.targets(pool)
        asked = np.flatnonzero(self._store["positions"][slots] >= 0)
        X = self._store["X"][slots[asked]]
        for rows, neighbours in near_pairs(X, targets, self.plan, self.eps, pool):
            yield asked[rows], neighbours
