"""Orders that cut the widest axis at medians (k-d tree) or into slabs (sort-tile-recursive).

An order is an array of keys whose low bits are row numbers. The high bits hold whatever is being
sorted by, so NumPy's vectorised sort and selection do all of the moving.
"""

import functools
import itertools
from collections.abc import Callable

import numpy as np

from densescan.runtime.arrays import Doubles, Keys
from densescan.runtime.jit.compiler import inline, kernel
from densescan.runtime.jit.lanes import LANE_BITS, LANES
from densescan.runtime.jit.machine import float_bits, signed
from densescan.runtime.threads import ThreadPool

_SAMPLE = 32
_FITS_IN_CACHE = 2**16
_WORK_PER_KEY = 4


def row_mask(n_rows: int) -> int:
    """The bits of a key that hold its row."""
    return 2 ** (n_rows - 1).bit_length() - 1


@inline
def _widest_axis(points: Doubles, keys: Keys, mask: int, start: int, count: int) -> int:
    samples = _SAMPLE if count > _SAMPLE else count
    step, first = count // samples, signed(keys[start]) & mask
    widest, widest_variance = 0, 0.0
    for axis in range(points.shape[1]):
        total = squares = 0.0
        for sample in range(samples):
            gap = points[signed(keys[start + sample * step]) & mask, axis] - points[first, axis]
            total += gap
            squares += gap * gap
        variance = squares * samples - total * total
        if not variance <= widest_variance:  # Overflow counts as wide.
            widest, widest_variance = axis, variance
    return widest


@kernel
def _key_by_widest_axis(points: Doubles, keys: Keys, mask: int, size: int) -> None:
    for start in range(0, len(keys), size):
        count = size if start + size <= len(keys) else len(keys) - start
        axis = _widest_axis(points, keys, mask, start, count)
        # Keys keep only a float's leading bits, so measure from a point of this very run.
        origin = points[signed(keys[start + count // 2]) & mask, axis]
        for at in range(start, start + count):
            row = signed(keys[at]) & mask
            bits = float_bits(points[row, axis] - origin)
            ascending = bits ^ (bits >> 63 | 1 << 63)
            keys[at] = ascending & ~mask | row


def _cut(points: Doubles, keys: Keys, size: int, piece: int) -> None:
    """Cut each run of `size` keys into pieces along its own widest axis."""
    _key_by_widest_axis(points, keys, row_mask(len(points)), size)
    whole = len(keys) - len(keys) % size
    for runs in (keys[:whole].reshape(-1, size), keys[whole:]):
        if runs.size == 0 or runs.shape[-1] <= piece:
            continue
        if size == 2 * piece:
            runs.partition(piece)
        else:
            runs.sort()


def _cut_runs(points: Doubles, keys: Keys, sizes: list[int], first: int, last: int) -> None:
    for start in range(first * sizes[0], last * sizes[0], sizes[0]):
        for size, piece in itertools.pairwise(sizes):
            _cut(points, keys[start : start + sizes[0]], size, piece)


def _cut_into_leaves(
    points: Doubles, keys: Keys, pool: ThreadPool, piece_of: Callable[[int], int]
) -> None:
    """Sizes are powers of two, so that every cut falls between nodes of the tree."""
    sizes = [LANES << ((len(keys) - 1) // LANES).bit_length()]
    while sizes[-1] > LANES:
        sizes.append(piece_of(sizes[-1]))
    threads = pool.threads_for(len(keys) * len(sizes) * _WORK_PER_KEY)
    # Large runs are shared out again after each cut; a small one is finished by one thread.
    small = _FITS_IN_CACHE if threads == 1 else min(_FITS_IN_CACHE, len(keys) // threads)
    while len(sizes) > 1:
        depth = 1 if sizes[0] > small else len(sizes) - 1
        task = functools.partial(_cut_runs, points, keys, sizes[: depth + 1])
        pool.split(task, -(-len(keys) // sizes[0]), sizes[0] * depth * _WORK_PER_KEY)
        sizes = sizes[depth:]


def split_at_medians(points: Doubles, keys: Keys, pool: ThreadPool) -> None:
    _cut_into_leaves(points, keys, pool, lambda size: size // 2)


def kd_order(points: Doubles, radius: float, pool: ThreadPool) -> Keys:
    """The order of a k-d tree. `radius` is unused: all orders take the same arguments."""
    keys = np.arange(len(points), dtype=np.uint64)
    split_at_medians(points, keys, pool)
    return keys


def tile_order(points: Doubles, radius: float, pool: ThreadPool) -> Keys:
    """The order of a sort-tile-recursive R-tree, which tiles each node with its 32 children."""
    bits_per_axis = -(-LANE_BITS // points.shape[1])

    def slab(size: int) -> int:
        bits_to_child = (size.bit_length() - 2) % LANE_BITS + 1
        return size >> min(bits_per_axis, bits_to_child)

    keys = np.arange(len(points), dtype=np.uint64)
    _cut_into_leaves(points, keys, pool, slab)
    return keys
