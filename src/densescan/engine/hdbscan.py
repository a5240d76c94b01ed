"""One HDBSCAN fit, and what follows from it."""

import dataclasses
import warnings
from typing import Any

import numpy as np

from densescan.algorithms import condense as trees
from densescan.algorithms.dendrogram import cut
from densescan.algorithms.naming import number_clusters
from densescan.algorithms.nearest import NOBODY, Lists, kth_distances, nearest_in_graph
from densescan.engine.clustering import Clustering, Hierarchy, from_labels
from densescan.engine.reachability import Reachability, check_symmetric, nearest_index, trial_radii
from densescan.engine.searching import graph_of, searchable
from densescan.engine.settings import Settings
from densescan.engine.sweep import checked_points, ranking_settings
from densescan.inputs.parameters import (
    ParameterError,
    boolean,
    one_of,
    positive_integer,
    positive_number,
)
from densescan.inputs.points import as_matrix, is_sparse
from densescan.inputs.sides import NO_SIDES
from densescan.metrics.base import CompiledMetric, Metric
from densescan.metrics.external import Precomputed
from densescan.runtime.arrays import Array, Doubles, Int64s, Matrix
from densescan.runtime.threads import Team

INFINITE, MISSING = -2, -3
DEFAULTS: dict[str, Any] = {
    "min_cluster_size": 5,
    "min_samples": None,
    "cluster_selection_epsilon": 0.0,
    "max_cluster_size": None,
    "metric": "euclidean",
    "metric_params": None,
    "alpha": 1.0,
    "algorithm": "auto",
    "leaf_size": 40,
    "n_jobs": None,
    "cluster_selection_method": "eom",
    "allow_single_cluster": False,
    "store_centers": None,
    "copy": True,
    "verbose": False,
}


def check_parameters(given: dict[str, Any]) -> Settings:
    if positive_integer("min_cluster_size", given["min_cluster_size"]) < 2:
        raise ParameterError("min_cluster_size must be at least 2, but is 1.")
    if given["max_cluster_size"] is not None:
        positive_integer("max_cluster_size", given["max_cluster_size"])
    positive_integer("leaf_size", given["leaf_size"])
    positive_number("alpha", given["alpha"])
    boolean("allow_single_cluster", given["allow_single_cluster"])
    one_of("cluster_selection_method", given["cluster_selection_method"], ("eom", "leaf"))
    if given["store_centers"] is not None:
        one_of("store_centers", given["store_centers"], ("centroid", "medoid", "both"))
        if given["metric"] == "precomputed":
            raise ParameterError("Cannot store centers when using a precomputed distance matrix.")
    options = {name: given[name] for name in ("metric_params", "algorithm", "n_jobs", "verbose")}
    min_samples = (
        given["min_cluster_size"] if given["min_samples"] is None else given["min_samples"]
    )
    return ranking_settings(min_samples, given["metric"], options)


def row_kinds(X: Matrix, metric: Metric) -> Int64s:
    """0 for a finite row, and otherwise the label that scikit-learn gives it."""
    kinds, values = np.zeros(X.shape[0], np.int64), X.data if is_sparse(X) else X.reshape(-1)
    if not isinstance(metric, Precomputed) and not np.isfinite(values).all():
        for kind, find in ((INFINITE, np.isinf), (MISSING, np.isnan))[
            : 1 if metric.takes_nan else 2
        ]:
            at = np.flatnonzero(find(values))
            kinds[X.indptr.searchsorted(at, "right") - 1 if is_sparse(X) else at // X.shape[1]] = (
                kind
            )
    return kinds


def with_other_rows(values: Array, kinds: Int64s) -> Array:
    """Labels or scores of the finite rows, spread over all rows."""
    whole = kinds.copy() if values.dtype.kind == "i" else np.where(kinds == MISSING, np.nan, 0.0)
    whole[kinds == 0] = values
    return whole


def _check_connected(D: Matrix, cores: Doubles, gaps: Doubles, k: int) -> None:
    """As scikit-learn does: a sparse matrix may simply lack the distances that matter."""
    if not is_sparse(D):
        if np.isinf(gaps[1:]).any():
            warnings.warn("Some rows are at infinite distance from all the others.", stacklevel=4)
    elif np.isinf(cores).any():
        raise ValueError(
            f"There exists points with fewer than {k} neighbors in the sparse matrix. Store more."
        )
    elif np.isinf(gaps[1:]).any():
        raise ValueError(
            "HDBSCAN cannot be performed on a disconnected graph. Store more distances."
        )


