"""One HDBSCAN fit, from the user's arguments to a model."""

from typing import Any

import numpy as np

from densescan.algorithms.hierarchy.condense import condense, outlier_scores, strengths
from densescan.algorithms.hierarchy.dendrogram import Dendrogram
from densescan.algorithms.hierarchy.reachability import Reachability
from densescan.algorithms.hierarchy.select_clusters import level_limits, select_clusters
from densescan.engine.checks import checked_points
from densescan.engine.forecast import WITH_SPANNING_TREE, watch_exact_search
from densescan.engine.hdbscan.model import HdbscanModel, row_kinds
from densescan.engine.parameters import HdbscanParameters
from densescan.engine.settings import Settings, check_settings
from densescan.engine.support import Feature
from densescan.inputs.parameters import (
    ParameterError,
    boolean,
    one_of,
    positive_integer,
    positive_number,
)
from densescan.inputs.points import as_matrix, is_sparse
from densescan.runtime.arrays import Doubles, Int32s, Int64s, Matrix
from densescan.runtime.warn import warn


def check_parameters(given: HdbscanParameters) -> Settings:
    if positive_integer("min_cluster_size", given.min_cluster_size) < 2:
        raise ParameterError("min_cluster_size must be at least 2, but is 1.")
    if given.max_cluster_size is not None:
        positive_integer("max_cluster_size", given.max_cluster_size)
    positive_number("alpha", given.alpha)
    boolean("allow_single_cluster", given.allow_single_cluster)
    one_of("cluster_selection_method", given.cluster_selection_method, ("eom", "leaf"))
    if given.store_centers is not None:
        one_of("store_centers", given.store_centers, ("centroid", "medoid", "both"))
        if given.metric == "precomputed":
            raise ParameterError("Cannot store centers when using a precomputed distance matrix.")
    settings = check_settings(given, given.min_cluster_size if given.min_samples is None else None)
    settings.check_support({Feature.HDBSCAN: True})
    return settings


def _check_connected(D: Matrix, cores: Doubles, gaps: Doubles, k: int) -> None:
    """As scikit-learn does: a sparse matrix may simply lack the distances that matter."""
    if not is_sparse(D):
        if np.isinf(gaps[1:]).any():
            warn("Some rows are at infinite distance from all the others.")
    elif np.isinf(cores).any():
        raise ValueError(
            f"There exists points with fewer than {k} neighbors in the sparse matrix. Store more, "
            "or give metric_params={'max_distance': ...} for the missing ones."
        )
    elif np.isinf(gaps[1:]).any():
        raise ValueError(
            "HDBSCAN cannot be performed on a disconnected graph. Store more distances, or give "
            "metric_params={'max_distance': ...} for the missing ones."
        )


def _joined_at(dendrogram: Dendrogram, max_distance: float) -> Dendrogram:
    """What the stored distances leave apart joins last, and no lower than they reach."""
    levels = np.append(dendrogram.gaps, dendrogram.cores)
    top = levels[np.isfinite(levels)].max(initial=max_distance)
    gaps = np.append(np.inf, dendrogram.gaps[1:].clip(max=top))
    return dendrogram._replace(gaps=gaps, cores=dendrogram.cores.clip(max=top))


def _numbered(clusters: Int64s, rows: Int32s, count: int) -> Int64s:
    """Labels in the order of each cluster's first row. The arrays follow the dendrogram."""
    first_rows = np.full(count + 1, len(clusters), np.int32)
    runs = np.flatnonzero(np.diff(clusters, prepend=-2))
    np.minimum.at(first_rows, clusters[runs], np.minimum.reduceat(rows, runs))
    return np.append(first_rows[:-1].argsort().argsort(), -1)[clusters]


def fit_hdbscan(X: Any, given: HdbscanParameters) -> HdbscanModel:
    settings, epsilon = check_parameters(given), given.cluster_selection_epsilon
    points = as_matrix(X, short=settings.metric.takes_short_types)
    epsilon = (
        0.0 if epsilon == 0 else settings.metric.check_eps(epsilon, "cluster_selection_epsilon")
    )
    settings.metric.check_symmetric(points)
    kinds = row_kinds(points, settings.metric)
    if (size := int(np.sum(kinds == 0))) < 2:
        raise ValueError(f"HDBSCAN needs at least 2 finite rows, but n_samples={size}.")
    with settings.pool() as pool:
        points, settings = checked_points(
            points[kinds == 0] if kinds.any() else points, settings, pool
        )
        metric, k = settings.metric, settings.min_samples
        watch_exact_search(points, settings, pool, WITH_SPANNING_TREE)
        reachability = Reachability(points, metric, k, settings.method, pool)
        dendrogram, search = reachability.dendrogram(float(given.alpha))[0], reachability.method
        del reachability  # Its index must go before the rows are copied.
    if metric.max_distance and is_sparse(points):
        dendrogram = _joined_at(dendrogram, metric.max_distance)
    if metric.is_precomputed:
        _check_connected(points, dendrogram.cores, dendrogram.gaps, k)

    tree = condense(dendrogram, given.min_cluster_size)
    allow_root = given.allow_single_cluster and size >= given.min_cluster_size
    method, most = given.cluster_selection_method, given.max_cluster_size
    clusters = select_clusters(tree, method, epsilon, most, allow_root)[tree.homes]
    limits = level_limits(tree, epsilon)[clusters]
    clusters[tree.exits > limits] = -1
    places = dendrogram.places()
    labels = _numbered(clusters, dendrogram.rows, len(tree.parents)).take(places)
    return HdbscanModel(
        parameters=given,
        settings=settings,
        algorithm=search.algorithm,
        recall=search.recall,
        X=points.copy(),
        labels=labels,
        core_distances=dendrogram.cores.take(places),
        dendrogram=dendrogram,
        kinds=kinds,
        limits=limits.take(places),
        strengths=strengths(tree, clusters).take(places),
        outlier_scores=outlier_scores(tree).take(places),
    )
