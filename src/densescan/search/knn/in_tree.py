"""Nearest neighbours in the box tree, by a walk with a shrinking radius."""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from densescan.inputs.constraints import Constraints
from densescan.inputs.points import as_dense
from densescan.metrics.formulas import as_rows
from densescan.runtime.arrays import Array, Doubles, Int64s, Masks, Matrix, Singles
from densescan.runtime.jit.lanes import ALL_LANES, LANES
from densescan.runtime.threads import ThreadPool
from densescan.search.duplicates import find_originals
from densescan.search.knn.large_k import (
    SAMPLED_NEIGHBOURS,
    gather_kth,
    suits_gathering,
    thinned,
)
from densescan.search.knn.lists import (
    LABEL,
    NOBODY,
    NearestLists,
    keep_if_nearer,
    kth_distances,
    query_blocks,
)
from densescan.search.knn.visitor import Ruler, knn_visitor, radius_for
from densescan.search.tree.pairs import Targets, near_pairs
from densescan.search.tree.plan import IndexedRows, Plan
from densescan.search.tree.visitor import Search
from densescan.search.tree.walk import walk

_WIDE_RADIUS = 4  # In leaves' sizes.
_SMALLEST_COARSE_INDEX = 64


@knn_visitor
class NearestVisitor(NamedTuple):
    radii: Singles
    asking: Masks  # [leaf]
    lists: NearestLists  # [query - first]; of target rows
    first: int
    one_set: bool  # Then a row is at 0 from itself, even one that has no direction.
    ruler: Ruler

    def narrow(self, leaf: int, lanes: int, node: int) -> int:
        return lanes & self.asking[leaf]

    def candidates(self, query: int, target_leaf: int) -> int:
        return ALL_LANES

    def wants_copies(self) -> bool:
        return self.one_set or self.lists.targets.shape[1] > 1

    def offer(self, search: Search, query: int, target: int, distance: float) -> None:
        distance = 0.0 if self.one_set and query == target else distance
        if keep_if_nearer(self.lists, query - self.first, search.targets.rows[target], distance):
            radius = radius_for(self.ruler, self.lists.distances[query - self.first, 0])
            self.radii[query] = radius if radius < self.radii[query] else self.radii[query]


