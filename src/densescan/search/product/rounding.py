"""Rounds rows to small integers, and measures how far that moves each."""

from typing import NamedTuple

import numpy as np

from densescan.runtime.arrays import Array, Int32s, Singles
from densescan.runtime.jit.compiler import kernel
from densescan.runtime.jit.dots import BYTES, SHORTS, Dot
from densescan.runtime.jit.lanes import (
    LANES,
    convert,
    larger,
    largest_of,
    load,
    magnitude,
    multiply_add,
    spread,
    store,
    sum_of,
)
from densescan.search.tree.boxes import LEAST_SLACK

# The longest row of codes. Rounding adds under 1,000, and any dot product then fits an int32.
_LONGEST = 45_000
_LEAST_STEP = 1e-18  # The product of two does not underflow.
_WHOLE = np.float32(1.5 * 2**23)  # A float32 of this size has no fraction.


class Rounded(NamedTuple):
    """Row i is about `codes[i] * steps[i]`."""

    codes: Array  # [row, column]: int8 or int16, padded with zeros to whole vectors
    steps: Singles
    errors: Singles  # No less than the length of what rounding changed.
    lengths: Singles  # No less than the row's length, before or after.
    sums: Int32s  # Of the codes...
    squares: Int32s  # ...and of their squares.

    @classmethod
    def empty(cls, codes: Array) -> "Rounded":
        steps, errors, lengths = np.empty((3, len(codes)), np.float32)
        return cls(codes, steps, errors, lengths, *np.empty((2, len(codes)), np.int32))

    def part(self, rows: slice) -> "Rounded":
        return Rounded._make(each[rows] for each in self)


def dot_for(dtype: object) -> Dot:
    return BYTES if dtype == np.int8 else SHORTS


@kernel
def _round_rows(rows: Singles, limit: int, out: Rounded) -> None:
    for row in range(len(rows)):
        peak = square = lost = spread(np.float32(0))
        for column in range(0, out.codes.shape[1], LANES):
            values = load(rows, (row, column))
            peak, square = larger(peak, magnitude(values)), multiply_add(values, values, square)
        length = np.sqrt(sum_of(square))
        step = np.float32(max(largest_of(peak) / limit, length / _LONGEST, _LEAST_STEP))
        total = squares = spread(np.int32(0))
        for column in range(0, out.codes.shape[1], LANES):
            values = load(rows, (row, column))
            whole = multiply_add(values, 1 / step, _WHOLE) - _WHOLE
            codes, change = convert(whole, np.int32), multiply_add(whole, -step, values)
            store(out.codes, (row, column), convert(codes, out.codes.dtype))
            total, squares = total + codes, squares + codes * codes
            lost = multiply_add(change, change, lost)
        # The sums round by under 1%, and each change by a roundoff of its cell.
        error = 1.01 * np.sqrt(sum_of(lost)) + 2.0**-22 * length + LEAST_SLACK
        out.steps[row], out.errors[row], out.lengths[row] = step, error, 1.01 * length + error
        out.sums[row], out.squares[row] = sum_of(total), sum_of(squares)


def round_rows(rows: Singles, out: Rounded) -> Rounded:
    """Round as many of the first columns as `out` has."""
    _round_rows(rows, dot_for(out.codes.dtype).limit, out)
    return out


@np.errstate(all="ignore")
def typical_error(rows: Singles, dtype: object) -> float:
    """Of rounding such rows, as a share of their length."""
    peaks = np.abs(rows).max(axis=1) / np.sqrt(np.vecdot(rows, rows))
    peak = np.sort(np.fmin(peaks, 1))[len(rows) // 2]
    return error_at_peak(float(peak), rows.shape[1], dtype)


def error_at_peak(peak: float, width: int, dtype: object) -> float:
    """The same, given a row's largest cell as a share of its length."""
    return max(peak / dot_for(dtype).limit, 1 / _LONGEST) * (width / 12) ** 0.5