def fit_hdbscan(X: Any, **parameters: Any) -> Clustering:
    given = DEFAULTS | parameters
    settings, points = check_parameters(given), as_matrix(X)
    epsilon = given["cluster_selection_epsilon"]
    epsilon = (
        0.0 if epsilon == 0 else settings.metric.check_eps(epsilon, "cluster_selection_epsilon")
    )
    check_symmetric(points, settings.metric)
    kinds = row_kinds(points, settings.metric)
    if np.count_nonzero(kinds == 0) < 2:
        raise ValueError(
            f"HDBSCAN needs at least 2 finite rows, but n_samples={np.sum(kinds == 0)}."
        )
    with Team(settings.n_jobs, settings.verbose) as team:
        points, metric = checked_points(
            points[kinds == 0] if kinds.any() else points, settings, team
        )
        reachability = Reachability(points, metric, settings.min_samples, settings.algorithm, team)
        line = reachability.dendrogram(float(given["alpha"]))[0]
    if isinstance(metric, Precomputed):
        _check_connected(points, line.cores, line.gaps, settings.min_samples)

    tree = trees.condense(line, given["min_cluster_size"])
    allow_root = given["allow_single_cluster"] and len(line.rows) >= given["min_cluster_size"]
    owners = trees.choose(
        tree, given["cluster_selection_method"], epsilon, given["max_cluster_size"], allow_root
    )
    clusters = owners[tree.homes]
    limits = trees.level_limits(tree, epsilon)[clusters]
    clusters[tree.exits > limits] = -1
    first_rows = np.full(len(owners) + 1, len(clusters), np.int32)
    runs = np.flatnonzero(np.diff(clusters, prepend=-2))
    np.minimum.at(first_rows, clusters[runs], np.minimum.reduceat(line.rows, runs))
    first_rows[-1] = len(clusters)
    numbers = np.append(first_rows[:-1].argsort().argsort(), -1)
    places = np.empty(len(clusters), np.int64)
    places[line.rows] = np.arange(len(clusters))
    by_row = (
        values.take(places)
        for values in (limits, trees.strengths(tree, clusters), trees.outlier_scores(tree))
    )
    settings = dataclasses.replace(settings, metric=metric)
    model = from_labels(
        points,
        numbers[clusters].take(places),
        line.cores.take(places),
        settings,
        reachability.algorithm,
    )
    model.hierarchy = Hierarchy(given, line, kinds, *by_row)
    return model


def labels_at(model: Clustering, distance: object, least_size: object) -> Int64s:
    """Components of the core points, with no border points."""
    assert model.hierarchy
    line, radius = model.hierarchy.line, model.settings.metric.check_eps(distance, "cut_distance")
    with Team(model.settings.n_jobs) as team:
        by_row = cut(line, radius, None, positive_integer("min_cluster_size", least_size), team)
        return with_other_rows(
            number_clusters(by_row, len(line.rows), team)[0], model.hierarchy.kinds
        )


def _nearest_fitted(
    model: Clustering, hierarchy: Hierarchy, X: Matrix, team: Team
) -> tuple[Lists, Doubles]:
    """The nearest fitted rows, and the core distances that they make."""
    metric, k = model.settings.metric, model.settings.min_samples
    if hierarchy.index is None:
        fitted = searchable(model.points(np.arange(len(model.labels))), metric)
        dense = isinstance(metric, CompiledMetric) and not is_sparse(fitted)
        hierarchy.index = nearest_index(fitted, metric, k, "auto", team) if dense else fitted  # type: ignore[arg-type]
    if hasattr(hierarchy.index, "find"):
        lists = hierarchy.index.find(X.toarray() if is_sparse(X) else X, NO_SIDES, k, np.inf, team)
        return lists, kth_distances(lists, hierarchy.index.copies(), k)
    if isinstance(metric, CompiledMetric):
        X = type(hierarchy.index)(X)
    graph, rows = graph_of(X, hierarchy.index, metric), np.arange(X.shape[0])
    lists = nearest_in_graph(
        graph, rows, k, trial_radii(graph, rows, metric, k, team), team, (NO_SIDES, NO_SIDES)
    )
    return lists, lists.distances[:, 0]


def predict_by_hierarchy(model: Clustering, X: Matrix, team: Team) -> Int64s:
    """A row joins its nearest neighbour by mutual reachability, if that is inside its cluster."""
    hierarchy = model.hierarchy
    assert hierarchy
    lists, own_cores = _nearest_fitted(model, hierarchy, X, team)
    distances, targets = lists.ascending()
    known, targets = targets != NOBODY, np.where(targets == NOBODY, 0, targets)
    reach = np.maximum(distances / hierarchy.parameters["alpha"], hierarchy.core_distances[targets])
    reach = np.where(known, np.maximum(reach, own_cores[:, None]), np.inf)
    nearest = targets[np.arange(len(targets)), reach.argmin(axis=1)]
    return np.where(reach.min(axis=1) <= hierarchy.limits[nearest], model.labels[nearest], -1)
