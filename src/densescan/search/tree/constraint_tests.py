"""Tests of time and group in the walk. They are exact, because subtraction is monotone."""

from typing import NamedTuple

import numpy as np

from densescan.inputs.constraints import Constraints
from densescan.runtime.arrays import Array, Masks
from densescan.runtime.jit.compiler import compiled_methods
from densescan.runtime.jit.lanes import ALL_LANES, LANES, larger, load
from densescan.runtime.jit.machine import first_lane
from densescan.search.tree.boxes import Tree, reduce_by_node
from densescan.search.tree.leaf_tests import FAR, NEAR


class ConstraintBoxes(NamedTuple):
    values: Array  # [constraint, position]
    lows: Array  # [constraint, node]
    highs: Array


def constraint_boxes(tree: Tree, constraints: Constraints) -> ConstraintBoxes:
    values = constraints.values.take(tree.rows, axis=1)
    lows = np.array([reduce_by_node(tree, each, np.minimum) for each in values])
    highs = np.array([reduce_by_node(tree, each, np.maximum) for each in values])
    return ConstraintBoxes(values, lows, highs)


@compiled_methods
class ConstraintTest(NamedTuple):
    queries: ConstraintBoxes
    targets: ConstraintBoxes
    limits: Array

    def children_allowed(self, leaf: int, first: int) -> int:
        """Of the 32 nodes from `first` on, those that may pair with some query of the leaf."""
        children = ALL_LANES
        for at in range(len(self.limits)):
            above = self.queries.lows[at, leaf] - load(self.targets.highs, (at, first))
            below = load(self.targets.lows, (at, first)) - self.queries.highs[at, leaf]
            children &= larger(above, below) <= self.limits[at]
        return children

    def lanes_allowed(self, leaf: int, node: int) -> tuple[int, int]:
        """The queries that may pair with some of the node, and those that may with all of it."""
        some = every = ALL_LANES
        for at in range(len(self.limits)):
            values = load(self.queries.values, (at, leaf * LANES))
            low, high = self.targets.lows[at, node], self.targets.highs[at, node]
            some &= larger(values - high, low - values) <= self.limits[at]
            every &= larger(values - low, high - values) <= self.limits[at]
        return some, every

    def strike_out(self, leaf: int, lanes: int, target_leaf: int, masks: Masks) -> None:
        """Mark as far the pairs that a constraint forbids."""
        while lanes:
            lane = first_lane(lanes)
            lanes &= lanes - 1
            for at in range(len(self.limits)):
                value = self.queries.values[at, leaf * LANES + lane]
                others = load(self.targets.values, (at, target_leaf * LANES))
                forbidden = larger(others - value, value - others) > self.limits[at]
                masks[NEAR, lane] &= ~forbidden
                masks[FAR, lane] |= forbidden


@compiled_methods
class NoConstraintTest(NamedTuple):
    """Allows every pair."""

    unused: int = 0  # Numba cannot call a method of an empty tuple.

    def children_allowed(self, leaf: int, first: int) -> int:
        return ALL_LANES

    def lanes_allowed(self, leaf: int, node: int) -> tuple[int, int]:
        return ALL_LANES, ALL_LANES

    def strike_out(self, leaf: int, lanes: int, target_leaf: int, masks: Masks) -> None:
        pass
