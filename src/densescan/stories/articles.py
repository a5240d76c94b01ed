"""A batch of articles, checked."""

import os
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from densescan.runtime.arrays import Array, Int64s
from densescan.stories.copies import wording_of
from densescan.stories.embed import as_texts, check_embeddings, unit_vectors


class Articles(NamedTuple):
    texts: list[str]
    embeddings: Array | None
    rows: Int64s  # Those that are not blank...
    wordings: list[str]  # ...and their words.

    def vectors(self, model: str | os.PathLike[str]) -> Array:
        """A unit vector for each of `rows`."""
        return unit_vectors(self.texts, self.rows, self.embeddings, model)


def check_articles(texts: Iterable[str], embeddings: Any) -> Articles:
    listed = as_texts(texts)
    given = None if embeddings is None else check_embeddings(embeddings, listed)
    wordings = [wording_of(text) for text in listed]
    rows = np.flatnonzero([bool(wording) for wording in wordings])
    return Articles(listed, given, rows, [wordings[row] for row in rows])
