"""DBSCAN of a stream, as an estimator."""

import os
from datetime import timedelta
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import NotFittedError

from densescan.algorithms.lineage import Event
from densescan.engine.saving import save_stream
from densescan.engine.streams.stream import PARAMETERS, Stream
from densescan.engine.streams.transactions import UndoLog, transaction
from densescan.estimators.feature_names import in_fitted_order, note_columns
from densescan.inputs.axis_names import latitude_first
from densescan.runtime.arrays import Int64s


class StreamingDBSCAN(ClusterMixin, BaseEstimator):
    """DBSCAN of points that come and go, with cluster ids that last.

    After every call the core points, their partition and the noise are those of a fresh fit of
    the live points. Ids are never reused. A merge keeps the oldest id; in a split the part with the
    most core points keeps it; a border point takes the oldest id that reaches it.

    A call that raises any exception, KeyboardInterrupt included, leaves the stream as it was. Calls
    from several threads take turns.

    Parameters
    ----------
    eps, min_samples, metric, metric_params, p, n_jobs
        As for `DBSCAN`, with any of the compiled metrics.
    window : int, default=None
        Keep only so many points: those that arrived last.
    max_age : float, str or timedelta, default=None
        Keep only the points within this span of the latest time seen, such as "2h". A row that
        is far ahead of that time is held back, with a warning, unless later rows confirm the jump.

    Attributes
    ----------
    ids_ : ndarray
        The live points, in order of arrival.
    labels_ : ndarray
        Their cluster ids, or -1. It is computed when read.
    core_sample_indices_ : ndarray
        The places in `ids_` of the core points.
    events_ : list of Event
        What the last call did, each with a `kind` ("born", "merged", "split" or "ended"), a
        `cluster`, and the `others` that it absorbed or lost parts to.
    """

    def __init__(
        self,
        eps: float | str = 0.5,
        *,
        min_samples: int = 5,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        p: float | None = None,
        window: int | None = None,
        max_age: float | str | timedelta | np.timedelta64 | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.p = p
        self.window = window
        self.max_age = max_age
        self.n_jobs = n_jobs
        self._undo = UndoLog()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"_undo": UndoLog()})

    def _adopt(self, stream: Stream) -> Self:
        self._stream = stream
        if stream.width:
            self.n_features_in_ = stream.width
        return self

    def _new_stream(self) -> Stream:
        stream = Stream(**{name: getattr(self, name) for name in PARAMETERS})
        stream.join(self._undo)
        return stream

    def _current(self) -> Stream:
        if not hasattr(self, "_stream"):
            return self._new_stream()
        self._stream.join(self._undo)  # One that was loaded or unpickled has a log of its own.
        return self._stream

    @transaction
    def set_params(self, **parameters: Any) -> Self:
        """Only before the first points: ids would mean nothing under other parameters."""
        if parameters and self._current().width:
            raise ValueError("A stream with points keeps its parameters. Start a new one.")
        if parameters and hasattr(self, "_stream"):
            del self._stream
        super().set_params(**parameters)
        return self

    def _insert(self, stream: Stream, X: Any, times: Any, sample_weight: Any) -> Int64s:
        if stream.width is not None:
            return stream.insert(self._latitude_first(X), times, sample_weight)
        rows = latitude_first(X, self.metric)
        ids = stream.insert(rows, times, sample_weight)
        if len(ids):
            stream.longitude_first = rows is not X
            note_columns(self, X)
        self._adopt(stream)
        return ids

    def _latitude_first(self, X: Any) -> Any:
        return in_fitted_order(self, X, self.metric, self._stream.longitude_first)[0]

    @transaction
    def insert(
        self, X: Any, times: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Int64s:
        """Add points and return their ids. `times` go with `max_age`, and may be out of order."""
        return self._insert(self._current(), X, times, sample_weight)

    @transaction
    def remove(self, ids: ArrayLike) -> None:
        """Take live points away."""
        self._current().remove(ids)

    @transaction
    def partial_fit(
        self,
        X: Any,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        times: ArrayLike | None = None,
    ) -> Self:
        """As `insert`."""
        self.insert(X, times, sample_weight)
        return self

    @transaction
    def fit(
        self,
        X: Any,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        times: ArrayLike | None = None,
    ) -> Self:
        """Start again from these points."""
        self._insert(self._new_stream(), X, times, sample_weight)
        return self

    @transaction
    def fit_predict(self, X: Any, y: object = None, **arguments: Any) -> Int64s:
        """A label for each row of X; -1 also for those that the window has dropped."""
        return self.fit(X, **arguments)._stream.labels(np.arange(len(X)))

    @transaction
    def predict(self, X: Any) -> Int64s:
        """The id of each row's nearest live core point, if that is within eps, otherwise -1."""
        if self._current().width is None:
            raise NotFittedError("This StreamingDBSCAN has had no points yet. Call insert first.")
        return self._stream.predict(self._latitude_first(X))

    @transaction
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the live points and all ids, so that `densescan.load` resumes exactly."""
        names = getattr(self, "feature_names_in_", None)
        save_stream(path, self._current(), {} if names is None else {"names": list(names)})

    @property
    @transaction
    def ids_(self) -> Int64s:
        return self._current().ids

    @property
    @transaction
    def labels_(self) -> Int64s:
        return self._current().labels()

    @property
    @transaction
    def core_sample_indices_(self) -> Int64s:
        return np.flatnonzero(self._current().core)

    @property
    @transaction
    def events_(self) -> list[Event]:
        return self._current().events
