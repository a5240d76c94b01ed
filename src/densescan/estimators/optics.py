"""OPTICS as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics.pairwise import PAIRWISE_BOOLEAN_FUNCTIONS
from sklearn.utils.validation import check_memory

from densescan.engine.optics import fit_optics
from densescan.engine.parameters import OpticsParameters, snapshot
from densescan.estimators.base import Clusterer
from densescan.inputs.points import check_size
from densescan.inputs.vectors import stacked
from densescan.runtime.warn import warn


class OPTICS(OpticsParameters, Clusterer):
    """Orders the rows so that clusters of any density show as valleys of reachability.

    Parameters
    ----------
    min_samples : int or float, default=5
        The number of neighbours, itself included, that make a point core, or their share of the
        rows.
    max_eps : float or str, default=inf
        Points that are farther apart are never neighbours. With ``metric="geo"`` it may be text
        such as ``"500m"``.
    metric : str or callable, default="minkowski"
        As for `DBSCAN`.
    p : float, default=2
        The power of ``metric="minkowski"``, at least 1.
    metric_params, algorithm, leaf_size, n_jobs, verbose
        As for `DBSCAN`.
    cluster_method : {"xi", "dbscan"}, default="xi"
        Whether to cut at steep changes of reachability, or at the one level `eps`.
    eps : float or str, default=None
        The level at which "dbscan" cuts. None means `max_eps`.
    xi : float, default=0.05
        The relative change of reachability that counts as steep.
    predecessor_correction : bool, default=True
        Whether to trim from a cluster's end the points that were reached from outside it.
    min_cluster_size : int or float, default=None
        The fewest rows of a cluster under "xi", or their share. None means `min_samples`.
    memory : str or joblib.Memory, default=None
        A folder in which to cache whole fits.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster, or -1 for noise.
    ordering_ : ndarray of shape (n_samples,)
        The rows in the order in which they were visited.
    reachability_, core_distances_, predecessor_ : ndarray of shape (n_samples,)
        For each row: the distance at which it was reached, its distance to its `min_samples`-th
        neighbour, and the row that it was reached from.
    cluster_hierarchy_ : ndarray of shape (n_clusters, 2)
        For "xi": each cluster's first and last place in ``ordering_``.
    algorithm_, n_features_in_, feature_names_in_
        As for `DBSCAN`.

    References
    ----------
    Ankerst, Breunig, Kriegel and Sander, "OPTICS: ordering points to identify the clustering
    structure", SIGMOD, 1999.

    Examples
    --------
    >>> from densescan import OPTICS
    >>> OPTICS(min_samples=2).fit([[0], [10], [1], [11]]).ordering_
    array([0, 2, 1, 3])
    """

    def fit(self, X: Any, y: object = None) -> Self:
        """Order and cluster the rows of `X`.

        Parameters
        ----------
        X : array, table or sparse matrix of shape (n_samples, n_features)
            The points. With ``metric="precomputed"``, their distances, as a square matrix.
        y : None
            It is ignored.

        Returns
        -------
        self
            The fitted estimator.
        """
        X = stacked(X)
        check_size(X)
        if self.metric in PAIRWISE_BOOLEAN_FUNCTIONS and np.asarray(X).dtype != bool:
            warn(
                f"Data will be converted to boolean for metric {self.metric}.",
                DataConversionWarning,
            )
        fit = check_memory(self.memory).cache(fit_optics)
        given = snapshot(self, OpticsParameters)
        given.memory = None  # It is no part of the cache's key.
        model = self._fit_with(lambda rows: fit(rows, given), X)
        self.core_distances_ = model.core_distances
        self.labels_, self.algorithm_ = model.labels, model.algorithm
        self.ordering_, self.reachability_, self.predecessor_ = model.ordering
        if model.cluster_spans is not None:
            self.cluster_hierarchy_ = model.cluster_spans
        return self
