"""HDBSCAN as a scikit-learn estimator."""

import os
from typing import Any, Self

from densescan.engine.hdbscan.centres import centroids, medoids
from densescan.engine.hdbscan.fit import fit_hdbscan
from densescan.engine.hdbscan.model import HdbscanModel, with_other_rows
from densescan.engine.parameters import HdbscanParameters, snapshot
from densescan.estimators.base import Predictor
from densescan.runtime.arrays import Int64s


class HDBSCAN(HdbscanParameters, Predictor[HdbscanModel]):
    """Clusters of varying density, from an exact spanning tree.

    HDBSCAN considers DBSCAN's clusters at every eps, and keeps those that last longest. The result
    does not depend on the order of the rows.

    Parameters
    ----------
    min_cluster_size : int, default=5
        Groups with fewer rows are noise.
    min_samples : int, default=None
        A point's density is measured by the distance to this many neighbours, itself included.
        None means `min_cluster_size`.
    cluster_selection_epsilon : float or str, default=0
        Clusters that part below this distance stay together. With ``metric="geo"`` it may be text
        such as ``"500m"``.
    max_cluster_size : int, default=None
        With "eom", larger clusters are passed over in favour of their children.
    metric, metric_params, algorithm, leaf_size, n_jobs, verbose
        As for `DBSCAN`. Minkowski's `p` goes in `metric_params`.
    alpha : float, default=1
        Distances between points are divided by this, but core distances are not.
    cluster_selection_method : {"eom", "leaf"}, default="eom"
        Whether to keep the most stable clusters (by excess of mass), or the finest ones.
    allow_single_cluster : bool, default=False
        Whether the result may be one cluster that never splits.
    store_centers : {"centroid", "medoid", "both"}, default=None
        Which centres of the clusters to compute.
    copy : bool, default=True
        It is accepted, as in scikit-learn, but the input is never changed.
    recall : float, default=0.99
        The share of each row's `min_samples` nearest neighbours that ``algorithm="ivf"`` should
        find. The spanning tree is then approximate too.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Clusters are numbered in the order of their first row. Noise is -1, a row with an infinite
        value is -2, and one with a NaN is -3.
    probabilities_ : ndarray of shape (n_samples,)
        How strongly each row belongs to its cluster, from 0 to 1.
    outlier_scores_ : ndarray of shape (n_samples,)
        GLOSH: 0 at the densest part of the nearest cluster, and towards 1 far from it. Repeated
        rows would be endlessly dense, so they count as half as far apart as the nearest row beside
        them, and no farther than the median row's level or the next cluster.
    centroids_, medoids_ : ndarray of shape (n_clusters, n_features)
        The centres that `store_centers` asks for.
    algorithm_, recall_, n_features_in_, feature_names_in_
        As for `DBSCAN`.

    References
    ----------
    Campello, Moulavi and Sander, "Density-based clustering based on hierarchical density
    estimates", PAKDD, 2013.

    Examples
    --------
    >>> from densescan import HDBSCAN
    >>> HDBSCAN(3).fit_predict([[0], [0.1], [0.2], [10], [11], [12], [99]])
    array([ 0,  0,  0,  1,  1,  1, -1])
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
        """Cluster the rows of `X`.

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
        given = snapshot(self, HdbscanParameters)
        return self._adopt(self._fit_with(lambda rows: fit_hdbscan(rows, given), X))

    def predict(self, X: Any) -> Int64s:
        """Find the cluster that each new row would fall in, without changing the hierarchy.

        Parameters
        ----------
        X : array, table or sparse matrix of shape (n_queries, n_features)
            The new points. With ``metric="precomputed"``, their distances to the fitted rows.

        Returns
        -------
        labels : ndarray of shape (n_queries,)
            The cluster of the row's nearest neighbour by mutual reachability, if the row would lie
            inside it, and otherwise -1. Rows that are not finite get -2 or -3, as in `fit`.
        """
        return self._predict(X)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `densescan.load`. It holds every fitted row, as `predict` needs them.

        Parameters
        ----------
        path : str or path
            The file to write. It is written whole or not at all, at exactly this path.
        """
        self._save(path, keep_rows=True)

    def dbscan_clustering(self, cut_distance: float | str, min_cluster_size: int = 5) -> Int64s:
        """Cut the hierarchy at one distance, which gives DBSCAN's clusters without border points.

        Parameters
        ----------
        cut_distance : float or str
            The eps to cut at.
        min_cluster_size : int, default=5
            Smaller clusters become noise.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            Each fitted row's cluster, or -1.
        """
        return self._fitted().labels_at(cut_distance, min_cluster_size)
