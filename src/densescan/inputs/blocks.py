"""Work on a matrix a part at a time, so that no temporary array is as large as the whole."""

import math
from collections.abc import Callable

import numpy as np

from densescan.runtime.arrays import Array, Doubles

_BLOCK_CELLS = 2**17
_BLOCK_COLUMNS = 16
_HALF_INFINITY, _HALF_SIGN = 0x7C00, 0x8000


def row_blocks(n_rows: int, width: int, least_rows: int = 1) -> list[slice]:
    """At least one, so that no rows still give a result of the right type."""
    step = max(_BLOCK_CELLS // max(width, 1), least_rows)
    return [slice(start, start + step) for start in range(0, max(n_rows, 1), step)]


def by_rows(function: Callable[[Array], Array], X: Array) -> Array:
    """`function(X)`, where that treats each row on its own."""
    first, *others = row_blocks(*X.shape)
    head = function(X[first])
    out = np.empty((len(X), *head.shape[1:]), head.dtype)
    out[first] = head
    for block in others:
        out[block] = function(X[block])
    return out


def by_columns(statistic: Callable[[Doubles], Array], X: Array) -> Array:
    """`statistic` of X as float64, where that gives a number for each column."""
    parts = np.array_split(X, max(X.shape[1] // _BLOCK_COLUMNS, 1), axis=1)
    return np.concatenate([statistic(np.ascontiguousarray(part, np.float64)) for part in parts])


def all_finite(values: Array) -> bool:
    if values.dtype.kind != "f" or values.size == 0:
        return True
    if values.dtype == np.float16:  # NumPy compares these one by one, but their bits as vectors.
        positive, negative = values.view(np.int16).max(), values.view(np.uint16).max()
        return bool(positive < _HALF_INFINITY and negative < _HALF_SIGN | _HALF_INFINITY)
    return math.isfinite(values.min()) and math.isfinite(values.max())


def rows_with(test: Callable[[Array], Array], X: Array) -> Array:
    """Flags for the rows in which any cell passes the test."""
    return by_rows(lambda rows: np.asarray(test(rows).any(axis=1)), X)
