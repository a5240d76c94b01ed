"""Cosine and correlation distance: half the squared chord between unit vectors."""

import math

import numpy as np

from densescan.inputs.blocks import row_blocks
from densescan.metrics import formulas
from densescan.metrics.base import ROOT, Average, CompiledMetric, Reach
from densescan.metrics.cells import as_doubles
from densescan.metrics.formulas import DOUBLE_ROUNDOFF, ZERO_ROW_DISTANCE, Formula
from densescan.runtime.arrays import Array, Doubles, Int64s


class Cosine(CompiledMetric):
    formula = Formula(formulas.COSINE)
    takes_sparse = is_angular = runs_on_gpu = True

    def _baseline(self, X: Array) -> Array | int:
        """A row that equals this throughout has no direction, and is at distance 1 from all."""
        return 0

    def zero_rows(self, X: Array, eps: float) -> Int64s:
        # From eps = 1 on such a row is near everything, and so is its embedding, the origin.
        if eps >= ZERO_ROW_DISTANCE:
            return super().zero_rows(X, eps)
        suspects = np.flatnonzero(X[:, -1:] == self._baseline(X))
        blocks = (X[suspects[block]] for block in row_blocks(len(suspects), X.shape[1]))
        zero = [np.equal(rows, self._baseline(rows)).all(axis=1) for rows in blocks]
        return suspects[np.concatenate(zero)]

    @np.errstate(all="ignore")
    def embed(self, X: Array) -> Doubles:
        points = as_doubles(X)
        squares = np.vecdot(points, points)
        extreme = np.flatnonzero(~((squares > 1e-200) & (squares < 1e200)))
        if len(extreme):
            points[extreme] *= np.where(squares[extreme] < 1, 2.0**600, 2.0**-600)[:, None]
            squares[extreme] = np.vecdot(points[extreme], points[extreme])
        points *= 1 / np.sqrt(np.where(squares > 0, squares, 1))[:, None]
        return points

    def reach(self, width: int) -> Reach:
        # Normalising, here or in the formula, moves a row by at most width / 2 + 3 roundoffs,
        # and the formula's sum moves a chord of up to 2 by width + 3.
        return Reach(ROOT, math.sqrt(2), (4 * width + 32) * DOUBLE_ROUNDOFF)

    def inner_radius(self, eps: float, width: int) -> float:
        return math.sqrt(2 * min(eps, 3)) - self.reach(width).error

    def centres(self, X: Array, clusters: Int64s, average: Average) -> Doubles:
        return average(X, self.embed)


class Correlation(Cosine):
    formula = Formula(formulas.CORRELATION)
    takes_sparse = False
    largest_value = 1e300

    def _baseline(self, X: Array) -> Array:
        return X[:, :1]

    @np.errstate(under="ignore")
    def embed(self, X: Array) -> Doubles:
        shifted = as_doubles(X) - X[:, :1]
        # In column order, as the formula sums: a mean that rounded otherwise would turn the row.
        return super().embed(shifted - shifted.cumsum(axis=1)[:, -1:] / X.shape[1])
