"""Array types, and the few ways in which kernels want their arrays laid out."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Matrix = Any  # A 2-D array, or a scipy.sparse matrix in CSR form.
Doubles = NDArray[np.float64]
Singles = NDArray[np.float32]
Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]
Masks = NDArray[np.uint32]
Keys = NDArray[np.uint64]

CACHE_LINE = 64
_WORTH_ALIGNING = 4096


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An uninitialised array that starts on a cache line, so no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _WORTH_ALIGNING:
        return np.empty(shape, dtype)
    raw = np.empty(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % CACHE_LINE)


def unshared(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Zeroed scratch for one thread, on cache lines that no other array touches."""
    raw = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + 4 * CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, CACHE_LINE + -raw.ctypes.data % CACHE_LINE)


def frozen(array: Array) -> Array:
    """A read-only view. Numba compiles read-only and writable arguments separately."""
    view = array.view()
    view.flags.writeable = False
    return view


def sample_rows(count: int, size: int) -> Int64s:
    """Up to `size` of `count` rows, evenly spread, at steps that no periodic data can match."""
    if count <= size:
        return np.arange(count)
    steps = np.arange(size)
    jitter = steps * ((math.sqrt(5) - 1) / 2) % 1
    return ((steps + jitter) * (count / size)).astype(np.int64)


def as_masks(flags: Array) -> Masks:
    """Pack flags into 32-bit masks, one bit for each."""
    return np.packbits(flags, bitorder="little").view("<u4")


def as_flags(masks: Masks) -> Array:
    return np.unpackbits(masks.view(np.uint8), bitorder="little").view(bool)
