"""HDBSCAN as a scikit-learn estimator."""

import os
from dataclasses import dataclass
from typing import Any, Self

from densescan.engine.hdbscan.centres import centroids, medoids
from densescan.engine.hdbscan.fit import fit_hdbscan
from densescan.engine.hdbscan.model import HdbscanModel, with_other_rows
from densescan.engine.parameters import HdbscanParameters, values_of
from densescan.estimators.base import Predictor
from densescan.runtime.arrays import Int64s


@dataclass(eq=False, repr=False)
class HDBSCAN(HdbscanParameters, Predictor[HdbscanModel]):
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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric != "precomputed"
        return tags

    def _adopt(self, model: HdbscanModel) -> Self:
        self.labels_ = with_other_rows(model.labels, model.kinds)
        self.probabilities_ = with_other_rows(model.strengths, model.kinds)
        self.outlier_scores_ = 1 - with_other_rows(1 - model.outlier_scores, model.kinds)
        if self.store_centers in ("centroid", "both"):
            self.centroids_ = self._in_given_order(centroids(model, model.strengths))
        if self.store_centers in ("medoid", "both"):
            self.medoids_ = self._in_given_order(medoids(model, model.strengths))
        return super()._adopt(model)

    def fit(self, X: Any, y: object = None) -> Self:
        """Cluster the rows of `X`, which is as for `DBSCAN`; `y` is ignored."""
        given = HdbscanParameters(**values_of(self))
        return self._adopt(self._fit_with(lambda rows: fit_hdbscan(rows, given), X))

    def predict(self, X: Any) -> Int64s:
        """The cluster that each row would fall in, with the fitted hierarchy left as it is."""
        return self._predict(X)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `densescan.load`. It holds every fitted row, as `predict` needs."""
        self._save(path, keep_rows=True)

    def dbscan_clustering(self, cut_distance: float | str, min_cluster_size: int = 5) -> Int64s:
        """DBSCAN's core points at eps = `cut_distance`. Border points are noise."""
        return self._fitted().labels_at(cut_distance, min_cluster_size)