class TreeIndex:
    """Dense rows in a box tree. With `merge`, only the first of identical rows is in it."""

    def __init__(
        self, targets: Array, constraints: Constraints, plan: Plan, pool: ThreadPool, merge: bool
    ) -> None:
        originals = find_originals(targets, constraints, pool) if merge else None
        self.originals, self.kept = originals, None
        if originals is not None:
            zero_rows = plan.metric.zero_rows(targets, 0.0)  # Not even near their copies.
            originals[zero_rows] = zero_rows
            self.kept = np.flatnonzero(originals == np.arange(len(targets)))
            targets, constraints = targets[self.kept], constraints.subset(self.kept)
        self.plan, self.size, self._targets, self._constraints = (
            plan,
            len(targets),
            targets,
            constraints,
        )
        self.index, self.algorithm = plan.index(targets, constraints, pool), plan.algorithm
        self.ruler = Ruler(plan.metric.reach(plan.width), (1 + plan.relative_error) / plan.unit)

    def search(self, queries: IndexedRows, targets: IndexedRows, radius: float) -> Search:
        return self.plan.search(queries, targets, radius)._replace(sure=-math.inf)

    @functools.cached_property
    def _leaf_size(self) -> float:
        return float(np.median(self.index.tree.sizes[: len(self.index.tree.offsets)]))

    @functools.cached_property
    def _coarse(self) -> list[IndexedRows]:
        """Ever smaller samples, coarsest first. Each gives the next a radius of about a leaf."""
        rows, indexes = self.index.tree.rows, []
        while len(rows := np.unique(rows[LANES // 2 :: LANES])) >= _SMALLEST_COARSE_INDEX:
            indexes.append(
                self.plan.index(self._targets[rows], self._constraints.subset(rows), ThreadPool(1))
            )
        return indexes[::-1]

    def self_search(self, eps: float) -> Search:
        """Of the rows against themselves, for a visitor to walk."""
        return self.plan.search(self.index, self.index, eps)

    def within(self, X: Matrix, eps: float, pool: ThreadPool) -> Iterator[tuple[Int64s, Int64s]]:
        X, rows, metric = as_dense(X), self.index.tree.rows.astype(np.int64), self.plan.metric
        zero_queries, zero_targets = (metric.zero_rows(each, eps) for each in (X, self._targets))
        for queries, targets in near_pairs(X, [Targets(self.index, rows)], self.plan, eps, pool):
            if len(zero_queries) or len(zero_targets):
                near = ~(np.isin(queries, zero_queries) | np.isin(targets, zero_targets))
                queries, targets = queries[near], targets[near]
            yield queries, targets if self.kept is None else self.kept[targets]

    def nearest(
        self, X: Matrix, constraints: Constraints, k: int, radius: float, pool: ThreadPool
    ) -> NearestLists:
        X = as_dense(X)
        queries = self.plan.index(X, constraints, pool)
        search, tree = self.search(queries, self.index, radius), queries.tree
        wide = search.maybe > _WIDE_RADIUS * self._leaf_size
        samples = [self.search(queries, index, radius) for index in self._coarse] if wide else []
        radii = np.full(len(tree.rows), search.maybe if search.maybe < 1e30 else np.inf, np.float32)
        for each in (*samples, search):
            lists = NearestLists.empty(len(X), k, pool, radius)
            walk(
                each,
                NearestVisitor(radii, tree.members, lists, 0, False, self.ruler),
                pool,
                LABEL,
                effort=10 * k,
            )
        if self.kept is not None:
            found = lists.targets != NOBODY
            lists.targets[found] = self.kept[lists.targets[found]]
        places = np.empty(len(X), np.int64)
        places[tree.rows[: len(X)]] = np.arange(len(X))
        return lists.subset(places)

    def copies(self) -> Int64s | None:
        """For each target row, how many rows it stands for."""
        return (
            None
            if self.originals is None
            else np.bincount(self.originals, minlength=len(self.originals))
        )


class SelfJoin:
    """The targets against themselves, stored in the tree's order so that near rows lie together.

    Points go by position here. `rows` maps them back, and `places` maps every row to its own or
    its original's position.
    """

    def __init__(self, X: Array, nearest: TreeIndex) -> None:
        index, self.size, self.ruler = nearest.index, nearest.size, nearest.ruler
        order = index.tree.rows[: self.size]
        self.rows = order.astype(np.int64) if nearest.kept is None else nearest.kept[order]
        self.places = np.empty(len(X), np.int64)
        self.places[self.rows] = np.arange(self.size)
        copies = nearest.copies()
        self.copies = None if copies is None else copies[self.rows]
        if nearest.originals is not None:
            self.places = self.places[nearest.originals]
        factors = index.factors and index.factors._replace(
            centred=index.factors.centred[order], slack=index.factors.slack[order]
        )
        positions = np.arange(len(index.tree.rows), dtype=np.int32).clip(max=self.size - 1)
        index = IndexedRows(
            index.tree._replace(rows=positions), as_rows(X.take(self.rows, axis=0)), factors, None
        )
        self.search = nearest.search(index, index, math.inf)

    def neighbours(
        self, k: int, pool: ThreadPool, keep: bool, asking: Array | None = None
    ) -> tuple[Doubles, NearestLists]:
        """Each asking point's k-th distance, itself counted, and its list if kept or small."""
        flags = np.zeros(len(self.search.targets.rows), bool)
        flags[: self.size] = True if asking is None else asking
        if keep or self.copies is not None or not suits_gathering(self.search, self.size, k):
            return self._by_heaps(self.search, flags, k, keep, pool)
        limits = self._by_heaps(thinned(self.search, k), flags, SAMPLED_NEIGHBOURS, False, pool)[0]
        kth = gather_kth(self.search, self.ruler, flags, limits, k, pool)
        flags[: self.size] &= np.isnan(kth)
        if flags.any():
            np.copyto(
                kth, self._by_heaps(self.search, flags, k, False, pool)[0], where=np.isnan(kth)
            )
        return kth, NearestLists.empty(self.size, 0, pool)

    def _by_heaps(
        self, search: Search, asking: Array, k: int, keep: bool, pool: ThreadPool
    ) -> tuple[Doubles, NearestLists]:
        radii, kth = np.full(len(asking), np.inf, np.float32), np.empty(self.size)
        width, lists = min(k, self.size), NearestLists.empty(0, 0, pool)
        for part, masks, block in query_blocks(search, asking, 1 if keep else width):
            lists = NearestLists.empty(len(kth[block]), width, pool)
            visitor = NearestVisitor(radii, masks, lists, block.start, True, self.ruler)
            walk(part, visitor, pool, LABEL, effort=5 * k)
            kth[block] = kth_distances(lists, self.copies, k)
        return kth, lists if len(lists.targets) == self.size else NearestLists.empty(
            self.size, 0, pool
        )
