"""A stream: checks each batch, lets old points expire, and saves and resumes."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np

from densescan.algorithms.lineage import Event, Succession
from densescan.algorithms.update import GONE, LIVE
from densescan.engine.checks import check_values
from densescan.engine.clustering import Clustering
from densescan.engine.predict import predict
from densescan.engine.settings import STREAM, check_combination, check_settings
from densescan.engine.streams.clock import CROWD, Clock, Verdict, advance
from densescan.engine.streams.clusters import Clusters
from densescan.engine.streams.store import Store
from densescan.engine.streams.transactions import UndoLog, transaction
from densescan.inputs.parameters import duration, positive_integer
from densescan.inputs.points import as_matrix, check_weights, is_sparse
from densescan.inputs.sides import EDGE, NO_SIDES, SideScheme, as_times, check_sides, saved_scheme
from densescan.runtime.arrays import Array, Doubles, Int64s
from densescan.runtime.threads import Team

PARAMETERS = ("eps", "min_samples", "metric", "metric_params", "p", "window", "max_age", "n_jobs")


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
    """Every public method is a transaction."""

    def __init__(self, **parameters: Any) -> None:
        self.parameters = parameters
        self._window = parameters["window"]
        self._max_age = parameters["max_age"]
        self.settings = check_settings(
            **{k: v for k, v in parameters.items() if k not in ("window", "max_age")}
        )
        check_combination(self.settings, STREAM)
        self.settings.metric.check_eps(parameters["eps"])
        if self._window is not None:
            self._window = positive_integer("window", self._window)
        if self._max_age is not None:
            self._max_age = duration("max_age", self._max_age)
        self._scheme, self._next_point = SideScheme(), 0
        self.longitude_first = False  # In the caller's rows, which the caller swaps for us.
        self._undo, self._clock = UndoLog(), Clock()
        self._held: _Batch | None = None  # The last rows, while the clock doubts their times.
        self._clusters: Clusters | None = None
        self._last: Succession | None = None
        self._model: Clustering | None = None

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
        return list(self._last.events()) if self._last else []

    @property
    @transaction
    def ids(self) -> Int64s:
        return (
            self._clusters.store["ids"][self._clusters.store.live]
            if self._clusters
            else np.empty(0, np.int64)
        )

    @property
    @transaction
    def core(self) -> Array:
        return (
            self._clusters.store["core"][self._clusters.store.live]
            if self._clusters
            else np.empty(0, bool)
        )

    @transaction
    def labels(self, ids: Int64s | None = None) -> Int64s:
        """Of all live points, or of some ascending ids, where one that has gone gets -1."""
        if self._clusters is None:
            return np.empty(0, np.int64)
        with Team(self.settings.n_jobs) as team:
            if ids is None:
                return self._clusters.labels(None, team, self._undo)
            labels, live = np.full(len(ids), -1), self.are_live(ids)
            labels[live] = self._clusters.labels(ids[live], team, self._undo)
            return labels

    @transaction
    def are_live(self, ids: Int64s) -> Array:
        return (
            self._clusters.store.slots_of(ids) >= 0 if self._clusters else np.zeros(len(ids), bool)
        )

    @property
    @transaction
    def held_ids(self) -> Int64s:
        """Of the rows that are not live yet, but may be once the next rows confirm their times."""
        return self._held.ids.copy() if self._held else np.empty(0, np.int64)

    def _checked(self, X: Any, times: Any, weights: Any, team: Team) -> tuple[_Batch, SideScheme]:
        points = as_matrix(
            np.empty((0, self.width or 1)) if isinstance(X, list) and not X else X, least_rows=0
        )
        points = points.toarray() if is_sparse(points) else points
        if len(points) and self.width not in (None, points.shape[1]):
            raise ValueError(f"X has {points.shape[1]} features, but the stream has {self.width}.")
        check_values(points, self.settings.metric, team)
        weights = check_weights(weights, len(points), all_zero=True)
        if weights is not None and weights.min(initial=0) < 0:
            raise ValueError(
                f"sample_weight[{weights.argmin()}] is negative, which a stream does not take."
            )
        if (times is None) != (self._max_age is None):
            raise ValueError("times and max_age go together: give both, or neither.")
        n_rows, scheme = len(points), self._scheme
        if times is None or n_rows == 0:
            moments = np.zeros(n_rows, np.int64)
        elif scheme.time_type:
            moments = scheme.time_numbers(*as_times(times, n_rows), clip=True)
        else:
            sides, scheme = check_sides(times, None, self._max_age, n_rows, "max_age")
            moments = sides.values[0]
        ids = self._next_point + np.arange(n_rows)
        return _Batch(points, ids, np.ones(n_rows) if weights is None else weights, moments), scheme

    @transaction
    def insert(self, X: Any, times: Any = None, sample_weight: Any = None) -> Int64s:
        with Team(self.settings.n_jobs) as team:
            batch, scheme = self._checked(X, times, sample_weight, team)
            ids, self._last = batch.ids, None
            if len(ids) == 0:
                return ids
            self._scheme, self._next_point = scheme, self._next_point + len(ids)
            before = self._clock.newest
            if self._max_age is not None:
                batch = self._admit(batch)
            if len(batch.ids):
                self._add(batch, before is not None and self._clock.newest < before, team)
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
        """A time that the scheme cannot hold may be a wrong one, but may not be in the window."""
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
        """As the scheme's number. It is later than the real time in every zone."""
        if np.dtype(self._scheme.time_type).kind != "M":
            return math.inf
        day = np.datetime64("now") + np.timedelta64(1, "D")
        return int(day.astype(np.dtype(self._scheme.time_type)).astype(np.int64))

    def _report(self, verdict: Verdict, doubted: Array) -> None:
        def shown(time: Any) -> str:
            if doubted.dtype.kind == "i" and time == EDGE:
                return f"after {shown(EDGE - 1)}"
            moment = self._scheme.decode_times(np.array([time], doubted.dtype))[0]
            return (
                np.datetime_as_string(moment, "auto") if moment.dtype.kind == "M" else f"{moment}"
            )

        before, newest = self._clock.newest, verdict.clock.newest
        if before is not None and newest < before:
            warnings.warn(
                f"The stream's clock went back from {shown(before)} to {shown(newest)}, where the "
                "last rows all lie. The rows of the later time were dropped as wrong.",
                stacklevel=2,
            )
        if len(ahead := doubted[doubted > newest]):
            waiting = verdict.n_held > 0 and doubted[-1] > newest
            others = f", as are those of {len(ahead) - 1} more rows" if len(ahead) > 1 else ""
            outcome = (
                "The last such row is held back, and counts only if the next row confirms the jump."
                if waiting
                else "The rows after it do not confirm the jump, so it is left out."
            )
            warnings.warn(
                f"The time {shown(ahead[-1])} is far ahead of the stream's clock "
                f"({shown(newest)}){others}. {outcome}",
                stacklevel=2,
            )

    def _add(self, batch: _Batch, went_back: bool, team: Team) -> None:
        if self._clusters is None:
            none = np.empty(0, np.int64)
            self._clusters = Clusters(_new_store(batch.subset(none), none), self.settings, none, 0)
        store = self._clusters.store
        small = self._clusters.prepare(len(batch.ids), team, self._undo)
        misdated = store.live if went_back else np.empty(0, np.int64)
        store.widen("X", batch.X.dtype)
        fresh = {"presence": LIVE, "clusters": -1, "pieces": -1}
        arriving = store.append(len(batch.ids), **batch._asdict(), **fresh)
        leaving = self._expiring(store, misdated)
        # A point that leaves as it comes was never there.
        passing = leaving[leaving >= arriving[0]]
        store["presence"][passing] = GONE
        store.n_live -= len(passing)
        arrived = arriving[store["presence"][arriving] == LIVE]
        self._apply(arrived, leaving[leaving < arriving[0]], small, team)

    def _expiring(self, store: Store, misdated: Int64s) -> Int64s:
        aged = misdated
        if self._max_age is not None:
            aged = store.older_than(self._clock.newest, self._scheme.time_limit)
            aged = np.union1d(aged, misdated) if len(misdated) else aged
        excess = 0 if self._window is None else store.n_live - len(aged) - self._window
        if excess <= 0:
            return aged
        return np.append(aged, np.setdiff1d(store.oldest(excess + len(aged)), aged, True)[:excess])

    def _apply(self, arriving: Int64s, leaving: Int64s, small: bool, team: Team) -> None:
        assert self._clusters
        self._last = self._clusters.apply(arriving, leaving, small, team, self._undo)
        self._model = None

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
        self._last = None
        if self._clusters and len(wanted):
            with Team(self.settings.n_jobs) as team:
                small = self._clusters.prepare(len(wanted), team, self._undo)
                self._apply(wanted[:0], self._clusters.store.slots_of(wanted), small, team)

    @transaction
    def predict(self, X: Any) -> Int64s:
        assert self._clusters
        if self._model is None:
            slots = np.flatnonzero(self._clusters.store["core"])
            points = as_matrix(self._clusters.store["X"][slots], least_rows=0)
            ids = self._clusters.core_ids(slots)
            rows = np.arange(len(slots))
            self._model = Clustering(
                self.settings, "", ids, rows, points, points[:0], None, NO_SIDES, SideScheme()
            )
        return predict(self._model, X)

    @transaction
    def content(self) -> dict[str, Any]:
        """All that `resume` needs."""
        parameters = self.parameters | (
            {"max_age": self._max_age} if isinstance(self._max_age, np.timedelta64) else {}
        )
        state = {
            "parameters": parameters,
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

    @transaction
    def __reduce__(self) -> tuple[Any, ...]:
        return Stream.resume, (self.content(),), {"_last": self._last}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_newest" in state:  # A pickle from the time of format 1 holds the attributes.
            held = {"_undo": UndoLog(), "_clock": Clock(state.pop("_newest")), "_held": None}
            vars(self).update(state, longitude_first=False, **held)
            content = self.content()
            del content["recent"]
            state = vars(Stream.resume(content)) | {"_last": self._last}
        vars(self).update(state)

    def _saved_batch(self, saved: dict[str, Any]) -> _Batch:
        X, ids, times = as_matrix(saved["X"], least_rows=0).copy(), saved["ids"], saved["times"]
        check_values(X, self.settings.metric, Team(1))
        weights = check_weights(saved["weights"], len(X), all_zero=True)
        if not (
            weights is not None
            and weights.min(initial=0) >= 0
            and ids.shape == times.shape == (len(X),)
            and ids.dtype == np.int64
            and times.dtype == (np.float64 if self._scheme.time_type == "f8" else np.int64)
        ):
            raise ValueError("its points do not fit the rest")
        return _Batch(X, ids, weights, times)

    @classmethod
    def resume(cls, content: dict[str, Any]) -> "Stream":
        """Kernels trust their arrays, so everything is checked."""
        given = {name: content["parameters"][name] for name in PARAMETERS}
        stream = cls(
            **{
                name: value[()] if isinstance(value, np.ndarray) else value
                for name, value in given.items()
            }
        )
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
        if not (
            clusters.shape == live.ids.shape
            and clusters.dtype == np.int64
            and (np.diff(ids, prepend=-1, append=stream._next_point) > 0).all()
            and ((clusters >= -1) & (clusters < next_cluster)).all()
            and (stream._held is None or stream._held.X.shape[1] == live.X.shape[1])
        ):
            raise ValueError("its points do not fit the rest")
        if content["newest"] is not None:
            # Format 1 has no recent times. Those of the last live rows say as much.
            recent = content.get("recent", live.times[-CROWD:].tolist() or [content["newest"]])
            newest, *recent = np.array([content["newest"], *recent], live.times.dtype).tolist()
            stream._clock = Clock(newest, tuple(recent))
        known, nodes = np.unique(np.append(clusters, -1), return_inverse=True)
        store = _new_store(live, nodes[:-1] - 1)
        stream._clusters = Clusters(store, stream.settings, known[1:], next_cluster)
        return stream
