"""Searches from one set of rows to another, for work that is done a part at a time."""

from collections.abc import Iterator

import numpy as np

from densescan.algorithms.count import sum_neighbours
from densescan.inputs.sides import NO_SIDES
from densescan.metrics.base import CompiledMetric
from densescan.runtime.arrays import Array, Doubles, Int64s, frozen
from densescan.runtime.threads import Team
from densescan.search.pairs import PairVisitor
from densescan.search.plan import plan_search
from densescan.search.walk import walk

_PAIRS = 1 << 22


class Between:
    """Neither set may be empty, nor hold a row that the metric isolates."""

    def __init__(self, A: Array, B: Array, metric: CompiledMetric, eps: float, team: Team) -> None:
        self._A, self._n_targets, self._eps, self._team = frozen(A), len(B), eps, team
        both = self._A if A is B else frozen(np.concatenate([A, B]))
        self._plan = plan_search(both, NO_SIDES, metric, eps, "auto", None)
        self._targets, self._same = self._plan.index(frozen(B), NO_SIDES, team), A is B

    def sums(self, weights: Doubles | None, enough: float) -> Doubles:
        """For each row of A, the weight of its neighbours in B, counted at least to `enough`."""
        queries = self._targets if self._same else self._plan.index(self._A, NO_SIDES, self._team)
        search, size = self._plan.search(queries, self._targets, self._eps), len(self._A)
        totals = np.empty(size)
        totals[queries.tree.rows[:size]] = sum_neighbours(search, weights, enough, self._team)[
            :size
        ]
        return totals

    def pairs(self) -> Iterator[tuple[Int64s, Int64s]]:
        """Rows of A and their neighbours in B, in blocks of bounded size."""
        found = np.empty((2, max(_PAIRS, self._n_targets)), np.int64)
        names, start, step = self._targets.tree.rows.astype(np.int64), 0, _PAIRS // 4
        while start < len(self._A):
            queries = self._plan.index(self._A[start : start + step], NO_SIDES, self._team)
            search, used = (
                self._plan.search(queries, self._targets, self._eps),
                np.zeros(1, np.int64),
            )
            walk(search, PairVisitor(found, used, names), self._team, "")
            if used[0] > found.shape[1]:
                step = max(min(step, len(self._A) - start) // 4, 1)
            else:
                rows = queries.tree.rows[found[0, : used[0]]].astype(np.int64)
                yield start + rows, found[1, : used[0]]
                start += step
