"""Neighbours among sparse rows, from an inverted index of their columns.

The filter's total is `size(a) + size(b) - 2 * overlap(a, b)`, in which only shared columns count:
the squared Euclidean distance, or the Manhattan distance.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from densescan.metrics.base import CompiledMetric, outer_radius
from densescan.metrics.formulas import DOUBLE_ROUNDOFF
from densescan.metrics.sparse_rows import (
    SparseRows,
    as_sparse_rows,
    longest_row,
    measure_sparse_pairs,
)
from densescan.runtime.arrays import Array, Doubles, Int64s, Matrix, frozen
from densescan.runtime.jit.compiler import inline, kernel
from densescan.runtime.jit.lanes import LANES, load, multiply_add, store
from densescan.runtime.jit.machine import first_lane
from densescan.search.graphs.edges import BLOCK_PAIRS, Edges

_COMMON = 1 / 32  # Columns in more than this share of the rows are slow to look up.


class Terms(NamedTuple):
    """Rows as the filter sees them. The last two arrays are padded to whole vectors."""

    rows: SparseRows
    sizes: Doubles
    heads: Doubles  # The product of two rows' heads bounds their overlap in the common columns.


class Postings(NamedTuple):
    targets: Terms
    by_column: SparseRows
    common: Array  # [column]
    manhattan: bool
    typical_size: float
    large_head: float


@inline
def _overlap(manhattan: bool, a: float, b: float) -> float:
    return (abs(a) + abs(b) - abs(a - b)) / 2 if manhattan else a * b


@inline
def _full_overlap(index: Postings, query_values: Doubles, target: int) -> float:
    rows, total = index.targets.rows, 0.0
    for at in range(rows.starts[target], rows.starts[target + 1]):
        total += _overlap(index.manhattan, query_values[rows.columns[at]], rows.values[at])
    return total


@kernel
def _find_pairs(
    index: Postings,
    queries: Terms,
    rows: Int64s,
    limits: tuple[float, Doubles, float],
    overlaps: Doubles,
    query_values: Doubles,
    found: Array,
    counts: Int64s,
) -> None:
    """List each row's possible neighbours. One that is not surely near is listed as `~target`."""
    (inner, outer, error), targets, by_column = limits, index.targets, index.by_column
    n_targets, n_found = len(targets.rows.starts) - 1, 0
    loosest = outer[-1]
    for place in range(len(rows)):
        row = rows[place]
        size, head = queries.sizes[row], queries.heads[row]
        # Skip the common columns if they alone could not bring a typical row near.
        skipping = head * index.large_head < 0.4 * (size + index.typical_size - loosest)
        for at in range(queries.rows.starts[row], queries.rows.starts[row + 1]):
            column, value = queries.rows.columns[at], queries.rows.values[at]
            query_values[column] = value
            if not (skipping and index.common[column]):
                for entry in range(by_column.starts[column], by_column.starts[column + 1]):
                    overlap = _overlap(index.manhattan, value, by_column.values[entry])
                    overlaps[np.uint64(by_column.columns[entry])] += overlap
        for first in range(0, n_targets, LANES):
            most = multiply_add(load(targets.heads, first), head * skipping, load(overlaps, first))
            lanes = ~(
                (load(targets.sizes, first) + size) * (1 - error) - 2 * most > load(outer, first)
            )
            lanes &= (1 << (LANES if first + LANES <= n_targets else n_targets - first)) - 1
            while lanes:
                target = first + first_lane(lanes)
                lanes &= lanes - 1
                both = size + targets.sizes[target]
                overlap = (
                    _full_overlap(index, query_values, target) if skipping else overlaps[target]
                )
                if not both * (1 - error) - 2 * overlap > outer[target]:
                    found[n_found] = target if both * (1 + error) - 2 * overlap < inner else ~target
                    n_found += 1
                    counts[place] += 1
            store(overlaps, first, 0)
        for at in range(queries.rows.starts[row], queries.rows.starts[row + 1]):
            query_values[queries.rows.columns[at]] = 0


