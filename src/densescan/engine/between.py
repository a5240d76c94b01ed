"""Searches from one set of rows to another, for work that is done a part at a time."""

from collections.abc import Iterator

import numpy as np

from densescan.algorithms.count import sum_neighbours
from densescan.inputs.sides import NO_SIDES
from densescan.metrics.base import CompiledMetric
from densescan.runtime.arrays import Array, Doubles, Int64s, frozen
from densescan.runtime.threads import Team
from densescan.search.pairs import Targets, near_pairs
from densescan.search.plan import plan_search


class Between:
    """Neither set may be empty, nor hold a row that the metric isolates."""

    def __init__(self, A: Array, B: Array, metric: CompiledMetric, eps: float, team: Team) -> None:
        self._A, self._eps, self._team = frozen(A), eps, team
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
        targets = Targets(self._targets, self._targets.tree.rows.astype(np.int64))
        return near_pairs(self._A, [targets], self._plan, self._eps, self._team)
