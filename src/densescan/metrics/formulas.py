"""The reference formulas, which alone decide a pair that lies close to eps.

float64, direct differences, summed in column order, with no fused multiply-add.
"""

import math
from typing import NamedTuple

import numpy as np

from densescan.metrics.cells import CELL_TYPES, read_cell, read_cells
from densescan.runtime.arrays import Array, Doubles, frozen
from densescan.runtime.jit.compiler import inline, subroutine
from densescan.runtime.jit.lanes import LANES, Vector, add_in_order, magnitude
from densescan.runtime.jit.machine import lanes_in

Numbers = Vector  # One number, or a vector of them.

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
    """The user's matrix in any of CELL_TYPES, as one compiled type."""

    raw: Array  # [row, byte]
    kind: int  # Its place in CELL_TYPES.
    width: int


def as_rows(X: Array) -> Rows:
    return Rows(frozen(X.view(np.uint8)), CELL_TYPES.index(X.dtype), X.shape[1])


@inline
def cell(rows: Rows, row: int, column: int) -> float:
    return read_cell(rows.raw, rows.kind, row, column)


@inline
def _cells(rows: Rows, row: int, column: int) -> Vector:
    return read_cells(rows.raw, rows.kind, row, column)


@inline
def _tail(rows: Rows) -> int:
    """The first column that lies in no whole vector."""
    return rows.width & -LANES


@inline
def _gap(formula: Formula, a: Rows, i: int, b: Rows, j: int, column: int) -> float:
    here, there = cell(a, i, column), cell(b, j, column)
    if len(formula.periods) == 0:
        return abs(here - there)
    period = formula.periods[column]
    gap = np.fmod(abs(np.fmod(here, period) - np.fmod(there, period)), period)
    return period - gap if period - gap < gap else gap


@inline
def _summed_gaps(a: Rows, i: int, b: Rows, j: int, squared: bool) -> float:
    """The usual cases, spared the general loop's branches."""
    total = 0.0
    for column in range(0, _tail(a), LANES):
        gaps = _cells(a, i, column) - _cells(b, j, column)
        total = add_in_order(total, gaps * gaps if squared else magnitude(gaps))
    for column in range(_tail(a), a.width):
        gap = cell(a, i, column) - cell(b, j, column)
        total += gap * gap if squared else abs(gap)
    return total


@subroutine
def _minkowski(formula: Formula, a: Rows, i: int, b: Rows, j: int) -> float:
    """Any member of the family. A general power is taken of gaps divided by the largest."""
    kind, weighted = formula.kind, len(formula.weights) > 0
    total = largest = 0.0
    for column in range(a.width):
        gap = _gap(formula, a, i, b, j, column)
        weight = formula.weights[column] if weighted else 1.0
        if weight > 0:
            largest = gap if gap > largest else largest
            term = gap if kind == MANHATTAN else gap * gap
            total += term / weight if kind == SEUCLIDEAN else term * weight
    if kind == MINKOWSKI and 0 < largest < math.inf:
        total = 0.0
        for column in range(a.width):
            weight = formula.weights[column] if weighted else 1.0
            if weight > 0:
                total += weight * (_gap(formula, a, i, b, j, column) / largest) ** formula.power
        return largest * total ** (1 / formula.power)
    if kind in (CHEBYSHEV, MINKOWSKI):
        return largest
    return total if kind in (SQEUCLIDEAN, MANHATTAN) else math.sqrt(total)


class Shift(NamedTuple):
    """A row's direction is that of `(cell - first - mean) * scale`.

    Subtracting the first cell makes a constant row exactly zero. The scale is a power of two, and
    1 unless squares would leave the range of floats.
    """

    first: float
    mean: float
    scale: float


@inline
def _shifted(cells: Numbers, shift: Shift) -> Numbers:
    return (cells - shift.first - shift.mean) * shift.scale


@inline
def _power(values: Numbers, squared: bool) -> Numbers:
    return values * values if squared else values


@inline
def _sums(
    a: Rows, i: int, shift_a: Shift, b: Rows, j: int, shift_b: Shift, squared: bool
) -> tuple[float, float]:
    """Of two shifted rows at once, because each addition must wait for the one before it."""
    sum_a = sum_b = 0.0
    for column in range(0, _tail(a), LANES):
        sum_a = add_in_order(sum_a, _power(_shifted(_cells(a, i, column), shift_a), squared))
        sum_b = add_in_order(sum_b, _power(_shifted(_cells(b, j, column), shift_b), squared))
    for column in range(_tail(a), a.width):
        sum_a += _power(_shifted(cell(a, i, column), shift_a), squared)
        sum_b += _power(_shifted(cell(b, j, column), shift_b), squared)
    return sum_a, sum_b


