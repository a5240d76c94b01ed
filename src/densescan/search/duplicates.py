"""Finds duplicate rows, so that one weighted row can stand for all its copies."""

import math
from typing import NamedTuple

import numpy as np

from densescan.inputs.constraints import Constraints
from densescan.runtime.arrays import Array, Int32s, Int64s, frozen, sample_rows
from densescan.runtime.jit.compiler import kernel
from densescan.runtime.threads import ThreadPool

_LARGEST_TABLE_BITS = 18
HEAVY = 64  # The mean number of copies of a row from which duplicates are worth looking for.
MIXER = 0x61C8864680B583EB
_NO_ROWS = np.empty(0, np.int64)


def duplicate_sample(n_rows: int) -> Int64s:
    """The rows that `shows_duplicates` needs, or none if the input is too small to matter."""
    return sample_rows(n_rows, math.isqrt(n_rows // 4)) if n_rows >= HEAVY**2 // 4 else _NO_ROWS


def _words(X: Array) -> Array:
    return X.view(np.uint8 if X.shape[1] * X.itemsize % 4 else np.uint32)


def shows_duplicates(sample: Array, n_rows: int) -> bool:
    """Whether the sample suggests that the `n_rows` have HEAVY copies each, or more."""
    # Among m of n rows with h copies each, about m²h / 2n pairs are equal.
    words = _words(sample)
    multipliers = np.cumprod(np.full(words.shape[1], MIXER, np.uint64))
    codes = np.sort(words @ multipliers)
    equal_pairs = (np.arange(len(codes)) - codes.searchsorted(codes)).sum()
    return bool(2 * n_rows * equal_pairs >= HEAVY * len(codes) ** 2)


@kernel
def _find_earlier_copies(words: Array, table: Int32s, bits: int, first: Int64s, start: int) -> None:
    """A bucket keeps only its latest row. Missing a copy costs time, never a wrong label."""
    for at in range(len(first)):
        row, code = start + at, 0
        for column in range(words.shape[1]):
            code = (code ^ code >> 32 ^ words[row, column]) * MIXER
        bucket = code >> 64 - bits & (1 << bits) - 1
        column = 0
        while column < words.shape[1] and words[row, column] == words[table[bucket], column]:
            column += 1
        if column < words.shape[1]:
            table[bucket] = row
        first[at] = table[bucket]


def find_originals(X: Array, constraints: Constraints, pool: ThreadPool) -> Int64s | None:
    """For each row, itself or an earlier identical row that is its own original.

    None when too few rows repeat to matter.
    """
    sample = duplicate_sample(len(X))
    if len(sample) == 0 or not shows_duplicates(X.take(sample, axis=0), len(X)):
        return None
    words = frozen(_words(X))
    if len(constraints.limits):
        values = np.ascontiguousarray(constraints.values.T)
        words = frozen(np.hstack([words, values.view(words.dtype)]))
    originals = np.empty(len(X), np.int64)

    def find(start: int, stop: int) -> None:
        bits = min((stop - start).bit_length(), _LARGEST_TABLE_BITS)
        table = np.full(2**bits, start, np.int32)
        _find_earlier_copies(words, table, bits, originals[start:stop], start)

    pool.split(find, len(X), words.shape[1])
    return originals


class Merged(NamedTuple):
    """Which rows a k-NN index leaves out, and which stand for them."""

    kept: Int64s
    stand_ins: Int64s  # [row]: itself if it is kept
    # Zero rows beyond the first few. They are like their stand-in, but are not its neighbours.
    spare_zero_rows: Int64s

    @property
    def originals(self) -> Int64s:
        """[row]: the first row at distance 0 that stands for it, or itself."""
        originals = self.stand_ins.copy()
        originals[self.spare_zero_rows] = self.spare_zero_rows
        return originals


def merge_rows(
    X: Array, zero_rows: Int64s, constraints: Constraints, k: int, pool: ThreadPool
) -> Merged | None:
    """For a search of k neighbours. None if no row is left out."""
    stand_ins = find_originals(X, constraints, pool)
    spare = _NO_ROWS if len(constraints.limits) else zero_rows[k + 1 :]
    if stand_ins is None and len(spare) == 0:
        return None
    stand_ins = np.arange(len(X)) if stand_ins is None else stand_ins
    stand_ins[zero_rows] = zero_rows
    stand_ins[spare] = zero_rows[k] if len(spare) else 0
    return Merged(np.flatnonzero(stand_ins == np.arange(len(X))), stand_ins, spare)
