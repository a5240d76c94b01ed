"""OPTICS as a scikit-learn estimator."""

import functools
import math
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics.pairwise import PAIRWISE_BOOLEAN_FUNCTIONS
from sklearn.utils.validation import check_memory

from densescan.engine.optics import DEFAULTS, fit_optics
from densescan.estimators.base import Clusterer
from densescan.inputs.points import check_size


class OPTICS(Clusterer):
    """Orders the rows so that clusters of any density show as valleys of reachability.

    Parameters
    ----------
    min_samples : int or float, default=5
        The neighbours, itself included, that make a point core, or their share of the rows.
    max_eps : float or str, default=inf
        Points farther apart are never neighbours.
    metric, p, metric_params, algorithm, leaf_size, n_jobs, verbose
        As for `DBSCAN`.
    cluster_method : {"xi", "dbscan"}, default="xi"
        Cut at steep changes of reachability, or at the one level `eps` (default: `max_eps`).
    xi : float, default=0.05
        The relative change that counts as steep.
    predecessor_correction : bool, default=True
        Trim from a cluster's end the points that were reached from outside it.
    min_cluster_size : int or float, default=None
        For "xi". None: `min_samples`.
    memory : str or joblib.Memory, default=None
        Caches whole fits.

    Attributes
    ----------
    labels_, reachability_, core_distances_, predecessor_ : ndarray of shape (n_samples,)
        By row.
    ordering_ : ndarray of shape (n_samples,)
    cluster_hierarchy_ : ndarray of shape (n_clusters, 2)
        For "xi": each cluster's first and last place in `ordering_`.
    algorithm_, n_features_in_, feature_names_in_
        As for `DBSCAN`.
    """

    def __init__(
        self,
        *,
        min_samples: int | float = 5,
        max_eps: float | str = math.inf,
        metric: str | Callable[..., float] = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        cluster_method: str = "xi",
        eps: float | str | None = None,
        xi: float = 0.05,
        predecessor_correction: bool = True,
        min_cluster_size: int | float | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        memory: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.min_samples = min_samples
        self.max_eps = max_eps
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.cluster_method = cluster_method
        self.eps = eps
        self.xi = xi
        self.predecessor_correction = predecessor_correction
        self.min_cluster_size = min_cluster_size
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.memory = memory
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: object = None) -> Self:
        """Order and cluster the rows of `X`, which is as for `DBSCAN`; `y` is ignored."""
        check_size(X)
        if self.metric in PAIRWISE_BOOLEAN_FUNCTIONS and np.asarray(X).dtype != bool:
            message = f"Data will be converted to boolean for metric {self.metric}."
            warnings.warn(message, DataConversionWarning, stacklevel=2)
        fit = functools.partial(
            check_memory(self.memory).cache(fit_optics), **self._given(DEFAULTS)
        )
        model, ordering, self.core_distances_, hierarchy = self._fit_with(fit, X)
        self.labels_, self.algorithm_ = model.labels, model.algorithm
        self.ordering_, self.reachability_, self.predecessor_ = ordering
        if hierarchy is not None:
            self.cluster_hierarchy_ = hierarchy
        return self
