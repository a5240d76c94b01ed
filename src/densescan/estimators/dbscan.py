"""DBSCAN as a scikit-learn estimator and function."""

import copy
import functools
import os
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from densescan.engine.dbscan.fit import fit_dbscan
from densescan.engine.dbscan.model import DbscanModel
from densescan.engine.parameters import DbscanParameters, snapshot
from densescan.engine.summary import summarise
from densescan.estimators.base import Predictor
from densescan.inputs.devices import check_device, same_kind
from densescan.runtime.arrays import Array, Int64s


class DBSCAN(DbscanParameters, Predictor[DbscanModel]):
    """Density-based clustering with the exact textbook labels, in linear memory.

    A point with at least `min_samples` points within `eps` of it is a core point. Core points
    within `eps` of each other share a cluster. Any other point joins a cluster that has a core
    point within `eps` of it, or else it is noise.

    Parameters
    ----------
    eps : float or str, default=0.5
        Two points are neighbours when their distance is at most `eps`. With ``metric="geo"`` it
        is in metres, or text such as ``"500m"``, ``"2km"`` or ``"1mi"``. With ``"auto"``, the fit
        uses what `suggest_eps` returns.
    min_samples : int, default=5
        A point is core when this many points (or this much weight), itself included, are its
        neighbours.
    metric : str or callable, default="euclidean"
        These metrics are compiled, and fast: ``"euclidean"``, ``"sqeuclidean"``, ``"seuclidean"``,
        ``"manhattan"``, ``"chebyshev"``, ``"minkowski"``, ``"mahalanobis"``, ``"cosine"``,
        ``"correlation"``, ``"hamming"``, ``"jaccard"``, ``"canberra"``, ``"haversine"`` (latitude
        and longitude in radians) and ``"geo"`` (in degrees). For the last two, a table's column
        names, such as "lon" and "lat", decide the order. You can also give ``"precomputed"``, any
        other name that scikit-learn takes, or a function of two rows.
    metric_params : dict, default=None
        The metric's own parameters, such as ``w``, ``p``, ``V`` or ``VI``, as in scikit-learn.
    algorithm : str, default="auto"
        How neighbours are found. ``"auto"``, ``"grid"``, ``"kd_tree"``, ``"r_tree"``,
        ``"ball_tree"`` and ``"brute"`` are exact, and give the same labels. ``"ivf"`` and
        ``"hnsw"`` are approximate searches of wide rows, which may miss a neighbour but never
        invent one.
    leaf_size : int, default=30
        It is accepted, as in scikit-learn, but has no effect. A leaf always has 32 points.
    p : float, default=None
        The power of ``metric="minkowski"``, at least 1. None means 2.
    n_jobs : int, default=None
        The number of threads. None and -1 use every core that affinity, the container's quota and
        ``OMP_NUM_THREADS`` leave to the process, and -2 uses all but one.
    batch_size : int, default=None
        The most rows that a thread searches for at a time, rounded to whole leaves of 32. On a
        GPU, it is the most rows in one launch. It changes no result.
    device : {"auto", "cpu", "cuda", "cuda:N", "torch"}, default="auto"
        Where `fit` and `predict` run, with the same labels. ``"auto"`` is the CPU, and ``"torch"``
        is another name for ``"cuda"``. Wherever it runs, a torch or CuPy array on a GPU gives
        results of its own kind on that GPU.
    periodic : sequence of float or None, default=None
        The length of a periodic box along each column. None or infinity leaves an axis open.
    time_eps : float, str or timedelta, default=None
        With ``fit(X, times=...)``, neighbours must also be this close in time. Give a number for
        numeric times. For datetimes, give a timedelta or text such as ``"30min"``, in the units
        ms, s, min, h, d or w.
    verbose : bool, default=False
        Whether to show a progress bar on standard error during steps of over half a second.
    recall : float, default=0.99
        The share of each row's neighbours that ``algorithm="ivf"`` should find, on average. It
        measures a sample against the exact search, and works just hard enough.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Clusters are numbered from 0 in the order of their first core row. Noise is -1.
    core_sample_indices_ : ndarray of shape (n_core_samples,)
        The rows that are core, in ascending order.
    components_ : ndarray or sparse matrix of shape (n_core_samples, n_features)
        A copy of the core rows.
    eps_ : float
        The eps that was used, as a number.
    algorithm_ : str
        The search that ran. ``"ivf"`` gives way to an exact one where that is as quick, and where
        too few rows have neighbours to measure recall.
    recall_ : float
        The share of neighbours that was found, as estimated from a sample. It is 1 for an exact
        search, and NaN for ``"hnsw"``, which does not measure it.
    device_ : str
        Where it ran: "cpu", "cuda:N", or "interpreter" under ``TRITON_INTERPRET=1``.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those columns, if they all have names that are strings.

    References
    ----------
    Ester, Kriegel, Sander and Xu, "A density-based algorithm for discovering clusters in large
    spatial databases with noise", KDD, 1996.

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

    @functools.cached_property
    def components_(self) -> Any:
        """The core points. Those of float16 or bytes become float64 only when this is read."""
        model = getattr(self, "_model", None)
        if model is None or model.settings.metric.is_precomputed:
            raise AttributeError(f"This {type(self).__name__} has no attribute 'components_'.")
        return model.core_points.astype(np.float64)

    def _adopt(self, model: DbscanModel, like: Any = None) -> Self:
        self.labels_ = same_kind(model.labels + 0, like)  # A copy: users do edit it.
        self.core_sample_indices_ = same_kind(model.core_rows, like)
        self.__dict__.pop("components_", None)
        is_short = isinstance(model.core_points, np.ndarray) and model.core_points.itemsize < 4
        if not is_short and (
            model.saved_summary is None or not model.settings.metric.is_precomputed
        ):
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
            The points. With ``metric="precomputed"``, their distances, as a square matrix.
        y : None
            It is ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            What each row counts towards `min_samples`. Weights may be zero or negative.
        times : array-like of shape (n_samples,), default=None
            Numbers or datetimes, for `time_eps`. Either all have a time zone, or none has.
        groups : array-like of shape (n_samples,) or (n_samples, n_keys), default=None
            Rows of different groups are never neighbours. Labels are unique across groups.

        Returns
        -------
        self
            The fitted estimator.
        """
        given = snapshot(self, DbscanParameters), sample_weight, times, groups
        model = self._fit_with(lambda rows: fit_dbscan(rows, *given), X)
        return self._adopt(model, X)

    def fit_predict(
        self, X: Any, y: object = None, sample_weight: ArrayLike | None = None, **constraints: Any
    ) -> Int64s:
        """Cluster the rows of `X`, and return their labels.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        **constraints
            `times` and `groups`, as for `fit`.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            Each row's cluster, or -1 for noise.
        """
        return self.fit(X, sample_weight=sample_weight, **constraints).labels_

    def predict(
        self, X: Any, *, times: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Int64s:
        """Label new rows by their nearest core point, without changing the clusters.

        Parameters
        ----------
        X : array, table or sparse matrix of shape (n_queries, n_features)
            The new points. With ``metric="precomputed"``, their distances to the fitted rows.
        times, groups : array-like, default=None
            Give these if the fit had them. A group that the model does not know gives -1 and a
            warning.

        Returns
        -------
        labels : ndarray of shape (n_queries,)
            The label of the nearest core point if that is within eps, and otherwise -1. A tie
            goes to the lower row.
        """
        return same_kind(self._predict(X, times, groups, check_device(self.device)), X)

    def assign_noise(self, max_distance: float | str | None = None) -> Int64s:
        """Give each noise row the cluster of its nearest core point.

        Parameters
        ----------
        max_distance : float or str, default=None
            Noise stays -1 beyond this distance, which is in the units of eps. It also stays -1
            where `times` or `groups` rule out every core point.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            New labels for the fitted rows. ``labels_`` does not change.
        """
        return same_kind(self._fitted().on_host().assign_noise(max_distance), self.labels_)

    def summary(self) -> dict[str, Array]:
        """Describe each cluster.

        Returns
        -------
        columns : dict of ndarray
            A table with a row for each cluster, which ``pandas.DataFrame`` takes as it is.

            - ``cluster``, ``size`` and ``core`` are the label and the numbers of rows and of core
              rows.
            - ``centre`` is the mean, weighted by the positive weights. It is taken on the sphere,
              round a periodic box, or of the normalised rows, as the metric requires. It is absent
              for precomputed distances.
            - ``representative`` is the row nearest the centre. For precomputed distances it is the
              medoid, or in a sparse matrix the row with the most entries.
            - ``extent`` is the greatest distance of a row from the centre, in metres on the sphere.
              Where the metric cannot measure from a mean, as for sparse rows, it is the distance
              from the representative. It is NaN for sparse precomputed distances.
            - ``group``, ``weight``, ``start``, ``end`` and ``duration`` are there if the fit had
              groups, weights or times. A group of several columns is a tuple, and times with a
              zone come back in UTC.
        """
        columns = summarise(self._fitted().on_host(), self._fitted().labels)
        if self._longitude_first:
            columns["centre"] = np.fromiter(map(self._in_given_order, columns["centre"]), object)
        return columns

    def save(self, path: str | os.PathLike[str], *, keep_rows: bool = False) -> None:
        """Write the labels, the core points and the summary to a file for `densescan.load`.

        Parameters
        ----------
        path : str or path
            The file to write. It is written whole or not at all, at exactly this path.
        keep_rows : bool, default=False
            Whether the file also holds the border and noise rows, which `assign_noise` needs.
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
    """Cluster the rows of `X` with DBSCAN, without keeping a model.

    Parameters
    ----------
    X : array, table or sparse matrix of shape (n_samples, n_features)
        The points. With ``metric="precomputed"``, their distances, as a square matrix.
    eps : float or str, default=0.5
        Two points are neighbours when their distance is at most `eps`.
    metric : str or callable, default="minkowski"
        As for `DBSCAN`. The default is scikit-learn's, and is Euclidean unless `p` is given.
    sample_weight, times, groups : array-like, default=None
        As for `DBSCAN.fit`.
    **parameters
        Any other parameter of `DBSCAN`, such as `min_samples`.

    Returns
    -------
    core_sample_indices : ndarray of shape (n_core_samples,)
        The rows that are core.
    labels : ndarray of shape (n_samples,)
        Each row's cluster, or -1 for noise.

    Examples
    --------
    >>> from densescan import dbscan
    >>> dbscan([[0], [1], [2], [9]], eps=1, min_samples=3)
    (array([1]), array([ 0,  0,  0, -1]))
    """
    model = DBSCAN(eps, metric=metric, **parameters)
    model.fit(X, sample_weight=sample_weight, times=times, groups=groups)
    return model.core_sample_indices_, model.labels_
