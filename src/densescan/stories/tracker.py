"""Stories in a sliding window."""

import os
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from densescan.algorithms.streaming.lineage import Event
from densescan.engine.packing import require
from densescan.engine.parameters import StreamParameters
from densescan.engine.saving import Pickled, pack, save_file, unpack
from densescan.engine.streams.stream import Stream
from densescan.engine.streams.transactions import UndoLog, transaction
from densescan.inputs.constraints import as_times
from densescan.runtime.arrays import Array, Int64s
from densescan.stories.articles import check_articles
from densescan.stories.copies import Originals
from densescan.stories.embed import DEFAULT_MODEL
from densescan.stories.grouping import group_articles
from densescan.stories.lasting import Lasting, carry_ids, labels_of
from densescan.stories.scale import Scale, check_distances, scale_of
from densescan.stories.story import Story, describe

# Without eps, the stream only keeps the window, so it should find next to no neighbours.
_WINDOW_ONLY_EPS = 1e-6


class _Article(NamedTuple):
    text: str
    time: Any
    original: int


class _Original(NamedTuple):
    wording: str
    vector: Array


class StoryTracker(Pickled):
    """Follows stories among the recent articles, with ids that last.

    The live articles are grouped as by `find_stories`. Ids and `events` are as in
    `densescan.StreamingDBSCAN`. As there, a call that fails or is interrupted changes nothing, and
    threads take turns.

    Parameters
    ----------
    max_age : float, str or timedelta
        Keep only the articles within this span of the latest one, such as ``"3d"``.
    threshold : float, default=None
        As for `find_stories`.
    eps : float, default=None
        Instead of merging groups, join any two articles within this cosine distance. An `add`
        then updates only the stories that it touches.
    model : str or path, default="Xenova/all-MiniLM-L6-v2"
        The embedding model, as an id on the Hugging Face hub or a folder.
    """

    def __init__(
        self,
        max_age: Any,
        *,
        threshold: float | None = None,
        eps: float | None = None,
        model: str | os.PathLike[str] = DEFAULT_MODEL,
    ) -> None:
        check_distances(eps, threshold)
        given = StreamParameters(
            eps or _WINDOW_ONLY_EPS, min_samples=2, metric="cosine", max_age=max_age
        )
        self._stream, self._model = Stream(given), os.fspath(model)
        self._eps, self._given_threshold, self._threshold = eps, threshold, threshold
        self._undo = UndoLog()
        self._stream.join(self._undo)
        self._index = [Originals()]  # Emptied by a call that fails.
        self._articles: dict[int, _Article] = {}
        self._originals: dict[int, _Original] = {}
        self._lasting = Lasting(np.empty(0, np.int64), 0, [])  # Unused with eps.

    def _content(self) -> dict[str, Any]:
        """All but the stream, as arrays and plain Python values."""
        articles, originals = self._articles.values(), self._originals.values()
        return {
            "model": self._model,
            "eps": self._eps,
            "given_threshold": self._given_threshold,
            "threshold": self._threshold,
            "texts": [article.text for article in articles],
            "times": np.array([article.time for article in articles]),
            "originals": np.array([article.original for article in articles], np.int64),
            "wordings": [original.wording for original in originals],
            "vectors": np.array([original.vector for original in originals], np.float32),
            "labels": self._lasting.labels,
            "next_story": self._lasting.next_id,
            "events": list(map(tuple, self.events)),
        }

    def _restore(self, stream: Stream, content: dict[str, Any]) -> Self:
        self._stream, self._undo, self._index = stream, UndoLog(), []
        stream.join(self._undo)
        self._model, self._eps = os.fspath(content["model"]), content["eps"]
        self._given_threshold, self._threshold = content["given_threshold"], content["threshold"]
        for threshold in (self._given_threshold, self._threshold):
            check_distances(self._eps, threshold)
        texts, wordings, vectors = content["texts"], content["wordings"], content["vectors"]
        labels, next_story, numbers = content["labels"], content["next_story"], content["originals"]
        require(
            set(map(type, texts + wordings)) <= {str}
            and numbers.dtype == labels.dtype == np.int64
            and numbers.ndim == content["times"].ndim == 1
            and (not wordings or vectors.shape[1:] == (stream.width,))
            and np.isfinite(vectors).all()
            and labels.shape == (len(stream.ids) if self._eps is None else 0,)
            and type(next_story) is int
            and labels.max(initial=-1) < next_story,
            "articles",
        )
        articles = zip(texts, content["times"], numbers.tolist(), strict=True)
        self._articles = dict(zip(self._kept(), map(_Article._make, articles), strict=True))
        originals = map(_Original._make, zip(wordings, vectors, strict=True))
        self._originals = dict(zip(np.unique(numbers).tolist(), originals, strict=True))
        events = [Event(kind, story, tuple(others)) for kind, story, others in content["events"]]
        self._lasting = Lasting(labels, next_story, events)
        stream.restore_events(list(events))
        return self

    @transaction
    def __getstate__(self) -> dict[str, Any]:
        return self._content() | {"stream": pack(self._stream, keep_rows=True)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._restore(unpack(state["stream"]), state)

    @transaction
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the live articles and all ids, so that `densescan.load` resumes exactly.

        Parameters
        ----------
        path : str or path
            The file to write, whole or not at all. It holds the articles' texts, and no code.
        """
        save_file(path, self._stream, {"story_tracker": self._content()})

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
        batch = check_articles(texts, embeddings)
        listed, given, rows, wordings = batch
        labels = np.full(len(listed), -1)
        if len(rows) == 0:
            self._stream.remove([])  # Clears the events.
            self._lasting = self._lasting._replace(events=[])
            return labels
        moments, zone = as_times(times, len(listed))
        moments = moments[rows]
        # With their zone, so that the stream refuses a mixture of local times and UTC.
        dated = pa.array(moments).cast(pa.timestamp("us", zone), safe=False) if zone else moments
        vectors = batch.vectors(self._model)
        if self._stream.width not in (None, vectors.shape[1]):
            raise ValueError(
                f"These embeddings have {vectors.shape[1]} features, but the earlier ones had "
                f"{self._stream.width}."
            )
        model, before = self._model if given is None else None, self._stream.ids
        scale = self._scale_with(vectors, model)
        index, originals, numbers = self._index_to_change(), dict(self._originals), []
        first = max(originals, default=-1) + 1
        for number, (wording, vector) in enumerate(
            zip(wordings, map(np.copy, vectors), strict=True), first
        ):
            numbers.append(index.original_of(number, wording, vector, scale.close))
            originals.setdefault(numbers[-1], _Original(wording, vector))
        ids = self._stream.insert([originals[number].vector for number in numbers], dated)
        arrivals = map(_Article, [listed[row] for row in rows], moments, numbers)
        articles = self._articles | dict(zip(ids.tolist(), arrivals, strict=True))

        self._articles = {point: articles[point] for point in self._kept()}
        for number in originals.keys() - {article.original for article in self._articles.values()}:
            index.forget(number)
            del originals[number]
        self._originals = originals
        if self._eps is None:
            self._regroup(before, model)
            labels[rows] = labels_of(ids, self._stream.ids, self._lasting.labels)
        else:
            labels[rows] = self._stream.labels(ids)
        return labels

    def _kept(self) -> list[int]:
        return list(np.append(self._stream.ids, self._stream.held_ids).tolist())

    def _scale_with(self, arriving: Array, model: str | None) -> Scale:
        if self._eps is None:
            arriving = np.array([*(each.vector for each in self._originals.values()), *arriving])
        return scale_of(arriving, model, self._eps, self._given_threshold)

    def _live(self) -> tuple[list[_Article], Int64s, Array]:
        """The live articles, each one's row of the vectors, and the vectors of their originals."""
        live = [self._articles[point] for point in self._stream.ids.tolist()]
        numbers, places = np.unique([article.original for article in live], return_inverse=True)
        return live, places, np.array([self._originals[each].vector for each in numbers.tolist()])

    def _regroup(self, before: Int64s, model: str | None) -> None:
        """`before` are the ids of the articles that were last grouped."""
        live, groups, vectors = self._live()
        if live:
            scale = scale_of(vectors[groups], model, None, self._given_threshold)
            groups, self._threshold = group_articles(vectors, groups, scale), scale.threshold
        earlier = labels_of(self._stream.ids, before, self._lasting.labels)
        self._lasting = carry_ids(self._lasting, earlier, groups)

    def _index_to_change(self) -> Originals:
        """Its changes cannot be taken back, so after a failure it is made again."""
        self._undo.on_failure(self._index.clear)
        if not self._index:
            self._index.append(Originals())
            for number, original in self._originals.items():
                self._index[0].add(number, *original)
        return self._index[0]

    @property
    @transaction
    def threshold(self) -> float | None:
        """The threshold in use. It is None with `eps`, or until there is a text to set it by."""
        return self._threshold

    @property
    @transaction
    def events(self) -> list[Event]:
        """What the last `add` did."""
        return list(self._lasting.events) if self._eps is None else self._stream.events

    @property
    @transaction
    def labels(self) -> Int64s:
        """The stories of the live articles, in order of arrival."""
        return self._lasting.labels.copy() if self._eps is None else self._stream.labels()

    @property
    @transaction
    def stories(self) -> list[Story]:
        """The live stories, by id."""
        live, originals, vectors = self._live()
        if not live:
            return []
        texts, times, _ = zip(*live, strict=True)
        return describe(self.labels, list(texts), originals, vectors, np.array(times))
