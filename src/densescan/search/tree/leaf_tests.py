"""Filters a block of 32 by 32 pairs: by direct differences, or by `product/factors.py`."""

import math
from typing import Any, NamedTuple

import numpy as np

from densescan.metrics.norms import Norm
from densescan.runtime.arrays import Singles
from densescan.runtime.jit.compiler import SUMS_AT_ONCE, compiled_methods, inline
from densescan.runtime.jit.lanes import LANES, Vector, load, spread, store
from densescan.runtime.jit.machine import first_lane
from densescan.search.product.factors import Group, ProductTest, Totals

# The rows of `Scratch.limits` and of `Scratch.masks`.
INNER, OUTER, SLACK = range(3)
NEAR, FAR = range(2)


@compiled_methods
class DirectTest(NamedTuple):
    """Sums the differences of the tree's own offsets, axis by axis."""

    target_offsets: Singles
    norm: Norm

    def group_totals(self, moved: Singles, first: int, lanes: Group, target_leaf: int) -> Totals:
        """For some lanes of the leaf that starts at position `first`."""
        a, b, c, d = lanes
        total_a = total_b = total_c = total_d = spread(np.float32(0))
        for axis in range(self.target_offsets.shape[1]):
            column = load(self.target_offsets, (target_leaf, axis, 0))
            total_a = self.norm.add(total_a, column - moved[0, axis, a])
            total_b = self.norm.add(total_b, column - moved[0, axis, b])
            if SUMS_AT_ONCE > 2:
                total_c = self.norm.add(total_c, column - moved[0, axis, c])
                total_d = self.norm.add(total_d, column - moved[0, axis, d])
        return total_a, total_b, total_c, total_d

    def surely_near(self, totals: Vector, limit: float) -> int:
        return totals < limit

    def also_near(self, totals: Vector, query: int, target_leaf: int, sure: float) -> int:
        """Of one query's unsure pairs, those that a second look at their totals finds near."""
        return 0

    def bracket(self, query: int, target: int) -> tuple[float, float]:
        """Bounds on one unsure pair's scaled distance, if the test can look more closely."""
        return 0.0, math.inf


LeafTest = DirectTest | ProductTest


@inline
def _next_lane(lanes: int, spare: int) -> tuple[int, int]:
    return first_lane(lanes) if lanes else spare, lanes & lanes - 1


@inline
def sort_pairs(test: LeafTest, scratch: Any, leaf: int, lanes: int, target_leaf: int) -> None:
    """For each query in `lanes`, write its totals and its NEAR and FAR masks to the `Scratch`."""
    limits, totals, masks = scratch.limits, scratch.totals, scratch.masks
    while lanes:
        # Several queries share each load, and their sums hide one another's latency.
        a, lanes = _next_lane(lanes, 0)
        b, lanes = _next_lane(lanes, a)
        c = d = a
        if SUMS_AT_ONCE > 2:
            c, lanes = _next_lane(lanes, a)
            d, lanes = _next_lane(lanes, a)
        group = a, b, c, d
        found = test.group_totals(scratch.moved, leaf * LANES, group, target_leaf)
        for turn in range(SUMS_AT_ONCE):
            lane, total = group[turn], found[turn]
            store(totals, (lane, 0), total)
            masks[NEAR, lane] = test.surely_near(total, limits[INNER, lane])
            masks[FAR, lane] = total > limits[OUTER, lane]
