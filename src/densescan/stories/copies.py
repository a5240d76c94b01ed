"""Recognises near-duplicate texts, by MinHash of character shingles."""

import copy
import re
import unicodedata
import zlib
from typing import Any

from densescan.runtime.extras import import_extra

_SHINGLE = 5
_PERMUTATIONS = 64
_BANDS = 16, 4  # Bands and their rows. They miss one pair in 4,600 at the least overlap.
_LEAST_OVERLAP = 0.8


def wording_of(text: str) -> str:
    """Without case, punctuation or spacing."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    kept = (" " if unicodedata.category(letter)[0] in "PZC" else letter for letter in folded)
    return re.sub(" +", " ", "".join(kept)).strip()


def _shingles(wording: str) -> set[bytes]:
    starts = range(max(len(wording) - _SHINGLE, 0) + 1)
    return {wording[at : at + _SHINGLE].encode() for at in starts}


class Originals:
    """A text is compared with originals only, so copies cannot drift from one to another."""

    def __init__(self) -> None:
        sketches = import_extra("datasketch", "stories", "Finding stories")
        self._blank = sketches.MinHash(_PERMUTATIONS, hashfunc=zlib.crc32)
        self._index: Any = sketches.MinHashLSH(num_perm=_PERMUTATIONS, params=_BANDS)

    def original_of(self, wording: str) -> str:
        """The wording that this one copies; failing that it becomes an original."""
        if wording in self._index:
            return wording
        shingles, sketch = _shingles(wording), copy.copy(self._blank)
        sketch.update_batch(shingles)
        for candidate in sorted(self._index.query(sketch)):
            others = _shingles(candidate)
            if len(shingles & others) >= _LEAST_OVERLAP * len(shingles | others):
                return str(candidate)
        self._index.insert(wording, sketch)
        return wording

    def forget(self, wording: str) -> None:
        self._index.remove(wording)
