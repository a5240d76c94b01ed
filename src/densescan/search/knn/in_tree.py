"""The index of dense rows (`TreeIndex`), and those rows set against themselves (`SelfJoin`)."""

import functools
import math
from collections.abc import Iterator

import numpy as np

from densescan.inputs.constraints import Constraints
from densescan.inputs.points import as_dense
from densescan.metrics.formulas import as_rows
from densescan.runtime.arrays import Array, Doubles, Int64s, Matrix
from densescan.runtime.jit.lanes import LANES
from densescan.runtime.threads import ThreadPool
from densescan.search.duplicates import Merged
from densescan.search.ivf.parts import Effort, choose_probes
from densescan.search.ivf.scan import BATCH_LEAVES
from densescan.search.knn.large_k import SAMPLED_NEIGHBOURS, gather_kth, suits_gathering, thinned
from densescan.search.knn.lists import NOBODY, NearestLists, kth_distances, query_blocks
from densescan.search.knn.query import find_nearest
from densescan.search.knn.visitor import RadiusScaling
from densescan.search.method import Method
from densescan.search.product.factors import ProductTest
from densescan.search.tree.pairs import Targets, near_pairs
from densescan.search.tree.plan import IndexedRows, Plan
from densescan.search.tree.visitor import Search

_WIDE_RADIUS = 4  # Times the size of a typical leaf.
_SMALLEST_COARSE_INDEX = 64


def _positions(index: IndexedRows, size: int) -> Int64s:
    positions = np.empty(size, np.int64)
    positions[index.tree.rows[:size]] = np.arange(size)
    return positions


