"""The filter for wide rows: `|a|² + |b|² - 2 a·b`, with a few features rounded to integers.

The total bounds the squared distance from below. It assumes that what the features leave out of
two rows is parallel, and each row's square has a margin taken off, which covers all rounding.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from densescan.metrics.norms import UNDERFLOW
from densescan.runtime.arrays import Doubles, Int32s, Singles, aligned
from densescan.runtime.jit.compiler import SUMS_AT_ONCE, compiled_methods, inline, kernel
from densescan.runtime.jit.dots import BYTES, add_byte_products, add_short_products
from densescan.runtime.jit.lanes import (
    LANE_BITS,
    LANES,
    Vector,
    convert,
    gather,
    load,
    multiply_add,
    spread,
    store,
    subtract_product,
    sum_of,
)
from densescan.runtime.jit.machine import item
from densescan.runtime.threads import ThreadPool
from densescan.search.product.rounding import Rounded, dot_for

Group = tuple[int, int, int, int]  # Queries that share each load. SUMS_AT_ONCE of them count.
Totals = tuple[Vector, Vector, Vector, Vector]
_ROOT_TWO = np.float32(math.sqrt(2))
# A row's terms. Its square has its margin taken off. Its step and leftover are multiplied by the
# root of 2, for the 2 of `2 a·b`.
SQUARE, STEP, LEFTOVER, MARGIN = range(4)
ERROR = 2  # In `Whole.terms`: how far the rounded row may lie from the true one.


class Whole(NamedTuple):
    """All columns as shorts, for a closer look at one pair."""

    words: Int32s  # [row, word], in whole vectors
    terms: Doubles  # [row, SQUARE to ERROR]: of the rounded row


class Encoded(NamedTuple):
    """Rows as the filter takes them, still in their own order."""

    features: Rounded
    n_features: int
    squares: Singles  # The squared length of the whole row.
    leftovers: Singles  # No less than the length that the features leave out.
    margins: Singles  # The row's share of how far a total may be off.
    whole: Whole


class Factors(NamedTuple):
    """One side of the product."""

    rows: Int32s  # [position]: the row of `words` and of `whole`
    words: Int32s  # [row, word]: the features, as a query gives them
    columns: Int32s  # [leaf, word, lane]: the same, as targets give them
    in_bytes: bool
    first_sums: Int32s  # [position]: what cancels the targets' offset
    terms: Singles  # [leaf, term, lane], flat so that its strides are constants
    whole: Whole


def query_factors(encoded: Encoded, rows: Int32s) -> Factors:
    """The rows in the given order, which fills whole leaves. They can only be queries."""
    features, margins = encoded.features, encoded.margins[rows]
    steps, leftovers = features.steps[rows] * _ROOT_TWO, encoded.leftovers[rows] * _ROOT_TWO
    terms = aligned((len(rows) // LANES, 4, LANES), np.float32)
    for at, term in enumerate([encoded.squares[rows] - margins, steps, leftovers, margins]):
        terms[:, at] = term.reshape(-1, LANES)
    return Factors(
        rows=rows,
        words=features.codes.view(np.int32),
        columns=np.empty((0, 0, LANES), np.int32),
        in_bytes=bool(features.codes.dtype == np.int8),
        first_sums=features.sums[rows] * -dot_for(features.codes.dtype).offset,
        terms=terms.reshape(-1),
        whole=encoded.whole,
    )


@kernel
def _fill_columns(words: Int32s, rows: Int32s, out: Int32s, start: int, stop: int) -> None:
    for leaf in range(start, stop):
        for word in range(out.shape[1]):
            store(out, (leaf, word, 0), gather(words, load(rows, leaf * LANES), word))


def factors(encoded: Encoded, rows: Int32s, pool: ThreadPool) -> Factors:
    """The same, but they can be targets too."""
    queries, n_words = query_factors(encoded, rows), count_words(encoded)
    columns = aligned((len(rows) // LANES, n_words, LANES), np.int32)

    def fill(start: int, stop: int) -> None:
        _fill_columns(queries.words, rows, columns, start, stop)
        if queries.in_bytes:
            columns[start:stop].view(np.uint8)[:] += BYTES.offset

    pool.split(fill, len(columns), columns[0].size)
    return queries._replace(columns=columns)


def count_words(encoded: Encoded) -> int:
    return -(-encoded.n_features * encoded.features.codes.itemsize // 4)


def _summing(add_products: Any) -> Any:
    @inline
    def sum_products(queries: Factors, group: Group, columns: Int32s, leaf: int) -> Totals:
        a, b, c, d = group
        words, rows, first_sums = queries.words, queries.rows, queries.first_sums
        sum_a, sum_b = spread(item(first_sums, a)), spread(item(first_sums, b))
        sum_c, sum_d = spread(item(first_sums, c)), spread(item(first_sums, d))
        row_a, row_b, row_c, row_d = item(rows, a), item(rows, b), item(rows, c), item(rows, d)
        for word in range(columns.shape[1]):
            column = load(columns, (leaf, word, 0))
            sum_a = add_products(sum_a, column, spread(item(words, (row_a, word))))
            sum_b = add_products(sum_b, column, spread(item(words, (row_b, word))))
            if SUMS_AT_ONCE > 2:
                sum_c = add_products(sum_c, column, spread(item(words, (row_c, word))))
                sum_d = add_products(sum_d, column, spread(item(words, (row_d, word))))
        return sum_a, sum_b, sum_c, sum_d

    return sum_products


_sum_bytes, _sum_shorts = _summing(add_byte_products), _summing(add_short_products)


@inline
def _term(side: Factors, position: int, term: int) -> float:
    return item(side.terms, (position >> LANE_BITS) * 4 * LANES + term * LANES + position % LANES)


@inline
def _terms(side: Factors, leaf: int, term: int) -> Vector:
    return load(side.terms, (leaf * 4 + term) * LANES)


@inline
def _total(queries: Factors, query: int, targets: Factors, leaf: int, sums: Vector) -> Vector:
    total = _terms(targets, leaf, SQUARE) + _term(queries, query, SQUARE)
    total = subtract_product(
        total, _terms(targets, leaf, LEFTOVER), _term(queries, query, LEFTOVER)
    )
    products = convert(sums, np.float32) * _terms(targets, leaf, STEP)
    return subtract_product(total, products, _term(queries, query, STEP))


@compiled_methods
class ProductTest(NamedTuple):
    queries: Factors
    targets: Factors

    def group_totals(self, moved: Singles, first: int, lanes: Group, target_leaf: int) -> Totals:
        """For the queries at `first + lanes`."""
        queries, targets = self.queries, self.targets
        a, b, c, d = first + lanes[0], first + lanes[1], first + lanes[2], first + lanes[3]
        if targets.in_bytes:
            sums = _sum_bytes(queries, (a, b, c, d), targets.columns, target_leaf)
        else:
            sums = _sum_shorts(queries, (a, b, c, d), targets.columns, target_leaf)
        return (
            _total(queries, a, targets, target_leaf, sums[0]),
            _total(queries, b, targets, target_leaf, sums[1]),
            _total(queries, c, targets, target_leaf, sums[2]),
            _total(queries, d, targets, target_leaf, sums[3]),
        )

    def surely_near(self, totals: Vector, limit: float) -> int:
        return 0

    def also_near(self, totals: Vector, query: int, target_leaf: int, sure: float) -> int:
        """Bound the distances from above too. At worst, the leftovers point in opposite ways."""
        queries, targets = self.queries, self.targets
        margins = _terms(targets, target_leaf, MARGIN) + _term(queries, query, MARGIN)
        leftovers = _terms(targets, target_leaf, LEFTOVER) * _term(queries, query, LEFTOVER)
        at_most = multiply_add(margins + leftovers, 2, totals)
        return at_most < (sure * sure - UNDERFLOW if sure > 0 else -math.inf)

    def bracket(self, query: int, target: int) -> tuple[float, float]:
        """By the distance of the rounded rows. Their dot product is exact."""
        a, i = self.queries.whole, item(self.queries.rows, query)
        b, j = self.targets.whole, item(self.targets.rows, target)
        sums = spread(np.int32(0))
        for word in range(0, a.words.shape[1], LANES):
            sums = add_short_products(sums, load(a.words, (i, word)), load(b.words, (j, word)))
        product = sum_of(sums) * item(a.terms, (i, STEP)) * item(b.terms, (j, STEP))
        square = item(a.terms, (i, SQUARE)) + item(b.terms, (j, SQUARE)) - 2 * product
        distance = math.sqrt(square if square > 0 else 0.0)
        error = item(a.terms, (i, ERROR)) + item(b.terms, (j, ERROR))
        return distance - error, distance + error