@inline
def _scale(squares: float) -> float:
    if 1e-200 < squares < 1e200:
        return 1.0
    return 2.0**600 if squares < 1 else 2.0**-600


@inline
def _unit_gap_squared(
    here: Numbers, shift_a: Shift, length_a: float, there: Numbers, shift_b: Shift, length_b: float
) -> Numbers:
    gap = _shifted(here, shift_a) / length_a - _shifted(there, shift_b) / length_b
    return gap * gap


@subroutine
def _cosine(a: Rows, i: int, b: Rows, j: int, centred: bool) -> float:
    shift_a = shift_b = Shift(0.0, 0.0, 1.0)
    if centred:
        shift_a, shift_b = Shift(cell(a, i, 0), 0.0, 1.0), Shift(cell(b, j, 0), 0.0, 1.0)
        sum_a, sum_b = _sums(a, i, shift_a, b, j, shift_b, False)
        shift_a = Shift(shift_a.first, sum_a / a.width, 1.0)
        shift_b = Shift(shift_b.first, sum_b / a.width, 1.0)
    for _ in range(2):
        sum_a, sum_b = _sums(a, i, shift_a, b, j, shift_b, True)
        if shift_a.scale != 1 or shift_b.scale != 1 or _scale(sum_a) == _scale(sum_b) == 1:
            break
        shift_a = Shift(shift_a.first, shift_a.mean, _scale(sum_a))
        shift_b = Shift(shift_b.first, shift_b.mean, _scale(sum_b))
    if sum_a == 0 or sum_b == 0:
        return ZERO_ROW_DISTANCE
    total, length_a, length_b = 0.0, math.sqrt(sum_a), math.sqrt(sum_b)
    for column in range(0, _tail(a), LANES):
        these, those = _cells(a, i, column), _cells(b, j, column)
        terms = _unit_gap_squared(these, shift_a, length_a, those, shift_b, length_b)
        total = add_in_order(total, terms)
    for column in range(_tail(a), a.width):
        here, there = cell(a, i, column), cell(b, j, column)
        total += _unit_gap_squared(here, shift_a, length_a, there, shift_b, length_b)
    return total / 2


@subroutine
def _haversine(a: Rows, i: int, b: Rows, j: int, radians_per_unit: float) -> float:
    lat1, lon1 = cell(a, i, 0) * radians_per_unit, cell(a, i, 1) * radians_per_unit
    lat2, lon2 = cell(b, j, 0) * radians_per_unit, cell(b, j, 1) * radians_per_unit
    north, east = math.sin((lat2 - lat1) / 2), math.sin((lon2 - lon1) / 2)
    square = north * north + math.cos(lat1) * math.cos(lat2) * (east * east)
    # A pole rounded to float32 lies just past 90°, where the cosine is negative.
    return 2 * math.asin(math.sqrt(0.0 if square < 0 else 1.0 if square > 1 else square))


@subroutine
def _jaccard(a: Rows, i: int, b: Rows, j: int) -> float:
    differing = union = 0
    for column in range(0, _tail(a), LANES):
        set_a, set_b = _cells(a, i, column) != 0, _cells(b, j, column) != 0
        differing += lanes_in(set_a ^ set_b)
        union += lanes_in(set_a | set_b)
    for column in range(_tail(a), a.width):
        in_a, in_b = cell(a, i, column) != 0, cell(b, j, column) != 0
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
    for column in range(a.width):
        total += column_term(kind, cell(a, i, column), cell(b, j, column))
    return total


@subroutine
def _mahalanobis(inverse: Doubles, a: Rows, i: int, b: Rows, j: int) -> float:
    total, width = 0.0, a.width
    for column in range(width):
        weights, mixed = inverse[column * width :], 0.0
        for other in range(width):
            mixed += weights[other] * (cell(a, i, other) - cell(b, j, other))
        total += (cell(a, i, column) - cell(b, j, column)) * mixed
    return math.sqrt(total) if total > 0 else 0.0  # Only underflow can make it negative.


@inline
def measure(formula: Formula, a: Rows, i: int, b: Rows, j: int) -> float:
    """The distance from row i of `a` to row j of `b`."""
    kind = formula.kind
    if len(formula.weights) + len(formula.periods) == 0:
        if kind in (EUCLIDEAN, SQEUCLIDEAN):
            total = _summed_gaps(a, i, b, j, True)
            return math.sqrt(total) if kind == EUCLIDEAN else total
        if kind == MANHATTAN:
            return _summed_gaps(a, i, b, j, False)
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
        return _summed_terms(HAMMING, a, i, b, j) / a.width
    if kind == CANBERRA:
        return _summed_terms(CANBERRA, a, i, b, j)
    if kind == MAHALANOBIS:
        return _mahalanobis(formula.weights, a, i, b, j)
    raise NotImplementedError("`measure` in metrics/formulas.py has no formula of this kind.")
