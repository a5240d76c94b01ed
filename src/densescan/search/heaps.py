"""Tells from a sample whether the rows come in heaps of identical ones."""

import math

import numpy as np

from densescan.runtime.arrays import Array, Int64s, sample_rows

HEAVY = 64  # The mean number of copies of a row from which heaps are worth looking for.
MIXER = 0x61C8864680B583EB
_NO_ROWS = np.empty(0, np.int64)


def heap_sample(n_rows: int) -> Int64s:
    """The rows that `shows_heaps` needs, or none if the input is too small to matter."""
    return sample_rows(n_rows, math.isqrt(n_rows // 4)) if n_rows >= HEAVY**2 // 4 else _NO_ROWS


def shows_heaps(sample: Array, n_rows: int) -> bool:
    # Among m of n rows with h copies each, about m²h / 2n pairs are equal.
    words = sample.view(np.uint32)
    multipliers = np.cumprod(np.full(words.shape[1], MIXER, np.uint64))
    codes = np.sort(words @ multipliers)
    equal_pairs = (np.arange(len(codes)) - codes.searchsorted(codes)).sum()
    return bool(2 * n_rows * equal_pairs >= HEAVY * len(codes) ** 2)
