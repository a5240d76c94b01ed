"""The order of a Hilbert curve through a grid: one sort, and the quickest tree to build."""

import functools
import math

import numpy as np

from densescan.runtime.arrays import Array, Doubles, Int64s, Keys, aligned, sample_rows, unshared
from densescan.runtime.jit.compiler import inline, kernel
from densescan.runtime.jit.lanes import (
    LANES,
    Vector,
    convert,
    lane_numbers,
    larger,
    load,
    smaller,
    spread,
    store,
    where,
    whole_vectors,
)
from densescan.runtime.threads import ThreadPool
from densescan.search.tree.kd_order import row_mask, split_at_medians

_MAX_AXES = 8
_SAMPLE = 512
_STRAYS = 128  # One sampled row in this many, at each end of an axis, may fall off the grid.
_CROWD = 128
_STRETCH = 2**14
_LONGEST_SORT = 2**23


@inline
def _hilbert_code(cells: Array, bits: int) -> Vector:
    """Skilling's method ("Programming the Hilbert curve", 2004), one bit of each axis a step."""
    code = spread(0)
    head = load(cells, (0, 0))
    parity = spread(0)
    for bit in range(bits - 1, -1, -1):
        below = (1 << bit) - 1
        high = head & 1 << bit != 0
        head = where(high, head ^ below, head)
        parity = where(high, parity ^ 1, parity)
        code = code << 1 | parity
        for axis in range(1, len(cells)):
            cell = load(cells, (axis, 0))
            high = cell & 1 << bit != 0
            swap = where(high, 0, (head ^ cell) & below)
            head = head ^ where(high, below, swap)
            store(cells, (axis, 0), cell ^ swap)
            parity = where(high, parity ^ 1, parity)
            code = code << 1 | parity
    return code


@kernel
def _fill_keys(
    points: Doubles,
    axes: Int64s,
    corner: Doubles,
    cells_per_unit: float,
    bits: int,
    row_bits: int,
    column: Doubles,
    cells: Array,
    keys: Keys,
    start: int,
    stop: int,
) -> None:
    for first in range(start * LANES, stop * LANES, LANES):
        count = LANES if first + LANES <= len(points) else len(points) - first
        for axis in range(len(axes)):
            source = axes[axis]
            for lane in range(count):
                column[axis, lane] = points[first + lane, source]
        for axis in range(len(axes)):
            cell = (load(column, (axis, 0)) - corner[axis]) * cells_per_unit
            store(cells, (axis, 0), convert(smaller(larger(cell, 0), (1 << bits) - 1), np.int32))
        rows = convert(lane_numbers(), np.int64) + first
        store(keys, first, _hilbert_code(cells, bits) << row_bits | rows)


def _sort(keys: Keys, pool: ThreadPool) -> None:
    """Sort in place, on several threads: first partition at medians, then sort each piece."""
    threads = pool.threads_for(len(keys) * 3)
    pieces = [keys]
    while len(pieces) < threads or len(pieces[0]) > _LONGEST_SORT:
        pool.run([functools.partial(piece.partition, len(piece) // 2) for piece in pieces], threads)
        pieces = [half for piece in pieces for half in np.split(piece, [len(piece) // 2])]
    pool.run([piece.sort for piece in pieces], threads)


def _split_crowded_cells(points: Doubles, keys: Keys, radius: float, pool: ThreadPool) -> None:
    """Order by medians the stretches in which many far-apart points share one cell of the grid."""
    mask = row_mask(len(points))
    probes = keys[:: _CROWD // 2]
    crowded = np.flatnonzero(probes[2:] ^ probes[:-2] <= mask)
    if len(crowded) == 0:
        return
    first, second = (points[probes[crowded + step] & mask] for step in (0, 1))
    crowded = crowded[(np.abs(first - second) > radius / 2).any(axis=1)]
    stretches = np.zeros(len(keys) // _STRETCH + 1, bool)
    for step in (0, 2):
        stretches[(crowded + step) * (_CROWD // 2) // _STRETCH] = True
    edges = np.flatnonzero(np.diff(stretches, prepend=False, append=False)) * _STRETCH
    for start, stop in edges.reshape(-1, 2):
        if start < len(keys):
            split_at_medians(points, keys[start:stop], pool)


@np.errstate(all="ignore")  # An overflow only makes for a poor order.
def grid_order(points: Doubles, radius: float, pool: ThreadPool) -> Keys:
    """Keys in the order of the curve, on a grid that is fitted to a sample of the points."""
    sample = np.sort(points.take(sample_rows(len(points), _SAMPLE), axis=0), axis=0)
    low, high = sample[len(sample) // _STRAYS], sample[-1 - len(sample) // _STRAYS]
    spans = high - low
    axes = np.argsort(-spans)[:_MAX_AXES]
    widest = float(spans[axes[0]])
    side = 2 * widest if radius < widest < 1e300 else 2 * radius

    # Cells finer than both the radius and the typical spacing would order nothing that matters.
    row_bits = row_mask(len(points)).bit_length()
    useful_bits = max(math.log2(side) - math.log2(radius), row_bits / len(axes)) + 3
    bits = min(int(useful_bits), (64 - row_bits) // len(axes), 30)
    corner = low[axes] - side / 4
    keys = aligned((whole_vectors(len(points)),), np.uint64)

    def fill(start: int, stop: int) -> None:
        column, cells = [unshared((len(axes), LANES), dtype) for dtype in (np.float64, np.int32)]
        _fill_keys(
            points, axes, corner, 2**bits / side, bits, row_bits, column, cells, keys, start, stop
        )

    pool.split(fill, len(keys) // LANES, 3 * LANES)
    keys = keys[: len(points)]
    _sort(keys, pool)
    _split_crowded_cells(points, keys, radius, pool)
    return keys
