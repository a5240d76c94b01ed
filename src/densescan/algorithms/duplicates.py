"""Finds heaps of identical rows, so that one weighted row can stand for each."""

import numpy as np

from densescan.inputs.sides import Sides
from densescan.runtime.arrays import Array, Int32s, Int64s, frozen
from densescan.runtime.compiler import kernel
from densescan.runtime.threads import Team
from densescan.search.heaps import MIXER, heap_sample, shows_heaps

_LARGEST_TABLE_BITS = 18


@kernel
def _find_earlier_copies(words: Array, table: Int32s, bits: int, first: Int64s, start: int) -> None:
    """A slot remembers only its latest row. Missing a copy costs time, never a wrong label."""
    for at in range(len(first)):
        row, code = start + at, 0
        for column in range(words.shape[1]):
            code = (code ^ code >> 32 ^ words[row, column]) * MIXER
        slot = code >> 64 - bits & (1 << bits) - 1
        column = 0
        while column < words.shape[1] and words[row, column] == words[table[slot], column]:
            column += 1
        if column < words.shape[1]:
            table[slot] = row
        first[at] = table[slot]


def find_originals(X: Array, sides: Sides, team: Team) -> Int64s | None:
    """For each row, itself or an earlier identical row that is its own original.

    None when too few rows repeat to matter.
    """
    sample = heap_sample(len(X))
    if len(sample) == 0 or not shows_heaps(X.take(sample, axis=0), len(X)):
        return None
    words = frozen(X.view(np.uint32))
    if len(sides.limits):
        words = frozen(np.hstack([words, np.ascontiguousarray(sides.values.T).view(np.uint32)]))
    originals = np.empty(len(X), np.int64)

    def find(start: int, stop: int) -> None:
        bits = min((stop - start).bit_length(), _LARGEST_TABLE_BITS)
        table = np.full(2**bits, start, np.int32)
        _find_earlier_copies(words, table, bits, originals[start:stop], start)

    team.split(find, len(X), words.shape[1])
    return originals
