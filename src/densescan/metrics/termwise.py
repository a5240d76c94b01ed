"""Distances that sum a term between 0 and 1 for each column.

Their embeddings can only bound them from below. Where that rules out too few pairs, measuring all
pairs with vector instructions is faster.
"""

import math

import numpy as np

from densescan.metrics import formulas
from densescan.metrics.base import LINEAR, ROOT, CompiledMetric, Reach, outer_radius
from densescan.metrics.formulas import DOUBLE_ROUNDOFF, Formula, column_term
from densescan.metrics.norms import SumNorm
from densescan.runtime.arrays import Array, Doubles, frozen, sample_rows
from densescan.runtime.jit.compiler import kernel

_MIXER = 0x2545F4914F6CDD1D  # Odd, with no pattern in its bits.
_TILE_ROWS = 1024  # Of targets, whose columns stay in the cache for all queries.
_PROBE_PAIRS = 128
_NARROW = 12  # Columns.
_LOOSE = 0.25  # The share of all pairs that pass the filter in vain, from which it does not pay.


@kernel
def _sum_terms(kind: int, queries: Doubles, target_columns: Doubles, out: Doubles) -> None:
    """The reference formula's sums, in its order, for many targets at once."""
    for first in range(0, out.shape[1], _TILE_ROWS):
        for row in range(len(queries)):
            totals = out[row, first : first + _TILE_ROWS]
            for column in range(len(target_columns)):
                cell, cells = queries[row, column], target_columns[column, first:]
                for target in range(len(totals)):
                    totals[target] += column_term(kind, cell, cells[target])


class Termwise(CompiledMetric):
    obeys_triangle_inequality, measures_from_mean = True, False

    def prefers_all_pairs(self, X: Array, radius: float, unbounded: bool) -> bool:
        rows = sample_rows(len(X), 2 * _PROBE_PAIRS)
        i, j = rows[: len(rows) // 2], rows[len(rows) // 2 :][: len(rows) // 2]
        distances = self.paired(X, i, X, j)
        if unbounded and X.shape[1] > _NARROW and len(i):
            # In many columns, the gap between two clusters is nearly a typical distance.
            radius = 0.9 * float(np.quantile(distances, 0.7))
        gaps = self.embed(X[i]) - self.embed(X[j])
        lengths = np.linalg.norm(gaps, 2 if self.embeds_euclidean else 1, axis=1)
        passing = lengths <= outer_radius(self.reach(X.shape[1]), radius)
        return bool(np.sum(passing & (distances > radius)) > _LOOSE * len(i))

    def matrix(self, A: Array, B: Array) -> Doubles:
        queries, columns = (frozen(np.ascontiguousarray(M, np.float64)) for M in (A, B.T))
        out = np.zeros((len(A), len(B)))
        _sum_terms(self.formula.kind, queries, columns, out)
        return out


class Hamming(Termwise):
    """Embeds each cell as a corner of a regular simplex, which its value chooses.

    Two cells are then equally far apart whenever they differ, unless they share a corner.
    """

    formula = Formula(formulas.HAMMING)

    @staticmethod
    def _n_corners(width: int) -> int:
        return 8 if width <= _NARROW else 4  # More corners filter better, but need more axes.

    def embedded_width(self, width: int) -> int:
        return width * (self._n_corners(width) - 1)

    def embed(self, X: Array) -> Doubles:
        corners = np.arange(self._n_corners(X.shape[1]))
        values = np.add(X, 0.0, dtype=np.float64)  # Adding 0 gives -0.0 the bits of 0.0.
        chosen = values.clip(0, corners[-1]).astype(np.int64)
        if (others := chosen != values).any():
            # Only small whole numbers have a corner of their own. Hash the rest with their column.
            codes = values.view(np.int64) + np.arange(X.shape[1])
            for _ in range(2):
                codes = (codes ^ codes >> 32) * _MIXER
            chosen = np.where(others, codes >> 56 & corners[-1], chosen)
        # Any two rows of a Hadamard matrix differ in half of its columns.
        simplex = np.bitwise_count(corners[:, None] & corners[1:]) % 2
        points = simplex.astype(np.float64).take(chosen, axis=0)
        return points.reshape(len(X), self.embedded_width(X.shape[1]))

    def reach(self, width: int) -> Reach:
        factor = math.sqrt(width * self._n_corners(width) / 2)
        return Reach(ROOT, factor * (1 + 8 * DOUBLE_ROUNDOFF), 1e-9)

    def matrix(self, A: Array, B: Array) -> Doubles:
        counts = super().matrix(A, B)
        return np.divide(counts, A.shape[1], out=counts)


class Canberra(Termwise):
    """Embeds each cell as its sign times three overlapping hat functions of log|x|, which repeat.

    Cells of one sign whose logarithms are t apart have the term tanh(t / 2), and their hats differ
    by at most `height * min(t, 2)` in all. That is less, as tanh is concave. Other cells that
    differ have the term 1, and their hats differ by at most `2 * height`.
    """

    formula = Formula(formulas.CANBERRA)
    norm = SumNorm()
    embeds_euclidean = False
    largest_value = 1e300

    def embedded_width(self, width: int) -> int:
        return 3 * width

    def embed(self, X: Array) -> Doubles:
        values, height = X.astype(np.float64), math.tanh(1) / 2
        logs = np.log(np.where(values == 0, 1, np.abs(values)))
        turns = logs[:, None] / 6 + np.arange(3)[:, None] / 3  # [row, hat, column]
        hats = np.maximum(1 - 3 * np.abs(turns - np.rint(turns)), 0)
        return (hats * (height * np.sign(values))[:, None]).reshape(len(X), 3 * X.shape[1])

    def reach(self, width: int) -> Reach:
        # A logarithm is below 745 in size, so a few roundings move each hat by under 1e-12.
        return Reach(LINEAR, 1 + (width + 8) * DOUBLE_ROUNDOFF, width * 1e-11)
