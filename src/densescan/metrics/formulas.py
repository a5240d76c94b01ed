"""The reference formulas, which alone decide a pair that lies close to eps.

float64, direct differences, summed in column order, with no fused multiply-add.
"""

import math
from typing import NamedTuple

import numpy as np

from densescan.runtime.arrays import Array, Doubles, Singles, frozen
from densescan.runtime.compiler import kernel, subroutine

EARTH_RADIUS_M = 6_371_008.8
RADIANS_PER_DEGREE = math.pi / 180

# The formula is a run-time choice, so that one compiled search serves every metric.
EUCLIDEAN, COSINE, HAVERSINE, GEO = range(4)


class Rows(NamedTuple):
    """The user's matrix in either precision, as one compiled type. The other field is empty."""

    single: Singles
    double: Doubles


_NO_ROWS = Rows(frozen(np.empty((0, 0), np.float32)), frozen(np.empty((0, 0))))


def as_rows(X: Array) -> Rows:
    if X.dtype == np.float32:
        return Rows(frozen(X), _NO_ROWS.double)
    return Rows(_NO_ROWS.single, frozen(X))


@subroutine
def _width(rows: Rows) -> int:
    return rows.single.shape[1] + rows.double.shape[1]


@subroutine
def _cell(rows: Rows, row: int, column: int) -> float:
    if rows.double.shape[1]:
        return rows.double[row, column]
    return np.float64(rows.single[row, column])


@subroutine
def _scale_and_length(rows: Rows, row: int) -> tuple[float, float]:
    """A power of two that keeps the row's squares in range, and the length so scaled."""
    scale = 1.0
    while True:
        total = 0.0
        for column in range(_width(rows)):
            value = _cell(rows, row, column) * scale
            total += value * value
        if scale != 1.0 or 1e-200 < total < 1e200:
            return scale, math.sqrt(total)
        scale = 2.0**600 if total < 1 else 2.0**-600


@subroutine
def _cosine(a: Rows, i: int, b: Rows, j: int) -> float:
    scale_a, length_a = _scale_and_length(a, i)
    scale_b, length_b = _scale_and_length(b, j)
    if length_a == 0 or length_b == 0:
        return 1.0
    total = 0.0
    for column in range(_width(a)):
        gap = _cell(a, i, column) * scale_a / length_a - _cell(b, j, column) * scale_b / length_b
        total += gap * gap
    return total / 2


@subroutine
def _haversine(lat1: float, lon1: float, lat2: float, lon2: float) -> float:
    north, east = math.sin((lat2 - lat1) / 2), math.sin((lon2 - lon1) / 2)
    square = north * north + math.cos(lat1) * math.cos(lat2) * (east * east)
    # A pole rounded to float32 lies just past 90°, where the cosine is negative.
    return 2 * math.asin(math.sqrt(0.0 if square < 0 else 1.0 if square > 1 else square))


@subroutine
def measure(formula: int, a: Rows, i: int, b: Rows, j: int) -> float:
    """The distance from row i of `a` to row j of `b`."""
    if formula == EUCLIDEAN:
        total = 0.0
        for column in range(_width(a)):
            gap = _cell(a, i, column) - _cell(b, j, column)
            total += gap * gap
        return math.sqrt(total)
    if formula == COSINE:
        return _cosine(a, i, b, j)
    unit, radius = (RADIANS_PER_DEGREE, EARTH_RADIUS_M) if formula == GEO else (1.0, 1.0)
    lat1, lon1 = _cell(a, i, 0) * unit, _cell(a, i, 1) * unit
    return radius * _haversine(lat1, lon1, _cell(b, j, 0) * unit, _cell(b, j, 1) * unit)


@kernel
def measure_pairs(formula: int, a: Rows, i: Array, b: Rows, j: Array, out: Doubles) -> None:
    for pair in range(len(out)):
        out[pair] = measure(formula, a, i[pair], b, j[pair])
