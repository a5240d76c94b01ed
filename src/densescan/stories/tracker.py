"""Stories in a sliding window."""

import os
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from densescan.algorithms.streaming.lineage import Event
from densescan.engine.parameters import StreamParameters
from densescan.engine.saving import Pickled, pack, unpack
from densescan.engine.streams.stream import Stream
from densescan.engine.streams.transactions import UndoLog, transaction
from densescan.inputs.constraints import as_times
from densescan.runtime.arrays import Array, Int64s
from densescan.stories.articles import check_articles
from densescan.stories.copies import Originals
from densescan.stories.embed import DEFAULT_MODEL, unit_vectors
from densescan.stories.story import Story, describe


class _Article(NamedTuple):
    text: str
    time: Any
    original: str


class StoryTracker(Pickled):
    """Follows stories among the recent articles, with ids that last.

    Ids and `events` are as in `densescan.StreamingDBSCAN`. As there, a call that fails or is
    interrupted changes nothing, and threads take turns.

    Parameters
    ----------
    max_age : float, str or timedelta
        Keep only the articles within this span of the latest one, such as ``"3d"``.
    eps : float, default=0.3
        The cosine distance at which articles join.
    model : str or path, default="Xenova/all-MiniLM-L6-v2"
        The embedding model, as an id on the Hugging Face hub or a folder.
    """

    def __init__(
        self, max_age: Any, *, eps: float = 0.3, model: str | os.PathLike[str] = DEFAULT_MODEL
    ) -> None:
        given = StreamParameters(eps, min_samples=2, metric="cosine", max_age=max_age)
        self._stream, self._model = Stream(given), model
        self._undo = UndoLog()
        self._stream.join(self._undo)
        self._originals = [Originals()]  # Emptied by a call that fails.
        self._articles: dict[int, _Article] = {}
        self._vectors: dict[str, Array] = {}

    @transaction
    def __getstate__(self) -> dict[str, Any]:
        return {
            "stream": pack(self._stream, keep_rows=True),
            "events": list(map(tuple, self.events)),
            "articles": {point: tuple(article) for point, article in self._articles.items()},
            "vectors": self._vectors,
            "model": self._model,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._stream, self._undo, self._originals = unpack(state["stream"]), UndoLog(), []
        self._model, self._vectors = state["model"], state["vectors"]
        self._articles = {point: _Article(*article) for point, article in state["articles"].items()}
        self._stream.restore_events(state["events"])
        self._stream.join(self._undo)

    @transaction
    def add(self, texts: Iterable[str], times: Any, *, embeddings: Any = None) -> Int64s:
        """Add articles, and let the old ones expire.

        Parameters
        ----------
        texts : iterable of str
            A headline or a lead for each article. Blank ones are in no story.
        times : array-like of shape (n_texts,)
            Each article's time, as a number or a datetime.
        embeddings : array-like of shape (n_texts, n_features), default=None
            A vector for each text. Without them, `model` embeds the texts.

        Returns
        -------
        labels : ndarray of shape (n_texts,)
            Each article's story as of now, or -1.
        """
        listed, given, rows, wordings = check_articles(texts, embeddings)
        labels = np.full(len(listed), -1)
        if len(rows) == 0:
            self._stream.remove([])  # Clears the events.
            return labels
        moments, zone = as_times(times, len(listed))
        moments = moments[rows]
        # With their zone, so that the stream refuses a mixture of local times and UTC.
        dated = pa.array(moments).cast(pa.timestamp("us", zone), safe=False) if zone else moments
        index = self._index_to_change()
        originals = [index.original_of(wording) for wording in wordings]
        first_rows = dict(zip(originals[::-1], rows[::-1], strict=True))
        new = {name: row for name, row in first_rows.items() if name not in self._vectors}
        vectors = dict(self._vectors)
        if new:
            embedded = unit_vectors(listed, list(new.values()), given, self._model)
            vectors.update(zip(new, map(np.copy, embedded), strict=True))
        ids = self._stream.insert([vectors[name] for name in originals], dated)
        arrivals = map(_Article, [listed[row] for row in rows], moments, originals)
        articles = self._articles | dict(zip(ids.tolist(), arrivals, strict=True))

        kept = np.append(self._stream.ids, self._stream.held_ids).tolist()
        self._articles = {point: articles[point] for point in kept}
        for name in vectors.keys() - {article.original for article in self._articles.values()}:
            index.forget(name)
            del vectors[name]
        self._vectors = vectors
        labels[rows] = self._stream.labels(ids)
        return labels

    def _index_to_change(self) -> Originals:
        """Its changes cannot be taken back, so after a failure it is made again."""
        self._undo.on_failure(self._originals.clear)
        if not self._originals:
            self._originals.append(Originals())
            for name in self._vectors:
                self._originals[0].original_of(name)
        return self._originals[0]

    @property
    @transaction
    def events(self) -> list[Event]:
        """What the last `add` did."""
        return self._stream.events

    @property
    @transaction
    def labels(self) -> Int64s:
        """The stories of the live articles, in order of arrival."""
        return self._stream.labels()

    @property
    @transaction
    def stories(self) -> list[Story]:
        """The live stories, by id."""
        live = [self._articles[point] for point in self._stream.ids.tolist()]
        if not live:
            return []
        texts, times, names = zip(*live, strict=True)
        used = set(names)  # Not those of articles that are held back.
        places = {name: at for at, name in enumerate(filter(used.__contains__, self._vectors))}
        originals = [places[name] for name in names]
        vectors = [self._vectors[name] for name in places]
        return describe(self.labels, list(texts), *map(np.array, (originals, vectors, times)))
