"""HDBSCAN as a scikit-learn estimator."""

import os
from collections.abc import Callable
from typing import Any, Self

from densescan.engine.centres import centroids, medoids
from densescan.engine.checks import with_other_rows
from densescan.engine.clustering import Clustering
from densescan.engine.hdbscan import DEFAULTS, fit_hdbscan, labels_at
from densescan.estimators.base import Predictor
from densescan.runtime.arrays import Int64s


class HDBSCAN(Predictor):
    """Clusters of varying density, from an exact spanning tree. Row order never matters.

    Parameters
    ----------
    min_cluster_size : int, default=5
        Smaller groups are noise.
    min_samples : int, default=None
        The neighbours, itself included, that set a point's density. None: `min_cluster_size`.
    cluster_selection_epsilon : float or str, default=0
        Clusters that part below this distance stay together.
    max_cluster_size : int, default=None
        With "eom", larger clusters are passed over for their children.
    metric, metric_params, algorithm, leaf_size, n_jobs, verbose
        As for `DBSCAN`. Minkowski's `p` goes in `metric_params`.
    alpha : float, default=1
        Divides distances, though not core distances.
    cluster_selection_method : {"eom", "leaf"}, default="eom"
        The most stable clusters, or the finest.
    allow_single_cluster : bool, default=False
    store_centers : {"centroid", "medoid", "both"}, default=None
    copy : bool, default=True
        Accepted for scikit-learn's sake. Input is never changed.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Numbered in the order of each cluster's first row. Noise is -1, a row with an infinite
        value -2, and one with a NaN -3.
    probabilities_ : ndarray of shape (n_samples,)
        How strongly each row belongs to its cluster.
    outlier_scores_ : ndarray of shape (n_samples,)
        GLOSH: 0 at the densest part of the nearest cluster, towards 1 far from it.
    centroids_, medoids_ : ndarray of shape (n_clusters, n_features)
        As `store_centers` asks.
    algorithm_, n_features_in_, feature_names_in_
        As for `DBSCAN`.
    """

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float | str = 0.0,
        max_cluster_size: int | None = None,
        metric: str | Callable[..., float] = "euclidean",
        metric_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        store_centers: str | None = None,
        copy: bool = True,
        verbose: bool = False,
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.metric_params = metric_params
        self.alpha = alpha
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster = allow_single_cluster
        self.store_centers = store_centers
        self.copy = copy
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric != "precomputed"
        return tags

    def _adopt(self, model: Clustering) -> Self:
        hierarchy = model.hierarchy
        assert hierarchy
        self.labels_ = with_other_rows(model.labels, hierarchy.kinds)
        self.probabilities_ = with_other_rows(hierarchy.strengths, hierarchy.kinds)
        self.outlier_scores_ = 1 - with_other_rows(1 - hierarchy.outlier_scores, hierarchy.kinds)
        if self.store_centers in ("centroid", "both"):
            self.centroids_ = self._in_given_order(centroids(model, hierarchy.strengths))
        if self.store_centers in ("medoid", "both"):
            self.medoids_ = self._in_given_order(medoids(model, hierarchy.strengths))
        return super()._adopt(model)

    def fit(self, X: Any, y: object = None) -> Self:
        """Cluster the rows of `X`, which is as for `DBSCAN`; `y` is ignored."""
        model = self._fit_with(lambda rows: fit_hdbscan(rows, **self._given(DEFAULTS)), X)
        return self._adopt(model)

    def predict(self, X: Any) -> Int64s:
        """The cluster that each row would fall in, with the fitted hierarchy left as it is."""
        return self._predict(X)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `densescan.load`. It holds every fitted row, as `predict` needs."""
        self._save(path, keep_rows=True)

    def dbscan_clustering(self, cut_distance: float | str, min_cluster_size: int = 5) -> Int64s:
        """DBSCAN's core points at eps = `cut_distance`. Border points are noise."""
        return labels_at(self._fitted(), cut_distance, min_cluster_size)
