"""The reference formulas, which alone decide a pair that lies close to eps.

float64, direct differences, summed in column order, with no fused multiply-add.
"""

import math
from typing import NamedTuple

import numpy as np

from densescan.runtime.arrays import Array, Doubles, Singles, frozen
from densescan.runtime.jit.compiler import inline, subroutine

EARTH_RADIUS_M = 6_371_008.8
RADIANS_PER_DEGREE = math.pi / 180

DOUBLE_ROUNDOFF = 2.0**-53

# The kinds of formula. Their order means nothing.
EUCLIDEAN, SQEUCLIDEAN, SEUCLIDEAN, MANHATTAN, CHEBYSHEV, MINKOWSKI = range(6)
COSINE, CORRELATION, HAVERSINE, GEO = range(6, 10)
JACCARD, HAMMING, CANBERRA, MAHALANOBIS = range(10, 14)

ZERO_ROW_DISTANCE = 1.0  # Under cosine and correlation, from a row with no direction to any other.


class Formula(NamedTuple):
    """A run-time choice, so that one compiled search serves every metric."""

    kind: int
    power: float = 2.0
    weights: Doubles = np.empty(0)  # [column], or empty; SEUCLIDEAN's V; MAHALANOBIS's VI, flat
    periods: Doubles = np.empty(0)  # [column], or empty; infinite for an open axis


class Rows(NamedTuple):
    """The user's matrix in either precision, as one compiled type. The other field is empty."""

    single: Singles
    double: Doubles


_NO_ROWS = Rows(frozen(np.empty((0, 0), np.float32)), frozen(np.empty((0, 0))))


def as_rows(X: Array) -> Rows:
    if X.dtype == np.float32:
        return Rows(frozen(X), _NO_ROWS.double)
    return Rows(_NO_ROWS.single, frozen(X))


@inline
def _width(rows: Rows) -> int:
    return rows.single.shape[1] + rows.double.shape[1]


@inline
def _cell(rows: Rows, row: int, column: int) -> float:
    if rows.double.shape[1]:
        return rows.double[row, column]
    return np.float64(rows.single[row, column])


@inline
def _gap(formula: Formula, a: Rows, i: int, b: Rows, j: int, column: int) -> float:
    here, there = _cell(a, i, column), _cell(b, j, column)
    if len(formula.periods) == 0:
        return abs(here - there)
    period = formula.periods[column]
    gap = np.fmod(abs(np.fmod(here, period) - np.fmod(there, period)), period)
    return period - gap if period - gap < gap else gap


@subroutine
def _minkowski(formula: Formula, a: Rows, i: int, b: Rows, j: int) -> float:
    """Any member of the family. A general power is taken of gaps divided by the largest."""
    kind, weighted = formula.kind, len(formula.weights) > 0
    total = largest = 0.0
    for column in range(_width(a)):
        gap = _gap(formula, a, i, b, j, column)
        weight = formula.weights[column] if weighted else 1.0
        if weight > 0:
            largest = gap if gap > largest else largest
            term = gap if kind == MANHATTAN else gap * gap
            total += term / weight if kind == SEUCLIDEAN else term * weight
    if kind == MINKOWSKI and 0 < largest < math.inf:
        total = 0.0
        for column in range(_width(a)):
            weight = formula.weights[column] if weighted else 1.0
            if weight > 0:
                total += weight * (_gap(formula, a, i, b, j, column) / largest) ** formula.power
        return largest * total ** (1 / formula.power)
    if kind in (CHEBYSHEV, MINKOWSKI):
        return largest
    return total if kind in (SQEUCLIDEAN, MANHATTAN) else math.sqrt(total)


@subroutine
def _direction(rows: Rows, row: int, centred: bool) -> tuple[float, float, float, float]:
    """The row's unit vector is `(cell - first - mean) * scale / length`.

    Subtracting the first cell makes a constant row exactly zero. The scale is a power of two, and
    1 unless squares would leave the range of floats.
    """
    first, mean, scale = _cell(rows, row, 0) if centred else 0.0, 0.0, 1.0
    for column in range(_width(rows) if centred else 0):
        mean += _cell(rows, row, column) - first
    mean /= _width(rows) if centred else 1
    while True:
        total = 0.0
        for column in range(_width(rows)):
            value = (_cell(rows, row, column) - first - mean) * scale
            total += value * value
        if scale != 1.0 or 1e-200 < total < 1e200:
            return first, mean, scale, math.sqrt(total)
        scale = 2.0**600 if total < 1 else 2.0**-600


