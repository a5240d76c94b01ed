"""The index of dense rows (`TreeIndex`), and its k-NN search: a walk with a shrinking radius."""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from densescan.inputs.constraints import Constraints
from densescan.inputs.points import as_dense
from densescan.metrics.formulas import as_rows
from densescan.runtime.arrays import Array, Doubles, Int64s, Masks, Matrix, Singles
from densescan.runtime.jit.lanes import LANES
from densescan.runtime.threads import ThreadPool
from densescan.search.duplicates import find_originals
from densescan.search.knn.large_k import SAMPLED_NEIGHBOURS, gather_kth, suits_gathering, thinned
from densescan.search.knn.lists import (
    LABEL,
    NOBODY,
    NearestLists,
    keep_if_nearer,
    kth_distances,
    query_blocks,
)
from densescan.search.knn.visitor import RadiusScaling, knn_visitor, radius_for
from densescan.search.tree.pairs import Targets, near_pairs
from densescan.search.tree.plan import IndexedRows, Plan
from densescan.search.tree.visitor import Search
from densescan.search.tree.walk import walk

_WIDE_RADIUS = 4  # Times the size of a typical leaf.
_SMALLEST_COARSE_INDEX = 64


@knn_visitor
class NearestVisitor(NamedTuple):
    """Keeps each query's k nearest targets, and looks no farther than the k-th."""

    radii: Singles
    asking: Masks  # [leaf]
    lists: NearestLists  # [query - first]; of target rows
    first: int
    self_join: bool  # Then a row is at distance 0 from itself, even a zero row.
    scaling: RadiusScaling

    def narrow(self, leaf: int, lanes: int, node: int) -> int:
        return lanes & self.asking[leaf]

    def wants_copies(self) -> bool:
        return self.self_join or self.lists.targets.shape[1] > 1

    def offer(self, search: Search, query: int, target: int, distance: float) -> None:
        distance = 0.0 if self.self_join and query == target else distance
        if keep_if_nearer(self.lists, query - self.first, search.targets.rows[target], distance):
            radius = radius_for(self.scaling, self.lists.distances[query - self.first, 0])
            self.radii[query] = radius if radius < self.radii[query] else self.radii[query]


