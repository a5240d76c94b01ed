"""DBSCAN of a stream, as an estimator."""

import os
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import NotFittedError

from densescan.algorithms.streaming.lineage import Event
from densescan.engine.parameters import StreamParameters, snapshot
from densescan.engine.saving import Pickled, pack, save_file, unpack
from densescan.engine.streams.stream import Stream
from densescan.engine.streams.transactions import UndoLog, transaction
from densescan.estimators.feature_names import in_fitted_order, note_columns
from densescan.inputs.axis_names import latitude_first
from densescan.inputs.vectors import stacked
from densescan.runtime.arrays import Int64s


class StreamingDBSCAN(StreamParameters, Pickled, ClusterMixin, BaseEstimator):
    """DBSCAN of points that come and go, with cluster ids that last.

    After every call the core points, their partition and the noise are those of a fresh fit of
    the live points. Ids are never reused. A merge keeps the oldest id; in a split the part with the
    most core points keeps it; a border point takes the oldest id that reaches it.

    A call that raises any exception, KeyboardInterrupt included, leaves the stream as it was. Calls
    from several threads take turns.

    Parameters
    ----------
    eps, min_samples, metric, metric_params, p, n_jobs
        As for `DBSCAN`, with any compiled metric but ``"mahalanobis"``.
    window : int, default=None
        Keep only so many points: those that arrived last.
    max_age : float, str or timedelta, default=None
        Keep only the points within this span of the latest time seen, such as "2h". A row that
        is far ahead of that time is held back, with a warning, unless later rows confirm the jump.

    Attributes
    ----------
    ids_ : ndarray
        The ids of the live points, in order of arrival.
    labels_ : ndarray
        Their cluster ids, or -1. It is computed when read.
    core_sample_indices_ : ndarray
        The indices in ``ids_`` of the core points.
    events_ : list of Event
        What the last call did, each with a `kind` ("born", "merged", "split" or "ended"), a
        `cluster`, and the `others` that it absorbed or lost parts to.

    References
    ----------
    Ester, Kriegel, Sander, Wimmer and Xu, "Incremental clustering for mining in a data warehousing
    environment", VLDB, 1998.

    Examples
    --------
    >>> from densescan import StreamingDBSCAN
    >>> stream = StreamingDBSCAN(eps=1, min_samples=2, window=3)
    >>> stream.insert([[0], [1], [5]])
    array([0, 1, 2])
    >>> stream.insert([[6]])  # The first point leaves the window.
    array([3])
    >>> stream.labels_
    array([-1,  1,  1])
    """

    def __post_init__(self) -> None:
        self._undo = UndoLog()

    @transaction
    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_undo"}
        if stream := state.pop("_stream", None):
            state["_saved"] = pack(stream, keep_rows=True), list(map(tuple, stream.events))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _undo=UndoLog())
        if saved := self.__dict__.pop("_saved", None):
            self._stream: Stream = unpack(saved[0])
            self._stream.restore_events(saved[1])

    def _adopt(self, stream: Stream) -> Self:
        self._stream = stream
        if stream.width:
            self.n_features_in_ = stream.width
        return self

    def _new_stream(self) -> Stream:
        stream = Stream(snapshot(self, StreamParameters))
        stream.join(self._undo)
        return stream

    def _current(self) -> Stream:
        if not hasattr(self, "_stream"):
            return self._new_stream()
        self._stream.join(self._undo)  # One that was loaded or unpickled has a log of its own.
        return self._stream

    @transaction
    def set_params(self, **parameters: Any) -> Self:
        """Change parameters, which is allowed only before the first points arrive.

        Parameters
        ----------
        **parameters
            New values, by name.

        Returns
        -------
        self
            The same stream.
        """
        if parameters and self._current().width:
            raise ValueError("A stream with points keeps its parameters. Start a new one.")
        if parameters and hasattr(self, "_stream"):
            del self._stream
        super().set_params(**parameters)
        return self

    def _insert(self, stream: Stream, X: Any, times: Any, sample_weight: Any) -> Int64s:
        X = stacked(X)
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
        """Add points, and let those that are now too old or too many expire.

        Parameters
        ----------
        X : array or table of shape (n_samples, n_features)
            The new points.
        times : array-like of shape (n_samples,), default=None
            Their times, which `max_age` needs. They may be out of order.
        sample_weight : array-like of shape (n_samples,), default=None
            What each point counts towards `min_samples`. It must not be negative.

        Returns
        -------
        ids : ndarray of shape (n_samples,)
            An id for each point, which `remove` takes.
        """
        return self._insert(self._current(), X, times, sample_weight)

    @transaction
    def remove(self, ids: ArrayLike) -> None:
        """Take live points away.

        Parameters
        ----------
        ids : array-like of int
            Ids that `insert` returned. One that is unknown or has expired is an error.
        """
        self._current().remove(ids)

    @transaction
    def partial_fit(
        self,
        X: Any,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        times: ArrayLike | None = None,
    ) -> Self:
        """Add points. This is scikit-learn's name for `insert`.

        Parameters
        ----------
        X, sample_weight, times
            As for `insert`.
        y : None
            It is ignored.

        Returns
        -------
        self
            The fitted estimator.
        """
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
        """Forget all earlier points, and start again from these.

        Parameters
        ----------
        X, sample_weight, times
            As for `insert`.
        y : None
            It is ignored.

        Returns
        -------
        self
            The fitted estimator.
        """
        self._insert(self._new_stream(), X, times, sample_weight)
        return self

    @transaction
    def fit_predict(self, X: Any, y: object = None, **arguments: Any) -> Int64s:
        """Start again from these points, and return their labels.

        Parameters
        ----------
        X, y
            As for `fit`.
        **arguments
            `sample_weight` and `times`, as for `fit`.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            Each row's cluster id. It is -1 for noise, and for rows that the window has dropped.
        """
        return self.fit(X, **arguments)._stream.labels(np.arange(len(X)))

    @transaction
    def predict(self, X: Any) -> Int64s:
        """Label rows by their nearest live core point, without inserting them.

        Parameters
        ----------
        X : array or table of shape (n_queries, n_features)
            The points to label.

        Returns
        -------
        labels : ndarray of shape (n_queries,)
            The cluster id of that core point if it is within eps, and otherwise -1.
        """
        if self._current().width is None:
            raise NotFittedError("This StreamingDBSCAN has had no points yet. Call insert first.")
        return self._stream.predict(self._latitude_first(stacked(X)))

    @transaction
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the live points and all ids, so that `densescan.load` resumes exactly.

        Parameters
        ----------
        path : str or path
            The file to write. It is written whole or not at all, at exactly this path.
        """
        names = getattr(self, "feature_names_in_", None)
        save_file(path, self._current(), {} if names is None else {"names": list(names)})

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
