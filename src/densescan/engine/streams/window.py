"""Who is near in a stream: one index of the old points, and a small one of the recent."""

import math
from typing import NamedTuple

import numpy as np

from densescan.algorithms.update import Indexes
from densescan.engine.streams.store import Store
from densescan.inputs.sides import NO_SIDES
from densescan.metrics.base import CompiledMetric
from densescan.metrics.formulas import as_rows
from densescan.metrics.judge import make_judge
from densescan.runtime.arrays import Array, Int64s, frozen
from densescan.runtime.lanes import LANES
from densescan.runtime.threads import Team
from densescan.search.pairs import PairVisitor
from densescan.search.plan import Index, plan_search
from densescan.search.walk import count_steps, new_scratch, walk

_REBUILD_RATIO = 0.7  # Of the costs per point of rebuilding the two indexes, roughly.


class Part(NamedTuple):
    points: Index
    slots: Int64s  # [position]


class Window:
    """Valid until the store is compacted."""

    def __init__(self, store: Store, metric: CompiledMetric, eps: float, team: Team) -> None:
        self._store, self._metric, self.eps = store, metric, eps
        self.plan = plan_search(store["X"], NO_SIDES, metric, eps, "auto", None)
        self.first_recent = self._indexed = store.size
        self.old = self._part(0, team)
        self._recent: Part | None = None
        self._old_old = self.plan.search(self.old.points, self.old.points, eps)
        self._scratch = new_scratch(self._old_old)

    def _part(self, first: int, team: Team) -> Part:
        X, positions = frozen(self._store["X"][first:]), self._store["positions"][first:]
        aimless = self._metric.isolated_rows(X, self.eps)
        index = self.plan.index(X, NO_SIDES, team)
        rows, members = index.tree.rows, index.tree.members
        positions[rows[: len(X)]] = np.arange(len(X))
        if len(aimless):
            leaves, lanes = np.divmod(positions[aimless], LANES)
            np.bitwise_and.at(members, leaves, ~(np.uint32(1) << lanes.astype(np.uint32)))
            positions[aimless] = -1
        return Part(index, rows + np.int64(first))

    def is_due(self, batch: int) -> bool:
        """For rebuilding: the recent index, made anew for each batch, has come to cost as much."""
        recent = self._store.size - self.first_recent
        return (
            recent
            > min(math.sqrt(_REBUILD_RATIO * max(batch, 1) * self.first_recent), self.first_recent)
            + LANES
        )

    def parts(self, team: Team) -> list[Part]:
        if self._indexed < self._store.size:
            self._recent, self._indexed = self._part(self.first_recent, team), self._store.size
        return [self.old, *([self._recent] if self._recent else [])]

    def indexes(self, pairs: Array, used: Int64s, team: Team) -> Indexes:
        old, recent = (self.parts(team) * 2)[:2]
        searches = [
            self.plan.search(a.points, b.points, self.eps)
            for a, b in ((old, recent), (recent, old), (recent, recent))
        ]
        rows = as_rows(self._store["X"])
        deepest = self._scratch if len(recent.slots) <= len(old.slots) else new_scratch(searches[0])
        return Indexes(
            self._old_old,
            searches[0],
            searches[1],
            searches[2],
            PairVisitor(pairs, used, old.slots),
            PairVisitor(pairs, used, recent.slots),
            deepest,
            count_steps(self._old_old),
            count_steps(searches[0]) if self._recent else 0,
            make_judge(self._metric.formula, rows, rows),
        )

    def list_pairs(self, slots: Int64s, pairs: Array, used: Int64s, team: Team) -> bool:
        """Put (slot, neighbour) into `pairs` by one block search. False if they do not fit."""
        parts = self.parts(team)
        slots = slots[self._store["positions"][slots] >= 0]
        if len(slots):
            queries = self.plan.index(frozen(self._store["X"][slots]), NO_SIDES, team)
            for part in parts:
                walk(
                    self.plan.search(queries, part.points, self.eps),
                    PairVisitor(pairs, used, part.slots),
                    team,
                    "",
                )
            if used[0] > pairs.shape[1]:
                return False
            pairs[0, : used[0]] = slots[queries.tree.rows[pairs[0, : used[0]]]]
        return True
