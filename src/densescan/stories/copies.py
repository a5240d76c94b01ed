"""Recognises copies: texts whose character shingles and embeddings both agree."""

import copy
import itertools
import re
import unicodedata
import zlib
from collections.abc import Hashable, Iterable

import numpy as np

from densescan.runtime.arrays import Array
from densescan.runtime.extras import import_extra

_SHINGLE = 5
_PERMUTATIONS = 64
_BANDS = 16  # They miss one pair in 4,600 at the least overlap.
_LEAST_OVERLAP = 0.8
# Headlines from one template fill the same buckets, so only a bucket's latest are compared.
_LATEST_IN_BUCKET = 8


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
        self._buckets: dict[Hashable, dict[int, None]] = {}
        self._known: dict[int, tuple[str, Array, list[Hashable]]] = {}

    def _bands(self, wording: str) -> list[Hashable]:
        sketch = copy.copy(self._blank)
        sketch.update_batch(_shingles(wording))
        return [band.tobytes() for band in sketch.hashvalues.reshape(_BANDS, -1)]

    def _near(self, keys: Iterable[Hashable], vector: Array, close: float) -> list[int]:
        buckets = (reversed(self._buckets.get(key, {})) for key in keys)
        found = sorted({n for each in buckets for n in itertools.islice(each, _LATEST_IN_BUCKET)})
        if not found:
            return []
        # Between unit vectors this is the cosine distance, and it is exactly 0 for equal ones.
        gaps = np.array([self._known[number][1] for number in found]) - vector
        return list(itertools.compress(found, np.vecdot(gaps, gaps) / 2 <= close))

    def original_of(self, number: int, wording: str, vector: Array, close: float) -> int:
        """The number of the text that this one copies; failing that it becomes an original."""
        if same := self._near([wording], vector, close):
            return same[0]
        shingles, bands = _shingles(wording), self._bands(wording)
        for candidate in self._near(bands, vector, close):
            others = _shingles(self._known[candidate][0])
            if len(shingles & others) >= _LEAST_OVERLAP * len(shingles | others):
                return candidate
        self.add(number, wording, vector, bands)
        return number

    def add(
        self, number: int, wording: str, vector: Array, bands: list[Hashable] | None = None
    ) -> None:
        keys = [wording, *set(bands or self._bands(wording))]
        self._known[number] = wording, vector, keys
        for key in keys:
            self._buckets.setdefault(key, {})[number] = None

    def forget(self, number: int) -> None:
        for key in self._known.pop(number)[2]:
            del self._buckets[key][number]
            if not self._buckets[key]:
                del self._buckets[key]