@subroutine
def _cosine(a: Rows, i: int, b: Rows, j: int, centred: bool) -> float:
    first_a, mean_a, scale_a, length_a = _direction(a, i, centred)
    first_b, mean_b, scale_b, length_b = _direction(b, j, centred)
    if length_a == 0 or length_b == 0:
        return ZERO_ROW_DISTANCE
    total = 0.0
    for column in range(_width(a)):
        gap = (_cell(a, i, column) - first_a - mean_a) * scale_a / length_a
        gap -= (_cell(b, j, column) - first_b - mean_b) * scale_b / length_b
        total += gap * gap
    return total / 2


@subroutine
def _haversine(a: Rows, i: int, b: Rows, j: int, radians_per_unit: float) -> float:
    lat1, lon1 = _cell(a, i, 0) * radians_per_unit, _cell(a, i, 1) * radians_per_unit
    lat2, lon2 = _cell(b, j, 0) * radians_per_unit, _cell(b, j, 1) * radians_per_unit
    north, east = math.sin((lat2 - lat1) / 2), math.sin((lon2 - lon1) / 2)
    square = north * north + math.cos(lat1) * math.cos(lat2) * (east * east)
    # A pole rounded to float32 lies just past 90°, where the cosine is negative.
    return 2 * math.asin(math.sqrt(0.0 if square < 0 else 1.0 if square > 1 else square))


@subroutine
def _jaccard(a: Rows, i: int, b: Rows, j: int) -> float:
    differing = union = 0
    for column in range(_width(a)):
        in_a, in_b = _cell(a, i, column) != 0, _cell(b, j, column) != 0
        differing += in_a ^ in_b
        union += in_a | in_b
    return differing / union if union else 0.0


@inline
def column_term(kind: int, here: float, there: float) -> float:
    """One column's share of the Hamming or the Canberra distance."""
    if kind == HAMMING:
        return 1.0 if here != there else 0.0
    size = abs(here) + abs(there)
    return abs(here - there) / (size if size else 1.0)


@inline
def _summed_terms(kind: int, a: Rows, i: int, b: Rows, j: int) -> float:
    total = 0.0
    for column in range(_width(a)):
        total += column_term(kind, _cell(a, i, column), _cell(b, j, column))
    return total


@subroutine
def _mahalanobis(inverse: Doubles, a: Rows, i: int, b: Rows, j: int) -> float:
    total, width = 0.0, _width(a)
    for column in range(width):
        weights, mixed = inverse[column * width :], 0.0
        for other in range(width):
            mixed += weights[other] * (_cell(a, i, other) - _cell(b, j, other))
        total += (_cell(a, i, column) - _cell(b, j, column)) * mixed
    return math.sqrt(total) if total > 0 else 0.0  # Only underflow can make it negative.


@inline
def measure(formula: Formula, a: Rows, i: int, b: Rows, j: int) -> float:
    """The distance from row i of `a` to row j of `b`."""
    kind = formula.kind
    if kind == EUCLIDEAN and len(formula.weights) + len(formula.periods) == 0:
        total = 0.0  # The usual case, spared the general loop's branches.
        for column in range(_width(a)):
            gap = _cell(a, i, column) - _cell(b, j, column)
            total += gap * gap
        return math.sqrt(total)
    if kind in (EUCLIDEAN, SQEUCLIDEAN, SEUCLIDEAN, MANHATTAN, CHEBYSHEV, MINKOWSKI):
        return _minkowski(formula, a, i, b, j)
    if kind in (COSINE, CORRELATION):
        return _cosine(a, i, b, j, kind == CORRELATION)
    if kind == HAVERSINE:
        return _haversine(a, i, b, j, 1.0)
    if kind == GEO:
        return EARTH_RADIUS_M * _haversine(a, i, b, j, RADIANS_PER_DEGREE)
    if kind == JACCARD:
        return _jaccard(a, i, b, j)
    if kind == HAMMING:
        return _summed_terms(HAMMING, a, i, b, j) / _width(a)
    if kind == CANBERRA:
        return _summed_terms(CANBERRA, a, i, b, j)
    if kind == MAHALANOBIS:
        return _mahalanobis(formula.weights, a, i, b, j)
    raise NotImplementedError("`measure` in metrics/formulas.py has no formula of this kind.")