class TreeIndex:
    """Dense rows in a box tree. With `merge`, only the first of identical rows is in it."""

    def __init__(
        self, targets: Array, constraints: Constraints, plan: Plan, pool: ThreadPool, merge: bool
    ) -> None:
        originals = find_originals(targets, constraints, pool) if merge else None
        self.originals, self.kept = originals, None
        if originals is not None:
            zero_rows = plan.metric.zero_rows(targets, 0.0)  # These are not near their copies.
            originals[zero_rows] = zero_rows
            self.kept = np.flatnonzero(originals == np.arange(len(targets)))
            targets, constraints = targets[self.kept], constraints.subset(self.kept)
        self.plan, self.size = plan, len(targets)
        self._targets, self._constraints = targets, constraints
        self.index, self.algorithm = plan.index(targets, constraints, pool), plan.algorithm
        scale = (1 + plan.relative_error) / plan.unit
        self.scaling = RadiusScaling(plan.metric.reach(plan.width), scale)

    def search(self, queries: IndexedRows, targets: IndexedRows, radius: float) -> Search:
        return self.plan.search(queries, targets, radius)._replace(sure=-math.inf)

    @functools.cached_property
    def _leaf_size(self) -> float:
        return float(np.median(self.index.tree.sizes[: self.index.tree.n_leaves]))

    @functools.cached_property
    def _coarse(self) -> list[IndexedRows]:
        """Trees of samples, the thinnest first. Searching one narrows the radii for the next."""
        rows, indexes = self.index.tree.rows, []
        while len(rows := np.unique(rows[LANES // 2 :: LANES])) >= _SMALLEST_COARSE_INDEX:
            constraints = self._constraints.subset(rows)
            indexes.append(self.plan.index(self._targets[rows], constraints, ThreadPool(1)))
        return indexes[::-1]

    def self_search(self, eps: float) -> Search:
        """The rows searched against themselves, for a visitor to walk."""
        return self.plan.search(self.index, self.index, eps)

    def within(self, X: Matrix, eps: float, pool: ThreadPool) -> Iterator[tuple[Int64s, Int64s]]:
        """Blocks of pairs: rows of X, and the indexed rows within eps of them."""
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
        """For each row of X, its k nearest indexed rows within the radius."""
        X = as_dense(X)
        queries = self.plan.index(X, constraints, pool)
        search, tree = self.search(queries, self.index, radius), queries.tree
        wide = search.maybe > _WIDE_RADIUS * self._leaf_size
        samples = [self.search(queries, index, radius) for index in self._coarse] if wide else []
        radii = np.full(len(tree.rows), search.maybe if search.maybe < 1e30 else np.inf, np.float32)
        for each in (*samples, search):
            lists = NearestLists.empty(len(X), k, pool, radius)
            visitor = NearestVisitor(radii, tree.members, lists, 0, False, self.scaling)
            walk(each, visitor, pool, LABEL, effort=10 * k)
        if self.kept is not None:
            found = lists.targets != NOBODY
            lists.targets[found] = self.kept[lists.targets[found]]
        positions = np.empty(len(X), np.int64)
        positions[tree.rows[: len(X)]] = np.arange(len(X))
        return lists.subset(positions)

    def copies(self) -> Int64s | None:
        """For each target row, how many rows it stands for."""
        if self.originals is None:
            return None
        return np.bincount(self.originals, minlength=len(self.originals))


class SelfJoin:
    """The targets against themselves, copied into the tree's order so that near rows lie together.

    Points go by position here. `rows` gives each position's row, and `positions` gives each row's
    position, which for a merged duplicate is that of its original.
    """

    def __init__(self, X: Array, nearest: TreeIndex) -> None:
        index, self.size, self.scaling = nearest.index, nearest.size, nearest.scaling
        order = index.tree.rows[: self.size]
        self.rows = order.astype(np.int64) if nearest.kept is None else nearest.kept[order]
        self.positions = np.empty(len(X), np.int64)
        self.positions[self.rows] = np.arange(self.size)
        copies = nearest.copies()
        self.copies = None if copies is None else copies[self.rows]
        if nearest.originals is not None:
            self.positions = self.positions[nearest.originals]
        factors = index.factors and index.factors._replace(
            centred=index.factors.centred[order], slack=index.factors.slack[order]
        )
        in_order = np.arange(len(index.tree.rows), dtype=np.int32).clip(max=self.size - 1)
        points = as_rows(X.take(self.rows, axis=0))
        index = IndexedRows(index.tree._replace(rows=in_order), points, factors, None)
        self.search = nearest.search(index, index, math.inf)

    def neighbours(
        self, k: int, pool: ThreadPool, keep: bool, asking: Array | None = None
    ) -> tuple[Doubles, NearestLists]:
        """The k-th distance of each position that is `asking`, itself counted, and the k-NN lists.

        Without `keep`, the lists are empty unless they are small.
        """
        flags = np.zeros(len(self.search.targets.rows), bool)
        flags[: self.size] = True if asking is None else asking
        if keep or self.copies is not None or not suits_gathering(self.search, self.size, k):
            return self._by_heaps(self.search, flags, k, keep, pool)
        limits = self._by_heaps(thinned(self.search, k), flags, SAMPLED_NEIGHBOURS, False, pool)[0]
        kth = gather_kth(self.search, self.scaling, flags, limits, k, pool)
        flags[: self.size] &= np.isnan(kth)
        if flags.any():
            missing = self._by_heaps(self.search, flags, k, False, pool)[0]
            np.copyto(kth, missing, where=np.isnan(kth))
        return kth, NearestLists.empty(self.size, 0, pool)

    def _by_heaps(
        self, search: Search, asking: Array, k: int, keep: bool, pool: ThreadPool
    ) -> tuple[Doubles, NearestLists]:
        radii, kth = np.full(len(asking), np.inf, np.float32), np.empty(self.size)
        width, lists = min(k, self.size), NearestLists.empty(0, 0, pool)
        for batched, masks, block in query_blocks(search, asking, 1 if keep else width):
            lists = NearestLists.empty(len(kth[block]), width, pool)
            visitor = NearestVisitor(radii, masks, lists, block.start, True, self.scaling)
            walk(batched, visitor, pool, LABEL, effort=5 * k)
            kth[block] = kth_distances(lists, self.copies, k)
        is_whole = len(lists.targets) == self.size
        return kth, lists if is_whole else NearestLists.empty(self.size, 0, pool)