class TreeIndex:
    """Dense rows in a box tree. If they are `merged`, only the stand-ins are in it."""

    def __init__(
        self,
        targets: Array,
        constraints: Constraints,
        plan: Plan,
        pool: ThreadPool,
        merged: Merged | None,
        in_parts: bool = False,
    ) -> None:
        self.merged, self.kept = merged, merged.kept if merged else None
        if merged:
            targets, constraints = targets[merged.kept], constraints.subset(merged.kept)
        self.plan, self.size = plan, len(targets)
        self.targets, self.constraints = targets, constraints
        self.index = plan.index(targets, constraints, pool, in_parts)
        self.effort: Effort | None = None  # With one, all but `within` search approximately.
        scale = (1 + plan.relative_error) / plan.unit
        self.scaling = RadiusScaling(plan.metric.reach(plan.width), scale)

    def search(self, queries: IndexedRows, targets: IndexedRows, radius: float) -> Search:
        return self.plan.search(queries, targets, radius)._replace(sure=-math.inf)

    def probing(self, search: Search, pool: ThreadPool, widening: float = 1) -> Search:
        """A search of this index, confined to the likely parts if the index has an effort."""
        if self.effort is None:
            return search
        assert self.index.parts
        assert isinstance(search.test, ProductTest)
        margin = widening * self.effort.margin
        probes = choose_probes(search.test.queries, self.index.parts, margin, pool)
        batch_leaves = min(BATCH_LEAVES, search.queries.n_leaves // (8 * pool.size) + 1)
        return search._replace(probes=probes, batch_leaves=batch_leaves, meets_most=False)

    @property
    def method(self) -> Method:
        return Method("ivf", self.effort.recall) if self.effort else Method(self.plan.algorithm)

    @functools.cached_property
    def _leaf_size(self) -> float:
        return float(np.median(self.index.tree.sizes[: self.index.tree.n_leaves]))

    @functools.cached_property
    def _coarse(self) -> list[IndexedRows]:
        """Trees of samples, the thinnest first. Searching one narrows the radii for the next."""
        rows, indexes = self.index.tree.rows, []
        while len(rows := np.unique(rows[LANES // 2 :: LANES])) >= _SMALLEST_COARSE_INDEX:
            constraints = self.constraints.subset(rows)
            indexes.append(self.plan.index(self.targets[rows], constraints, ThreadPool(1)))
        return indexes[::-1]

    def self_search(self, eps: float, pool: ThreadPool) -> Search:
        """The rows searched against themselves, for a visitor to walk."""
        return self.probing(self.plan.search(self.index, self.index, eps), pool)

    def within(self, X: Matrix, eps: float, pool: ThreadPool) -> Iterator[tuple[Int64s, Int64s]]:
        """Blocks of pairs: rows of X, and the indexed rows within eps of them."""
        X, rows, metric = as_dense(X), self.index.tree.rows.astype(np.int64), self.plan.metric
        zero_queries, zero_targets = (metric.zero_rows(each, eps) for each in (X, self.targets))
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
        zero_rows = self.plan.metric.zero_rows(X, 0.0)
        if len(zero_rows) > 1 and not len(constraints.limits):  # They all get one answer.
            asked = np.delete(np.arange(len(X)), zero_rows[1:])
            places = asked.searchsorted(np.arange(len(X)))
            places[zero_rows] = places[zero_rows[0]]
            return self.nearest(X[asked], constraints, k, radius, pool).subset(places)
        queries = self.plan.index(X, constraints, pool)
        search = self.probing(self.search(queries, self.index, radius), pool)
        boxes_help = not (search.meets_most or search.is_probing)
        wide = boxes_help and search.maybe > _WIDE_RADIUS * self._leaf_size
        samples = [self.search(queries, index, radius) for index in self._coarse] if wide else []
        return self._lists([*samples, search], k, pool, False).subset(_positions(queries, len(X)))

    def all_nearest(self, k: int, pool: ThreadPool) -> NearestLists:
        """The same for the rows that were indexed, each of which is at distance 0 from itself."""
        search = self.probing(self.search(self.index, self.index, math.inf), pool)
        positions = _positions(self.index, self.size)
        if not self.merged:
            return self._lists([search], k, pool, True).subset(positions)
        kept, stand_ins, spare = self.merged
        lists = self._lists([search], k, pool, True).subset(positions[kept.searchsorted(stand_ins)])
        lists.targets[spare, lists.distances[spare].argmin(axis=1)] = spare
        return lists

    def _lists(
        self, searches: list[Search], k: int, pool: ThreadPool, self_join: bool
    ) -> NearestLists:
        """By query position."""
        tree = searches[-1].queries
        block = slice(0, len(tree.rows))
        lists = find_nearest(searches, self.scaling, tree.members, block, k, pool, self_join)
        if self.kept is not None:
            found = lists.targets != NOBODY
            lists.targets[found] = self.kept[lists.targets[found]]
        return lists

    def copies(self) -> Int64s | None:
        """For each target row, how many rows it stands for."""
        if self.merged is None:
            return None
        return np.bincount(self.merged.originals, minlength=len(self.merged.stand_ins))


class SelfJoin:
    """The targets against themselves. Narrow ones are copied so that near rows lie together.

    Points go by position here. `rows` gives each position's row, and `positions` gives each row's
    position, which for a merged duplicate is that of its original.
    """

    def __init__(self, X: Array, nearest: TreeIndex, pool: ThreadPool) -> None:
        index, self.size, self.scaling = nearest.index, nearest.size, nearest.scaling
        order = index.tree.rows[: self.size]
        self.rows = order.astype(np.int64) if nearest.kept is None else nearest.kept[order]
        self.positions = np.empty(len(X), np.int64)
        self.positions[self.rows] = np.arange(self.size)
        copies = nearest.copies()
        self.copies = None if copies is None else copies[self.rows]
        self.merged = nearest.merged
        if nearest.merged:
            self.positions = self.positions[nearest.merged.stand_ins]
        in_order = np.arange(len(index.tree.rows), dtype=np.int32).clip(max=self.size - 1)
        points = as_rows(X if index.factors else X.take(self.rows, axis=0))
        index = IndexedRows(index.tree._replace(rows=in_order), points, index.factors, None)
        search = nearest.search(index, index, math.inf)
        if index.factors:
            search = search._replace(exact=search.exact._replace(order=self.rows.astype(np.int32)))
        self.search, self._probing = nearest.probing(search, pool), nearest.probing

    def widen(self, factor: float, pool: ThreadPool) -> None:
        """Let an approximate search look farther from now on."""
        self.search = self._probing(self.search, pool, factor)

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
        kth = np.empty(self.size)
        width, lists = min(k, self.size), NearestLists.empty(0, 0, pool)
        for batched, masks, block in query_blocks(search, asking, 1 if keep else width):
            block = slice(block.start, min(block.stop, self.size))
            lists = find_nearest([batched], self.scaling, masks, block, width, pool, self_join=True)
            kth[block] = kth_distances(lists, self.copies, k)
        is_whole = len(lists.targets) == self.size
        return kth, lists if is_whole else NearestLists.empty(self.size, 0, pool)
