"""A fitted HDBSCAN: its predictions, and cuts through its hierarchy."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from densescan.algorithms.dbscan.labels import number_clusters
from densescan.algorithms.hierarchy.dendrogram import Dendrogram, cut
from densescan.engine.checks import check_width, checked_rows
from densescan.engine.clustering import Hierarchical
from densescan.engine.parameters import HdbscanParameters
from densescan.engine.support import Feature
from densescan.inputs.blocks import all_finite, rows_with
from densescan.inputs.constraints import NO_CONSTRAINTS
from densescan.inputs.parameters import positive_integer
from densescan.inputs.points import as_queries, is_sparse
from densescan.metrics.base import Metric
from densescan.runtime.arrays import Array, Doubles, Int64s, Matrix
from densescan.runtime.threads import ThreadPool
from densescan.search.index import Index, build_index
from densescan.search.knn.lists import NOBODY, kth_distances

INFINITE, MISSING = -2, -3  # scikit-learn's labels for rows that HDBSCAN cannot place.


def row_kinds(X: Matrix, metric: Metric) -> Int64s:
    """0 for a finite row, and otherwise the label that scikit-learn gives it."""
    kinds, values = np.zeros(X.shape[0], np.int64), X.data if is_sparse(X) else X.reshape(-1)
    if not metric.is_precomputed and not all_finite(values):
        tests = {INFINITE: np.isinf} | ({} if metric.takes_nan else {MISSING: np.isnan})
        for kind, find in tests.items():
            if is_sparse(X):
                kinds[X.indptr.searchsorted(np.flatnonzero(find(values)), "right") - 1] = kind
            else:
                kinds[rows_with(find, X)] = kind
    return kinds


def with_other_rows(values: Array, kinds: Int64s) -> Array:
    """Labels or scores of the finite rows, spread over all rows."""
    whole = kinds.copy() if values.dtype.kind == "i" else np.where(kinds == MISSING, np.nan, 0.0)
    whole[kinds == 0] = values
    return whole


@dataclass(kw_only=True)
class HdbscanModel(Hierarchical):
    """All but `kinds` is about the finite rows only."""

    parameters: HdbscanParameters
    dendrogram: Dendrogram
    kinds: Int64s  # [row of the user's X]: as `row_kinds` gives them
    limits: Doubles  # [row]: the highest reachability at which a new row joins its cluster
    strengths: Doubles
    outlier_scores: Doubles
    _index: Index | None = None

    @property
    def n_features(self) -> int:
        return len(self.transform.offsets) if self.transform else int(self.X.shape[1])

    def _predict_finite(self, X: Matrix, pool: ThreadPool) -> Int64s:
        """A row joins its nearest neighbour by mutual reachability, if it is near enough."""
        metric, k = self.settings.metric, self.settings.min_samples
        self._index = self._index or build_index(self.X, metric, pool, k=k, merge_duplicates=True)
        lists = self._index.nearest(X, NO_CONSTRAINTS, k, np.inf, pool)
        own_cores = kth_distances(lists, self._index.copies(), k)
        distances, targets = lists.sort(pool)
        known, targets = targets != NOBODY, np.where(targets == NOBODY, 0, targets)
        reach = np.maximum(distances / self.parameters.alpha, self.core_distances[targets])
        reach = np.where(known, np.maximum(reach, own_cores[:, None]), np.inf)
        nearest = targets[np.arange(len(targets)), reach.argmin(axis=1)]
        return np.where(reach.min(axis=1) <= self.limits[nearest], self.labels[nearest], -1)

    def predict(self, X: Any, times: Any = None, groups: Any = None, device: str = "cpu") -> Int64s:
        """It takes DBSCAN's arguments, so that the command can refuse them by name."""
        uses = {Feature.TIMES: times is not None, Feature.GROUPS: groups is not None}
        self.settings.check_support({Feature.HDBSCAN: True, Feature.GPU: device != "cpu", **uses})
        points = as_queries(X, self.n_features, self.settings.metric.takes_short_types)
        check_width("HDBSCAN", points.shape[1], self.n_features)
        kinds = row_kinds(points, self.settings.metric)
        with self.settings.pool() as pool:
            points = checked_rows(
                points[kinds == 0] if kinds.any() else points, self.settings, pool
            )
            if points.shape[0] == 0:
                return kinds
            points = self.transform.apply(points) if self.transform else points
            return with_other_rows(self._predict_finite(points, pool), kinds)

    def labels_at(self, distance: object, least_size: object) -> Int64s:
        """Components of the core points, with no border points."""
        radius = self.settings.metric.check_eps(distance, "cut_distance")
        least = positive_integer("min_cluster_size", least_size)
        with self.settings.pool() as pool:
            labels = number_clusters(cut(self.dendrogram, radius, None, least, pool), pool)[0]
        return with_other_rows(labels, self.kinds)
