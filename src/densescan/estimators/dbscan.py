"""DBSCAN as a scikit-learn estimator and function."""

import copy
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from densescan.engine.dbscan.fit import fit_dbscan
from densescan.engine.dbscan.model import DbscanModel
from densescan.engine.parameters import DbscanParameters, values_of
from densescan.engine.summary import summarise
from densescan.estimators.base import Predictor
from densescan.inputs.devices import check_device, same_kind
from densescan.runtime.arrays import Array, Int64s


@dataclass(eq=False, repr=False)
class DBSCAN(DbscanParameters, Predictor[DbscanModel]):
    """Density-based clustering with the exact textbook labels, in linear memory.

    Parameters
    ----------
    eps : float or str, default=0.5
        Two points are neighbours when their distance is at most `eps`. With ``metric="geo"`` it
        is in metres, or text such as ``"500m"``, ``"2km"`` or ``"1mi"``. ``"auto"`` takes
        `suggest_eps`.
    min_samples : int, default=5
        A point is core when this many points (or this much weight), itself included, are its
        neighbours.
    metric : str or callable, default="euclidean"
        Compiled: ``"euclidean"``, ``"sqeuclidean"``, ``"seuclidean"``, ``"manhattan"``,
        ``"chebyshev"``, ``"minkowski"``, ``"cosine"``, ``"correlation"``, ``"haversine"``
        ([latitude, longitude] in radians) and ``"geo"`` (in degrees); for those two, a table's
        names, such as "lon" and "lat", decide the order. Also ``"precomputed"``, any other name
        that scikit-learn takes, or a function of two rows.
    metric_params : dict, default=None
        Such as ``w``, ``p``, ``V`` or ``VI``, as in scikit-learn.
    algorithm : {"auto", "grid", "kd_tree", "r_tree", "ball_tree", "brute", "hnsw"}, default="auto"
        The search. Only ``"hnsw"``, which is approximate, can change the labels.
    leaf_size : int, default=30
        Accepted for scikit-learn's sake. A leaf is always one vector of 32 points.
    p : float, default=None
        The power of ``metric="minkowski"``, at least 1. None means 2.
    n_jobs : int, default=None
        Threads. None and -1 use every core that the process may use, -2 all but one.
    batch_size : int, default=None
        The most rows in a thread's tile of queries, rounded to whole leaves of 32. On a GPU, the
        most rows in flight.
    device : {"auto", "cpu", "cuda", "cuda:N", "torch"}, default="auto"
        Where `fit` and `predict` run, with the same labels. ``"auto"`` is the CPU, and ``"torch"``
        is another name for ``"cuda"``. Wherever it runs, a torch or CuPy array on a GPU gives
        results of its own kind on that GPU.
    periodic : sequence of float or None, default=None
        The length of a periodic box along each column. None or infinity leaves an axis open.
    time_eps : float, str or timedelta, default=None
        With ``fit(X, times=...)``, neighbours must also be this close in time, such as "30min".
    verbose : bool, default=False
        Show a progress bar on standard error during long steps.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Clusters are numbered from 0 in the order of their first core row. Noise is -1.
    core_sample_indices_ : ndarray of shape (n_core_samples,)
    components_ : ndarray or sparse matrix of shape (n_core_samples, n_features)
        A copy of the core rows.
    eps_ : float
        The eps that was used, as a number.
    algorithm_ : str
        The search that ran.
    device_ : str
        Where it ran: "cpu", "cuda:N", or "interpreter" under ``TRITON_INTERPRET=1``.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only when `X` has column names that are all strings.

    Examples
    --------
    >>> from densescan import DBSCAN
    >>> DBSCAN(eps=1.5, min_samples=2).fit_predict([[0, 0], [0, 1], [9, 9], [5, 5], [5, 6]])
    array([ 0,  0, -1,  1,  1])
    """

    def get_metadata_routing(self) -> Any:
        """What `fit` requests, `predict` needs too, and a pipeline's `fit_predict` asks both."""
        routing = copy.deepcopy(super().get_metadata_routing())
        for name in ("times", "groups"):
            if routing.predict.requests.get(name) is None:
                routing.predict.add_request(param=name, alias=routing.fit.requests.get(name))
        return routing

    def _adopt(self, model: DbscanModel, like: Any = None) -> Self:
        self.labels_ = same_kind(model.labels + 0, like)  # A copy: users do edit it.
        self.core_sample_indices_ = same_kind(model.core_rows, like)
        if model.saved_summary is None or not model.settings.metric.is_precomputed:
            self.components_ = same_kind(self._in_given_order(model.core_points), like)
        self.device_ = model.device
        self.eps_ = model.eps
        return super()._adopt(model)

    def fit(
        self,
        X: Any,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        times: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Cluster the rows of `X`.

        Parameters
        ----------
        X : array, table or sparse matrix of shape (n_samples, n_features)
            With ``metric="precomputed"``, the distances, of shape (n_samples, n_samples).
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            What each row counts towards `min_samples`. Weights may be zero or negative.
        times : array-like of shape (n_samples,), default=None
            Numbers or datetimes, for `time_eps`. Either all have a time zone, or none has.
        groups : array-like of shape (n_samples,) or (n_samples, n_keys), default=None
            Rows of different groups are never neighbours. Labels are unique across groups.
        """
        given = DbscanParameters(**values_of(self)), sample_weight, times, groups
        model = self._fit_with(lambda rows: fit_dbscan(rows, *given), X)
        return self._adopt(model, X)

    def fit_predict(
        self, X: Any, y: object = None, sample_weight: ArrayLike | None = None, **constraints: Any
    ) -> Int64s:
        """As `fit`, but return `labels_`."""
        return self.fit(X, sample_weight=sample_weight, **constraints).labels_

    def predict(
        self, X: Any, *, times: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Int64s:
        """The label of each row's nearest core point if that is within eps, otherwise -1.

        A tie goes to the lower row. Pass `times` and `groups` if the fit had them; an unknown
        group gives -1 and a warning. With ``metric="precomputed"``, `X` holds distances to the
        fitted rows.
        """
        return same_kind(self._predict(X, times, groups, check_device(self.device)), X)

    def assign_noise(self, max_distance: float | str | None = None) -> Int64s:
        """New labels in which noise takes the cluster of its nearest core point.

        Noise stays -1 beyond `max_distance`, which is in the units of eps, and where `times` or
        `groups` rule out every core point. `labels_` does not change.
        """
        return same_kind(self._fitted().on_host().assign_noise(max_distance), self.labels_)

    def summary(self) -> dict[str, Array]:
        """Columns with a row per cluster, in a form that ``pandas.DataFrame()`` takes.

        `cluster`, `size`, `core`, `centre`, `representative` and `extent`; where the fit had them,
        also `group`, `weight`, `start`, `end` and `duration`.
        """
        columns = summarise(self._fitted().on_host(), self._fitted().labels)
        if self._longitude_first:
            columns["centre"] = np.fromiter(map(self._in_given_order, columns["centre"]), object)
        return columns

    def save(self, path: str | os.PathLike[str], *, keep_rows: bool = False) -> None:
        """Write a file for `densescan.load`, with the labels, the core points and the summary.

        With `keep_rows` it also holds the border and noise rows, which `assign_noise` needs.
        """
        self._save(path, keep_rows)


def dbscan(
    X: Any,
    eps: float | str = DbscanParameters.eps,
    *,
    metric: str | Callable[..., float] = "minkowski",
    sample_weight: ArrayLike | None = None,
    times: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    **parameters: Any,
) -> tuple[Int64s, Int64s]:
    """Cluster `X` and return ``(core_sample_indices, labels)``.

    Parameters are `DBSCAN`'s. As in scikit-learn, the default metric here is Minkowski's, which is
    Euclidean unless `p` is given.
    """
    model = DBSCAN(eps, metric=metric, **parameters)
    model.fit(X, sample_weight=sample_weight, times=times, groups=groups)
    return model.core_sample_indices_, model.labels_