def _row_sums(rows: SparseRows, values: Doubles) -> Doubles:
    n_rows = len(rows.starts) - 1
    owners = np.repeat(np.arange(n_rows), np.diff(rows.starts))
    return np.bincount(owners, values, -(-n_rows // LANES) * LANES).astype(np.float64)


def unit_values(rows: SparseRows) -> Doubles:
    """The values of the normalised rows."""
    values, lengths = rows.values, np.diff(rows.starts)
    squares = _row_sums(rows, values**2)[: len(lengths)]
    rescue = np.select([squares < 1e-200, squares > 1e200], [2.0**600, 2.0**-600], 1)
    values = values * np.repeat(rescue, lengths)
    squares = _row_sums(rows, values**2)[: len(lengths)]
    return values / np.repeat(np.where(squares > 0, np.sqrt(squares), 1), lengths)


class InvertedIndex:
    def __init__(self, targets: Matrix, metric: CompiledMetric) -> None:
        self.metric = metric
        self.exact_rows = as_sparse_rows(targets)
        self.n_rows = targets.shape[0]
        # Hashed features can be far wider than they are many, so keep only the columns in use.
        self._used = np.unique(targets.indices) if targets.shape[1] > targets.nnz + 2**20 else None
        self.width = targets.shape[1] if self._used is None else len(self._used) + 1
        self._manhattan = metric.formula.power == 1
        columns = self._renumbered(self.exact_rows.columns)
        self._common = np.bincount(columns, minlength=self.width) > _COMMON * self.n_rows
        terms = self.terms(self.exact_rows)
        matrix = sparse.csr_array(tuple(reversed(terms.rows)), (self.n_rows, self.width))
        heads = np.ones_like(terms.heads) if self._manhattan else terms.heads
        self.postings = Postings(
            terms._replace(heads=heads),
            as_sparse_rows(matrix.tocsc()),
            self._common,
            self._manhattan,
            float(np.sort(terms.sizes[: self.n_rows])[self.n_rows // 2]),
            float(np.sort(heads[: self.n_rows])[self.n_rows * 9 // 10]),
        )

    def _renumbered(self, columns: Int64s) -> Int64s:
        if self._used is None:
            return columns
        return np.where(
            np.isin(columns, self._used), self._used.searchsorted(columns), self.width - 1
        )

    @np.errstate(all="ignore")  # A total that overflows leaves its pair unsure.
    def terms(self, exact: SparseRows) -> Terms:
        cosine = self.metric.is_angular
        columns = self._renumbered(exact.columns)
        values = unit_values(exact) if cosine else exact.values
        rows = SparseRows(exact.starts, frozen(columns), frozen(values))
        shares = np.abs(values) if self._manhattan else values**2
        sizes, heads = _row_sums(rows, shares), _row_sums(rows, shares * self._common[columns])
        # A zero row, at distance 1 from all, is like a unit vector that overlaps with nothing.
        return Terms(
            rows, np.ones_like(sizes) if cosine else sizes, heads if self._manhattan else heads**0.5
        )

    def graph(self, queries: Matrix | None = None) -> "InvertedGraph":
        """Without queries, the targets are searched against themselves."""
        rows = self.exact_rows if queries is None else as_sparse_rows(queries)
        return InvertedGraph(
            self, rows, self.terms(rows), longest_row(rows) + longest_row(self.exact_rows)
        )


@dataclass(frozen=True)
class InvertedGraph:
    index: InvertedIndex
    exact_rows: SparseRows
    terms: Terms
    longest_pair: int
    releases_gil = True

    @property
    def block_rows(self) -> int:
        return 8 * BLOCK_PAIRS // self.index.n_rows + 1

    @np.errstate(all="ignore")
    def _limits(self, eps: Any) -> tuple[float, Doubles, float]:
        """The total that is surely near, those that are surely far, and the error per unit size.

        The far ones are by target, and end with the largest.
        """
        metric, width = self.index.metric, max(self.longest_pair, 1)
        inner = 0.0 if np.ndim(eps) else max(metric.inner_radius(eps, width), 0.0)
        outer = np.full(len(self.index.postings.targets.sizes) + 1, np.max(eps), np.float64)
        outer[: self.index.n_rows] = eps
        outer = outer_radius(metric.reach(width), outer.clip(0))
        outer[outer > 1e100] = math.inf
        error = (4 * width + 64) * DOUBLE_ROUNDOFF
        if self.index.postings.manhattan:
            return inner, outer, error
        ratio = width ** (0.5 - 1 / metric.formula.power)  # Between Euclid's norm and this one.
        return (inner * min(ratio, 1)) ** 2, (outer * max(ratio, 1)) ** 2, error

    def near(self, rows: Int64s, eps: Any, measured: bool = False, k: int = 0) -> Edges:
        index, counts = self.index, np.zeros(len(rows), np.int64)
        found = np.empty(len(rows) * index.n_rows, np.int32)
        scratch = np.zeros(len(index.postings.targets.sizes)), np.zeros(index.width)
        _find_pairs(index.postings, self.terms, rows, self._limits(eps), *scratch, found, counts)
        found, places = found[: counts.sum()], np.repeat(np.arange(len(rows)), counts)
        targets = np.maximum(found, ~found, dtype=np.int64)
        unsure = slice(None) if measured else found < 0
        distances = np.zeros(len(found))
        distances[unsure] = measure_sparse_pairs(
            index.metric.formula,
            self.exact_rows,
            rows[places[unsure]],
            index.exact_rows,
            targets[unsure],
        )
        near = distances <= (eps[targets] if np.ndim(eps) else eps)
        return Edges(places, targets, distances if measured else None).subset(near)
