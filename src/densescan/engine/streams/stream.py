"""A stream: checks each batch, lets old points expire, and saves and resumes."""

from typing import Any

import numpy as np

from densescan.algorithms.lineage import Event, Succession
from densescan.algorithms.update import GONE, LIVE
from densescan.engine.checks import check_values
from densescan.engine.clustering import Clustering
from densescan.engine.predict import predict
from densescan.engine.settings import STREAM, check_combination, check_settings
from densescan.engine.streams.clusters import Clusters
from densescan.engine.streams.store import Store
from densescan.inputs.parameters import duration, positive_integer
from densescan.inputs.points import as_matrix, check_weights, is_sparse
from densescan.inputs.sides import NO_SIDES, SideScheme, check_sides, saved_scheme
from densescan.runtime.arrays import Array, Doubles, Int64s
from densescan.runtime.threads import Team

PARAMETERS = ("eps", "min_samples", "metric", "metric_params", "p", "window", "max_age", "n_jobs")


def _new_store(X: Array, ids: Int64s, weights: Doubles, times: Array, clusters: Array) -> Store:
    n = len(X)
    return Store(
        X=X,
        ids=ids,
        weights=weights,
        times=times,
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
        self._newest: Any = None
        self._clusters: Clusters | None = None
        self._last: Succession | None = None
        self._model: Clustering | None = None

    @property
    def width(self) -> int | None:
        return int(self._clusters.store["X"].shape[1]) if self._clusters else None

    @property
    def events(self) -> list[Event]:
        return list(self._last.events()) if self._last else []

    @property
    def ids(self) -> Int64s:
        return (
            self._clusters.store["ids"][self._clusters.store.live]
            if self._clusters
            else np.empty(0, np.int64)
        )

    @property
    def core(self) -> Array:
        return (
            self._clusters.store["core"][self._clusters.store.live]
            if self._clusters
            else np.empty(0, bool)
        )

    def labels(self, ids: Int64s | None = None) -> Int64s:
        """Of all live points, or of some ascending ids, where one that has gone gets -1."""
        if self._clusters is None:
            return np.empty(0, np.int64)
        with Team(self.settings.n_jobs) as team:
            if ids is None:
                return self._clusters.labels(None, team)
            labels, live = np.full(len(ids), -1), self.are_live(ids)
            labels[live] = self._clusters.labels(ids[live], team)
            return labels

    def are_live(self, ids: Int64s) -> Array:
        return (
            self._clusters.store.slots_of(ids) >= 0 if self._clusters else np.zeros(len(ids), bool)
        )

    def _checked(
        self, X: Any, times: Any, weights: Any, team: Team
    ) -> tuple[Array, Doubles | None, Any, SideScheme]:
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
        if times is None or len(points) == 0:
            return points, weights, 0, self._scheme
        if self._scheme.time_type:
            return (
                points,
                weights,
                self._scheme.encode(times, None, len(points)).values[0],
                self._scheme,
            )
        sides, scheme = check_sides(times, None, self._max_age, len(points), "max_age")
        return points, weights, sides.values[0], scheme

    def insert(self, X: Any, times: Any = None, sample_weight: Any = None) -> Int64s:
        with Team(self.settings.n_jobs) as team:
            points, weights, moments, scheme = self._checked(X, times, sample_weight, team)
            ids, self._last = self._next_point + np.arange(len(points)), None
            if len(points) == 0:
                return ids
            if self._clusters is None:
                empty = np.empty(0, np.int64)
                store = _new_store(
                    points[:0].copy(),
                    empty,
                    np.empty(0),
                    np.empty(0, np.asarray(moments).dtype),
                    empty,
                )
                self._clusters = Clusters(store, self.settings, empty, 0)
            self._scheme = scheme
            self._next_point = self._next_point + len(ids)
            store = self._clusters.store
            small = self._clusters.prepare(len(ids), team)
            store.widen("X", points.dtype)
            fresh = {
                "weights": 1 if weights is None else weights,
                "presence": LIVE,
                "clusters": -1,
                "pieces": -1,
            }
            arriving = store.append(len(ids), X=points, ids=ids, times=moments, **fresh)
            leaving = self._expiring(store, moments)
            # A point that leaves as it comes was never there.
            passing = leaving[leaving >= arriving[0]]
            store["presence"][passing] = GONE
            store.n_live -= len(passing)
            self._apply(
                arriving[store["presence"][arriving] == LIVE],
                leaving[leaving < arriving[0]],
                small,
                team,
            )
        return ids

    def _expiring(self, store: Store, moments: Any) -> Int64s:
        aged = np.empty(0, np.int64)
        if self._max_age is not None:
            self._newest = max(
                moments.max().item(), -np.inf if self._newest is None else self._newest
            )
            aged = store.older_than(self._newest, self._scheme.time_limit)
        excess = 0 if self._window is None else store.n_live - len(aged) - self._window
        if excess <= 0:
            return aged
        return np.append(aged, np.setdiff1d(store.oldest(excess + len(aged)), aged, True)[:excess])

    def _apply(self, arriving: Int64s, leaving: Int64s, small: bool, team: Team) -> None:
        assert self._clusters
        self._last, self._model = self._clusters.apply(arriving, leaving, small, team), None

    def remove(self, ids: Any) -> None:
        wanted = np.ravel(list(ids) if isinstance(ids, set) else ids)
        if len(wanted) and wanted.dtype.kind not in "iu":
            raise TypeError(
                f"ids must be the whole numbers that insert returned, not {wanted.dtype}."
            )
        wanted = np.unique(wanted).astype(np.int64)
        missing = wanted[~self.are_live(wanted)]
        if len(missing):
            raise ValueError(
                f"No live point has the id {missing[0]}. It is unknown, removed or expired."
            )
        self._last = None
        if self._clusters and len(wanted):
            with Team(self.settings.n_jobs) as team:
                small = self._clusters.prepare(len(wanted), team)
                self._apply(wanted[:0], self._clusters.store.slots_of(wanted), small, team)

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

    def content(self) -> dict[str, Any]:
        """All that `resume` needs."""
        parameters = self.parameters | (
            {"max_age": self._max_age} if isinstance(self._max_age, np.timedelta64) else {}
        )
        state = {
            "parameters": parameters,
            "time_scheme": vars(self._scheme),
            "newest": self._newest,
            "next_point": self._next_point,
        }
        if self._clusters is None:
            return state | {"points": None}
        store, live = self._clusters.store, self._clusters.store.live
        points = {name: store[name][live] for name in ("X", "ids", "weights", "times")}
        return state | {
            "points": points | {"clusters": self._clusters.core_ids(live)},
            "next_cluster": self._clusters.next_id,
        }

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
        if points is None:
            return stream
        X, next_cluster = (
            as_matrix(points["X"], least_rows=0).copy(),
            _counter(content["next_cluster"]),
        )
        check_values(X, stream.settings.metric, Team(1))
        weights = check_weights(points["weights"], len(X), all_zero=True)
        ids, clusters, times = points["ids"], points["clusters"], points["times"]
        if not (
            weights is not None
            and weights.min(initial=0) >= 0
            and ids.shape == clusters.shape == times.shape == (len(X),)
            and ids.dtype == clusters.dtype == np.int64
            and times.dtype == (np.float64 if stream._scheme.time_type == "f8" else np.int64)
            and (np.diff(ids, prepend=-1, append=stream._next_point) > 0).all()
            and ((clusters >= -1) & (clusters < next_cluster)).all()
        ):
            raise ValueError("its points do not fit the rest")
        if content["newest"] is not None:
            stream._newest = times.dtype.type(content["newest"]).item()
        known, nodes = np.unique(np.append(clusters, -1), return_inverse=True)
        store = _new_store(X, ids, weights, times, nodes[:-1] - 1)
        stream._clusters = Clusters(store, stream.settings, known[1:], next_cluster)
        return stream
