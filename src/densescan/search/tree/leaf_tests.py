"""The two filters for a block of 32 by 32 pairs: direct differences, and a matrix product."""

import math
from typing import Any, NamedTuple

import numpy as np

from densescan.metrics.norms import UNDERFLOW, Norm
from densescan.runtime.arrays import Singles
from densescan.runtime.jit.compiler import SUMS_AT_ONCE, compiled_methods, inline
from densescan.runtime.jit.lanes import LANES, Vector, load, multiply_add, spread, store, sum_of
from densescan.runtime.jit.machine import first_lane

# The rows of `Scratch.limits` and of `Scratch.masks`.
INNER, OUTER, SLACK = range(3)
NEAR, FAR = range(2)


@compiled_methods
class DirectTest(NamedTuple):
    """Sums the differences of the tree's own offsets, axis by axis."""

    target_offsets: Singles
    norm: Norm

    def operands(self, moved: Singles, leaf: int) -> tuple[Singles, int, Singles]:
        """The queries' values, which block of them to read, and the targets' columns."""
        return moved, 0, self.target_offsets

    def accumulate(self, total: Vector, column: Vector, value: float) -> Vector:
        return self.norm.add(total, column - value)

    def finish_sum(self, total: Vector, query: int, target_leaf: int) -> Vector:
        return total

    def also_near(self, totals: Vector, query: int, target_leaf: int, sure: float) -> int:
        """Of one query's unsure pairs, those that a second look at their totals finds near."""
        return 0

    def bracket(self, query_row: int, target_row: int) -> tuple[float, float]:
        """Bounds on one unsure pair's scaled distance, if the test can look more closely."""
        return 0.0, math.inf


class Factors(NamedTuple):
    """One side of the matrix product."""

    features: Singles  # [leaf, feature, lane]
    squares: Singles  # [position]: the squared length, less its share of the product's error
    # [0 or 1, position]: twice the length that the features leave out, or twice that share.
    excess: Singles
    centred: Singles  # [row, column], padded with zeros to whole vectors
    slack: Singles  # [row]: how far rounding moved the centred row


@compiled_methods
class ProductTest(NamedTuple):
    """`|a|² + |b|² - 2 a·b` on a few features, which bounds the squared distance from below."""

    queries: Factors
    targets: Factors

    def operands(self, moved: Singles, leaf: int) -> tuple[Singles, int, Singles]:
        return self.queries.features, leaf, self.targets.features

    def accumulate(self, total: Vector, column: Vector, value: float) -> Vector:
        return multiply_add(column, value, total)

    def finish_sum(self, total: Vector, query: int, target_leaf: int) -> Vector:
        lengths = load(self.targets.squares, target_leaf * LANES) + self.queries.squares[query]
        return multiply_add(total, -2.0, lengths)

    def also_near(self, totals: Vector, query: int, target_leaf: int, sure: float) -> int:
        """Bound the distances from above too.

        The totals assume that what the features leave out of two rows is parallel. At worst it
        points in opposite directions.
        """
        own, first = self.queries.excess, target_leaf * LANES
        totals += load(self.targets.excess, (1, first)) + own[1, query]
        at_most = multiply_add(load(self.targets.excess, (0, first)), own[0, query], totals)
        return at_most < (sure * sure - UNDERFLOW if sure > 0 else -math.inf)

    def bracket(self, query_row: int, target_row: int) -> tuple[float, float]:
        queries, targets = self.queries.centred, self.targets.centred
        total = spread(np.float32(0))
        for column in range(0, queries.shape[1], LANES):
            gap = load(queries, (query_row, column)) - load(targets, (target_row, column))
            total = multiply_add(gap, gap, total)
        distance = math.sqrt(sum_of(total))
        slack = self.queries.slack[query_row] + self.targets.slack[target_row]
        return distance - slack, distance + slack


LeafTest = DirectTest | ProductTest


@inline
def _next_lane(lanes: int, spare: int) -> tuple[int, int]:
    return first_lane(lanes) if lanes else spare, lanes & lanes - 1


@inline
def sort_pairs(test: LeafTest, scratch: Any, leaf: int, lanes: int, target_leaf: int) -> None:
    """For each query in `lanes`, write its totals and its NEAR and FAR masks to the `Scratch`."""
    limits, totals, masks = scratch.limits, scratch.totals, scratch.masks
    values, block, columns = test.operands(scratch.moved, leaf)
    while lanes:
        # Several queries share each load, and their sums hide one another's latency.
        a, lanes = _next_lane(lanes, 0)
        b, lanes = _next_lane(lanes, a)
        c = d = a
        if SUMS_AT_ONCE > 2:
            c, lanes = _next_lane(lanes, a)
            d, lanes = _next_lane(lanes, a)
        total_a = total_b = total_c = total_d = spread(np.float32(0))
        for axis in range(columns.shape[1]):
            column = load(columns, (target_leaf, axis, 0))
            total_a = test.accumulate(total_a, column, values[block, axis, a])
            total_b = test.accumulate(total_b, column, values[block, axis, b])
            if SUMS_AT_ONCE > 2:
                total_c = test.accumulate(total_c, column, values[block, axis, c])
                total_d = test.accumulate(total_d, column, values[block, axis, d])
        sums = (a, total_a), (b, total_b), (c, total_c), (d, total_d)
        for turn in range(SUMS_AT_ONCE):
            lane, total = sums[turn]
            finished = test.finish_sum(total, leaf * LANES + lane, target_leaf)
            store(totals, (lane, 0), finished)
            masks[NEAR, lane] = finished < limits[INNER, lane]
            masks[FAR, lane] = finished > limits[OUTER, lane]
