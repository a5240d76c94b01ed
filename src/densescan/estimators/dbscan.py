"""DBSCAN as a scikit-learn estimator and function."""

from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import validate_data

from densescan.engine.fit import check_settings, fit_dbscan
from densescan.inputs.parameters import ParameterError, positive_integer, positive_number
from densescan.runtime.arrays import Int64s


class DBSCAN(ClusterMixin, BaseEstimator):
    """Density-based clustering with the exact textbook labels, in linear memory.

    Parameters
    ----------
    eps : float or str, default=0.5
        Two points are neighbours when their distance is at most `eps`. With ``metric="geo"`` it
        is in metres, or text such as ``"500m"``, ``"2km"`` or ``"1mi"``.
    min_samples : int, default=5
        A point is core when this many points (or this much weight), itself included, are its
        neighbours.
    metric : {"euclidean", "cosine", "haversine", "geo"}, default="euclidean"
        ``"haversine"`` takes [latitude, longitude] in radians, and ``"geo"`` in degrees.
    metric_params : dict, default=None
        None of these metrics takes any.
    algorithm : {"auto", "grid", "kd_tree", "r_tree", "ball_tree", "brute"}, default="auto"
        The search. It changes the time, never the labels. ``"ball_tree"`` runs ``"kd_tree"``.
    leaf_size : int, default=30
        Accepted for scikit-learn's sake. A leaf is always one vector of 32 points.
    p : float, default=None
        Accepted for scikit-learn's sake. None of these metrics uses it.
    n_jobs : int, default=None
        Threads. None and -1 use every core that the process may use, -2 all but one.
    batch_size : int, default=None
        The most rows in a thread's tile of queries, rounded to whole leaves of 32.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Clusters are numbered from 0 in the order of their first core row. Noise is -1.
    core_sample_indices_ : ndarray of shape (n_core_samples,)
    components_ : ndarray of shape (n_core_samples, n_features)
        A copy of the core rows.
    algorithm_ : str
        The search that ran.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only when `X` has column names that are all strings.

    Examples
    --------
    >>> from densescan import DBSCAN
    >>> DBSCAN(eps=1.5, min_samples=2).fit_predict([[0, 0], [0, 1], [9, 9], [5, 5], [5, 6]])
    array([ 0,  0, -1,  1,  1])
    """

    def __init__(
        self,
        eps: float | str = 0.5,
        *,
        min_samples: int = 5,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
        batch_size: int | None = None,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.n_jobs = n_jobs
        self.batch_size = batch_size

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of `X`. Weights may be zero or negative; `y` is ignored."""
        settings = check_settings(
            self.eps, self.min_samples, self.metric, self.algorithm, self.n_jobs, self.batch_size
        )
        positive_integer("leaf_size", self.leaf_size)
        if self.p is not None:
            positive_number("p", self.p)
        if self.metric_params:
            raise ParameterError(
                f"metric_params is {self.metric_params!r}, but metric {self.metric!r} takes none."
            )
        clustering = fit_dbscan(X, settings, sample_weight)
        validate_data(self, X, skip_check_array=True)
        self.labels_ = clustering.labels
        self.core_sample_indices_ = clustering.core_rows
        self.components_ = clustering.core_points
        self.algorithm_ = clustering.algorithm
        return self

    def fit_predict(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Int64s:
        """Cluster the rows of `X` and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_


def dbscan(
    X: ArrayLike,
    eps: float | str = 0.5,
    *,
    sample_weight: ArrayLike | None = None,
    **parameters: Any,
) -> tuple[Int64s, Int64s]:
    """Cluster `X` and return ``(core_sample_indices, labels)``. Parameters are `DBSCAN`'s."""
    model = DBSCAN(eps, **parameters).fit(X, sample_weight=sample_weight)
    return model.core_sample_indices_, model.labels_
