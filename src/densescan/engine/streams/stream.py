"""A stream: checks each batch, lets old points expire, and saves and resumes."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from densescan.algorithms.streaming.lineage import Event
from densescan.algorithms.streaming.update import GONE, LIVE
from densescan.engine.checks import check_values, check_width, checked_rows
from densescan.engine.nearest_core import NearestCore
from densescan.engine.packing import pack_parameters, require, unpack_parameters
from densescan.engine.parameters import StreamParameters
from densescan.engine.settings import check_settings
from densescan.engine.streams.clock import CROWD, Clock, Verdict, advance
from densescan.engine.streams.clusters import Clusters
from densescan.engine.streams.store import Store
from densescan.engine.streams.transactions import UndoLog, transaction
from densescan.engine.support import Feature
from densescan.inputs.constraints import (
    EDGE,
    NO_CONSTRAINTS,
    ConstraintScheme,
    as_times,
    check_constraints,
    saved_scheme,
)
from densescan.inputs.parameters import duration, positive_integer
from densescan.inputs.points import as_dense, as_matrix, as_queries, check_weights
from densescan.runtime.arrays import Array, Doubles, Int64s
from densescan.runtime.threads import ThreadPool
from densescan.runtime.warn import warn


class _Batch(NamedTuple):
    X: Array
    ids: Int64s
    weights: Doubles
    times: Array  # As the scheme's numbers; 0 without max_age.

    def subset(self, rows: Array) -> "_Batch":
        return _Batch._make(column[rows] for column in self)

    def followed_by(self, later: "_Batch") -> "_Batch":
        return _Batch(*map(np.concatenate, zip(self, later, strict=True)))


def _new_store(points: _Batch, clusters: Array) -> Store:
    n = len(clusters)
    return Store(
        **points._asdict(),
        clusters=clusters.astype(np.int32),
        core=clusters >= 0,
        presence=np.full(n, LIVE, np.uint8),
        support=np.zeros(n),
        drift=np.zeros(n),
        positions=np.zeros(n, np.int32),
        pieces=np.full(n, -1, np.int32),
        spans=np.zeros((n, 3), np.int64),
        marks=np.zeros((n, 4), np.int64),
    )


def _counter(saved: object) -> int:
    if not isinstance(saved, int) or not 0 <= saved < 2**62:
        raise ValueError(f"{saved!r} is no count of points or clusters")
    return saved


class Stream:
    """What `StreamingDBSCAN` and the command run on. Every public method is a transaction."""

    def __init__(self, parameters: StreamParameters) -> None:
        self.parameters, self.settings = parameters, check_settings(parameters)
        self.settings.check_support({Feature.STREAM: True})
        self._eps = self.settings.metric.check_eps(parameters.eps)
        window, max_age = parameters.window, parameters.max_age
        self._window = None if window is None else positive_integer("window", window)
        self._max_age = None if max_age is None else duration("max_age", max_age)
        self._scheme, self._next_point = ConstraintScheme(), 0
        self.longitude_first = False  # In the caller's rows, which the caller swaps for us.
        self._undo, self._clock = UndoLog(), Clock()
        self._held: _Batch | None = None  # The last rows, while the clock doubts their times.
        self._clusters: Clusters | None = None
        self._last_events: Callable[[], Iterable[Event]] = tuple  # Worked out only when read.
        self._nearest_core: NearestCore | None = None

    def join(self, undo: UndoLog) -> None:
        """From now on, calls take part in the transactions of the object that owns this log."""
        self._undo = undo

    @property
    @transaction
    def width(self) -> int | None:
        return int(self._clusters.store["X"].shape[1]) if self._clusters else None

    @property
    @transaction
    def events(self) -> list[Event]:
        return list(self._last_events())

    @property
    @transaction
    def ids(self) -> Int64s:
        return self._live_column("ids", np.int64)

    @property
    @transaction
    def core(self) -> Array:
        return self._live_column("core", bool)

    def _live_column(self, name: str, dtype: type) -> Array:
        if self._clusters is None:
            return np.empty(0, dtype)
        return self._clusters.store[name][self._clusters.store.live]

    @transaction
    def labels(self, ids: Int64s | None = None) -> Int64s:
        """The labels of all live points, or of some ascending ids. One that has gone gets -1."""
        if self._clusters is None:
            return np.empty(0, np.int64)
        with self.settings.pool() as pool:
            if ids is None:
                return self._clusters.labels(None, pool, self._undo)
            labels, live = np.full(len(ids), -1), self.are_live(ids)
            labels[live] = self._clusters.labels(ids[live], pool, self._undo)
            return labels

    @transaction
    def are_live(self, ids: Int64s) -> Array:
        if self._clusters is None:
            return np.zeros(len(ids), bool)
        return self._clusters.store.slots_of(ids) >= 0

    @property
    @transaction
    def held_ids(self) -> Int64s:
        """The ids of the rows that become live only if the next rows confirm their times."""
        return self._held.ids.copy() if self._held else np.empty(0, np.int64)

    def _checked(
        self, X: Any, times: Any, weights: Any, pool: ThreadPool
    ) -> tuple[_Batch, ConstraintScheme]:
        points = as_dense(as_queries(X, self.width or 1))
        if len(points) and self.width not in (None, points.shape[1]):
            raise ValueError(f"X has {points.shape[1]} features, but the stream has {self.width}.")
        check_values(points, self.settings.metric, pool)
        weights = check_weights(weights, len(points), all_zero=True)
        if weights is not None and weights.min(initial=0) < 0:
            negative = f"negative weights, such as sample_weight[{weights.argmin()}]"
            self.settings.check_support({Feature.STREAM: True, Feature.NEGATIVE_WEIGHTS: negative})
        if (times is None) != (self._max_age is None):
            raise ValueError("times and max_age go together: give both, or neither.")
        n_rows, scheme = len(points), self._scheme
        if times is None or n_rows == 0:
            moments = np.zeros(n_rows, np.int64)
        elif scheme.time_type:
            moments = scheme.time_numbers(*as_times(times, n_rows), clip=True)
        else:
            constraints, scheme = check_constraints(times, None, self._max_age, n_rows, "max_age")
            moments = constraints.values[0]
        ids = self._next_point + np.arange(n_rows)
        return _Batch(points, ids, np.ones(n_rows) if weights is None else weights, moments), scheme

    @transaction
    def insert(self, X: Any, times: Any = None, sample_weight: Any = None) -> Int64s:
        """Add a batch, let old points expire, and return the ids of the batch's rows."""
        with self.settings.pool() as pool:
            batch, scheme = self._checked(X, times, sample_weight, pool)
            ids, self._last_events = batch.ids, tuple
            if len(ids) == 0:
                return ids
            self._scheme, self._next_point = scheme, self._next_point + len(ids)
            before = self._clock.newest
            if self._max_age is not None:
                batch = self._admit(batch)
            if len(batch.ids):
                self._add(batch, before is not None and self._clock.newest < before, pool)
        return ids

    def _admit(self, batch: _Batch) -> _Batch:
        """Moves the clock on, and gives the rows, held ones too, whose times it believes."""
        n_new, rows = len(batch.ids), self._held.followed_by(batch) if self._held else batch
        verdict = advance(self._clock, rows.times, self._scheme.time_limit, self._tomorrow())
        self._check_in_range(rows.times[verdict.admitted], verdict.clock.newest)
        self._report(verdict, batch.times[~verdict.admitted[-n_new:]])
        held = np.arange(len(rows.ids) - verdict.n_held, len(rows.ids))
        self._clock, self._held = verdict.clock, rows.subset(held) if len(held) else None
        return rows if verdict.admitted.all() else rows.subset(verdict.admitted)

    def _check_in_range(self, admitted: Array, newest: Any) -> None:
        """Refuse a time that the scheme cannot hold, unless it falls outside the window anyway."""
        if admitted.dtype.kind == "f":
            return
        clipped = admitted[np.abs(admitted) == EDGE]
        if (newest - clipped <= self._scheme.time_limit).any():
            first, last = self._scheme.decode_times(np.array([-EDGE, EDGE]))
            raise ValueError(
                f"These times are out of range: this stream holds those from {first} to {last}. "
                "Correct them, or start a new stream with them."
            )

    def _tomorrow(self) -> float:
        """A time that is later than the real time in every zone, as the scheme's number."""
        if np.dtype(self._scheme.time_type).kind != "M":
            return math.inf
        day = np.datetime64("now") + np.timedelta64(1, "D")
        return int(day.astype(np.dtype(self._scheme.time_type)).astype(np.int64))

    def _report(self, verdict: Verdict, doubted: Array) -> None:
        def shown(time: Any) -> str:
            if doubted.dtype.kind == "i" and time == EDGE:
                return f"after {shown(EDGE - 1)}"
            moment = self._scheme.decode_times(np.array([time], doubted.dtype))[0]
            is_date = moment.dtype.kind == "M"
            return np.datetime_as_string(moment, "auto") if is_date else f"{moment}"

        before, newest = self._clock.newest, verdict.clock.newest
        if before is not None and newest < before:
            warn(
                f"The stream's clock went back from {shown(before)} to {shown(newest)}, where the "
                "last rows all lie. The rows of the later time were dropped as wrong."
            )
        if len(ahead := doubted[doubted > newest]):
            waiting = verdict.n_held > 0 and doubted[-1] > newest
            others = f", as are those of {len(ahead) - 1} more rows" if len(ahead) > 1 else ""
            outcome = (
                "The last such row is held back, and counts only if the next row confirms the jump."
                if waiting
                else "The rows after it do not confirm the jump, so it is left out."
            )
            warn(
                f"The time {shown(ahead[-1])} is far ahead of the stream's clock "
                f"({shown(newest)}){others}. {outcome}"
            )

    def _add(self, batch: _Batch, went_back: bool, pool: ThreadPool) -> None:
        if self._clusters is None:
            none = np.empty(0, np.int64)
            empty = _new_store(batch.subset(none), none)
            self._clusters = Clusters(empty, self.settings, self._eps, none, 0)
        store = self._clusters.store
        small = self._clusters.prepare(len(batch.ids), pool, self._undo)
        misdated = store.live if went_back else np.empty(0, np.int64)
        store.widen("X", batch.X.dtype)
        fresh = {"presence": LIVE, "clusters": -1, "pieces": -1}
        arriving = store.append(len(batch.ids), **batch._asdict(), **fresh)
        leaving = self._expiring(store, misdated)
        # A point that expires in the batch that brings it never joins a cluster.
        passing = leaving[leaving >= arriving[0]]
        store["presence"][passing] = GONE
        store.n_live -= len(passing)
        arrived = arriving[store["presence"][arriving] == LIVE]
        self._apply(arrived, leaving[leaving < arriving[0]], small, pool)

    def _expiring(self, store: Store, misdated: Int64s) -> Int64s:
        aged = misdated
        if self._max_age is not None:
            aged = store.older_than(self._clock.newest, self._scheme.time_limit)
            aged = np.union1d(aged, misdated) if len(misdated) else aged
        excess = 0 if self._window is None else store.n_live - len(aged) - self._window
        if excess <= 0:
            return aged
        return np.append(aged, np.setdiff1d(store.oldest(excess + len(aged)), aged, True)[:excess])

    def _apply(self, arriving: Int64s, leaving: Int64s, small: bool, pool: ThreadPool) -> None:
        assert self._clusters
        self._last_events = self._clusters.apply(arriving, leaving, small, pool, self._undo).events
        self._nearest_core = None

    @transaction
    def remove(self, ids: Any) -> None:
        wanted = np.ravel(list(ids) if isinstance(ids, set) else ids)
        if len(wanted) and wanted.dtype.kind not in "iu":
            raise TypeError(
                f"ids must be the whole numbers that insert returned, not {wanted.dtype}."
            )
        wanted = np.unique(wanted).astype(np.int64)
        if self._held:
            held, kept = self._held, ~np.isin(self._held.ids, wanted)
            self._held = held.subset(kept) if kept.any() else None
            wanted = np.setdiff1d(wanted, held.ids)
        missing = wanted[~self.are_live(wanted)]
        if len(missing):
            raise ValueError(
                f"No live point has the id {missing[0]}. It is unknown, removed or expired."
            )
        self._last_events = tuple
        if self._clusters and len(wanted):
            with self.settings.pool() as pool:
                small = self._clusters.prepare(len(wanted), pool, self._undo)
                self._apply(wanted[:0], self._clusters.store.slots_of(wanted), small, pool)

    @transaction
    def predict(self, X: Any) -> Int64s:
        assert self._clusters
        store, points = self._clusters.store, as_queries(X, self.width or 1)
        check_width("StreamingDBSCAN", points.shape[1], store["X"].shape[1])
        if self._nearest_core is None:
            slots = np.flatnonzero(store["core"])
            ids = self._clusters.core_ids(slots)
            self._nearest_core = NearestCore(store["X"][slots], ids, self.settings, self._eps)
        with self.settings.pool() as pool:
            points = checked_rows(points, self.settings, pool)
            return self._nearest_core.labels(points, NO_CONSTRAINTS, self._eps, pool)

    @transaction
    def content(self) -> dict[str, Any]:
        """All that `resume` needs."""
        state = {
            "method": "stream",
            "parameters": pack_parameters(self.parameters),
            "time_scheme": vars(self._scheme),
            "newest": self._clock.newest,
            "recent": list(self._clock.recent),
            "held": self._held._asdict() if self._held else None,
            "next_point": self._next_point,
            "longitude_first": self.longitude_first,
        }
        if self._clusters is None:
            return state | {"points": None}
        store, live = self._clusters.store, self._clusters.store.live
        points = {name: store[name][live] for name in _Batch._fields}
        return state | {
            "points": points | {"clusters": self._clusters.core_ids(live)},
            "next_cluster": self._clusters.next_id,
        }

    def restore_events(self, events: list[tuple[Any, ...]]) -> None:
        """Restore the last batch's events, which a pickle keeps though a file does not."""
        self._last_events = [Event(*event) for event in events].copy

    def _saved_batch(self, saved: dict[str, Any]) -> _Batch:
        X, ids, times = as_matrix(saved["X"], least_rows=0).copy(), saved["ids"], saved["times"]
        check_values(X, self.settings.metric, ThreadPool(1))
        weights = check_weights(np.asarray(saved["weights"]), len(X), all_zero=True)
        assert weights is not None
        require(
            weights.min(initial=0) >= 0
            and ids.shape == times.shape == (len(X),)
            and ids.dtype == np.int64
            and times.dtype == (np.float64 if self._scheme.time_type == "f8" else np.int64),
            "points",
        )
        return _Batch(X, ids, weights, times)

    @classmethod
    def resume(cls, content: dict[str, Any]) -> "Stream":
        """The stream that `content` saved. Kernels trust their arrays, so all of it is checked."""
        stream = cls(StreamParameters(**unpack_parameters(content["parameters"])))
        stream._scheme = saved_scheme(content["time_scheme"], stream._max_age)
        stream._next_point, points = _counter(content["next_point"]), content["points"]
        stream.longitude_first = content.get("longitude_first") is True
        if points is None:
            return stream
        live, clusters = stream._saved_batch(points), points["clusters"]
        next_cluster = _counter(content["next_cluster"])
        if content.get("held"):
            stream._held = stream._saved_batch(content["held"])
        ids = np.append(live.ids, stream.held_ids)
        require(
            clusters.shape == live.ids.shape
            and clusters.dtype == np.int64
            and (np.diff(ids, prepend=-1, append=stream._next_point) > 0).all()
            and ((clusters >= -1) & (clusters < next_cluster)).all()
            and (stream._held is None or stream._held.X.shape[1] == live.X.shape[1]),
            "points",
        )
        if content["newest"] is not None:
            # Format 1 has no recent times. Those of the last live rows say as much.
            recent = content.get("recent", live.times[-CROWD:].tolist() or [content["newest"]])
            newest, *recent = np.array([content["newest"], *recent], live.times.dtype).tolist()
            stream._clock = Clock(newest, tuple(recent))
        known, nodes = np.unique(np.append(clusters, -1), return_inverse=True)
        store = _new_store(live, nodes[:-1] - 1)
        stream._clusters = Clusters(store, stream.settings, stream._eps, known[1:], next_cluster)
        return stream
