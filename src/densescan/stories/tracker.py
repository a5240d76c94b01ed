"""Stories in a sliding window."""

import os
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from densescan.algorithms.lineage import Event
from densescan.engine.streams.stream import PARAMETERS, Stream
from densescan.inputs.sides import as_times
from densescan.runtime.arrays import Array, Int64s
from densescan.stories.articles import check_articles
from densescan.stories.copies import Originals
from densescan.stories.embed import DEFAULT_MODEL, unit_vectors
from densescan.stories.story import Story, describe


class _Article(NamedTuple):
    text: str
    time: Any
    original: str


class StoryTracker:
    """Follows stories among the articles within `max_age` of the latest, with ids that last.

    Articles join at a cosine distance of `eps`; ids and `events` are as in `StreamingDBSCAN`.
    """

    def __init__(
        self, max_age: Any, *, eps: float = 0.3, model: str | os.PathLike[str] = DEFAULT_MODEL
    ) -> None:
        given = {"eps": eps, "min_samples": 2, "metric": "cosine", "max_age": max_age}
        self._stream, self._model = Stream(**dict.fromkeys(PARAMETERS) | given), model
        self._originals = Originals()
        self._articles: dict[int, _Article] = {}
        self._vectors: dict[str, Array] = {}

    def add(self, texts: Iterable[str], times: Any, *, embeddings: Any = None) -> Int64s:
        """Returns each article's story as of now, or -1. A bad batch changes nothing."""
        listed, given, rows, wordings = check_articles(texts, embeddings)
        labels = np.full(len(listed), -1)
        if len(rows) == 0:
            self._stream.remove([])  # Clears the events.
            return labels
        moments, zone = as_times(times, len(listed))
        moments = moments[rows]
        # With their zone, so that the stream refuses a mixture of local times and UTC.
        dated = pa.array(moments).cast(pa.timestamp("us", zone), safe=False) if zone else moments
        originals = [self._originals.original_of(wording) for wording in wordings]
        try:
            first_rows = dict(zip(originals[::-1], rows[::-1], strict=True))
            new = {name: row for name, row in first_rows.items() if name not in self._vectors}
            if new:
                vectors = unit_vectors(listed, list(new.values()), given, self._model)
                self._vectors.update(zip(new, map(np.copy, vectors), strict=True))
            ids = self._stream.insert([self._vectors[name] for name in originals], dated)
            for point, row, time, name in zip(ids.tolist(), rows, moments, originals, strict=True):
                self._articles[point] = _Article(listed[row], time, name)
        finally:
            self._forget_gone(originals)
        labels[rows] = self._stream.labels(ids)
        return labels

    def _forget_gone(self, newcomers: list[str]) -> None:
        self._articles = {point: self._articles[point] for point in self._stream.ids.tolist()}
        live = {article.original for article in self._articles.values()}
        for name in {*self._vectors, *newcomers} - live:
            self._originals.forget(name)
            self._vectors.pop(name, None)

    @property
    def events(self) -> list[Event]:
        """What the last `add` did."""
        return self._stream.events

    @property
    def labels(self) -> Int64s:
        """The stories of the live articles, in order of arrival."""
        return self._stream.labels()

    @property
    def stories(self) -> list[Story]:
        """The live stories, by id."""
        if not self._articles:
            return []
        texts, times, names = zip(*self._articles.values(), strict=True)
        places = {name: place for place, name in enumerate(self._vectors)}
        originals, vectors = [places[name] for name in names], list(self._vectors.values())
        return describe(self.labels, list(texts), *map(np.array, (originals, vectors, times)))
