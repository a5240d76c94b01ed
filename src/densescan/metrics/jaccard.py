"""Jaccard distance between the sets of columns in which two rows are not zero."""

import math

import numpy as np

from densescan.metrics import formulas
from densescan.metrics.base import SET_CHORD, CompiledMetric, Reach
from densescan.metrics.formulas import DOUBLE_ROUNDOFF, Formula
from densescan.runtime.arrays import Array, Doubles


class Jaccard(CompiledMetric):
    """Embeds a set as the unit vector of its 0s and 1s, and the empty set as the origin.

    Two sets' similarity, which is 1 minus their distance, lies between cos² and cos / (2 - cos).
    """

    formula = Formula(formulas.JACCARD)
    obeys_triangle_inequality, measures_from_mean = True, False

    def embed(self, X: Array) -> Doubles:
        members = X != 0
        return members * (1 / np.sqrt(members.sum(axis=1, keepdims=True).clip(1)))

    def reach(self, width: int) -> Reach:
        return Reach(SET_CHORD, math.sqrt(2), (width + 32) * DOUBLE_ROUNDOFF)

    def inner_radius(self, eps: float, width: int) -> float:
        if eps >= 1:
            return 2.0
        # The origin lies 1 from every unit vector, and is no neighbour of theirs.
        return min(math.sqrt(2 - 2 * math.sqrt(1 - eps)), 1) - self.reach(width).error
