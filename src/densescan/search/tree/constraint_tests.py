"""Side conditions in the walk. These tests are exact: subtraction is monotone."""

from typing import NamedTuple

import numpy as np

from densescan.inputs.constraints import Constraints
from densescan.runtime.arrays import Array, Masks
from densescan.runtime.jit.compiler import compiled_methods
from densescan.runtime.jit.lanes import ALL_LANES, LANES, larger, load
from densescan.runtime.jit.machine import first_lane
from densescan.search.tree.boxes import Tree, fold_up


class ConstraintBoxes(NamedTuple):
    values: Array  # [side, position]
    lows: Array  # [side, node]
    highs: Array


def constraint_boxes(tree: Tree, constraints: Constraints) -> ConstraintBoxes:
    values = constraints.values.take(tree.rows, axis=1)
    lows, highs = np.zeros((2, len(values), len(tree.members)), values.dtype)
    leaf_starts = np.arange(0, len(tree.rows), LANES)
    for bounds, combine in ((lows, np.minimum), (highs, np.maximum)):
        for side, side_bounds in zip(values, bounds, strict=True):
            side_bounds[: len(leaf_starts)] = combine.reduceat(side, leaf_starts)
            fold_up(tree, side_bounds, combine)
    return ConstraintBoxes(values, lows, highs)


@compiled_methods
class ConstraintTest(NamedTuple):
    queries: ConstraintBoxes
    targets: ConstraintBoxes
    limits: Array

    def children_allowed(self, leaf: int, first: int) -> int:
        children = ALL_LANES
        for side in range(len(self.limits)):
            above = self.queries.lows[side, leaf] - load(self.targets.highs, (side, first))
            below = load(self.targets.lows, (side, first)) - self.queries.highs[side, leaf]
            children &= larger(above, below) <= self.limits[side]
        return children

    def lanes_allowed(self, leaf: int, node: int) -> tuple[int, int]:
        """The queries that may pair with some of the node, and those that may with all of it."""
        some = every = ALL_LANES
        for side in range(len(self.limits)):
            values = load(self.queries.values, (side, leaf * LANES))
            low, high = self.targets.lows[side, node], self.targets.highs[side, node]
            some &= larger(values - high, low - values) <= self.limits[side]
            every &= larger(values - low, high - values) <= self.limits[side]
        return some, every

    def strike_out(self, leaf: int, lanes: int, target_leaf: int, masks: Masks) -> None:
        """Mark as far the pairs that a side forbids."""
        while lanes:
            lane = first_lane(lanes)
            lanes &= lanes - 1
            for side in range(len(self.limits)):
                value = self.queries.values[side, leaf * LANES + lane]
                others = load(self.targets.values, (side, target_leaf * LANES))
                forbidden = larger(others - value, value - others) > self.limits[side]
                masks[0, lane] &= ~forbidden
                masks[1, lane] |= forbidden


@compiled_methods
class NoConstraintTest(NamedTuple):
    everyone: int = ALL_LANES

    def children_allowed(self, leaf: int, first: int) -> int:
        return ALL_LANES

    def lanes_allowed(self, leaf: int, node: int) -> tuple[int, int]:
        return ALL_LANES, ALL_LANES

    def strike_out(self, leaf: int, lanes: int, target_leaf: int, masks: Masks) -> None:
        pass
