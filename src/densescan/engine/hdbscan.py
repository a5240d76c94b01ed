"""One HDBSCAN fit, and cuts through its hierarchy."""

import dataclasses
import warnings
from typing import Any

import numpy as np

from densescan.algorithms import condense as trees
from densescan.algorithms.dendrogram import Dendrogram, cut
from densescan.algorithms.naming import number_clusters
from densescan.engine.checks import (
    check_symmetric,
    checked_points,
    ranking_settings,
    row_kinds,
    with_other_rows,
)
from densescan.engine.clustering import Clustering, Hierarchy, from_labels
from densescan.engine.reachability import Reachability
from densescan.engine.settings import Settings
from densescan.inputs.parameters import (
    ParameterError,
    boolean,
    one_of,
    positive_integer,
    positive_number,
)
from densescan.inputs.points import as_matrix, is_sparse
from densescan.metrics.external import Precomputed
from densescan.runtime.arrays import Doubles, Int64s, Matrix
from densescan.runtime.threads import Team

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


def _check_connected(D: Matrix, cores: Doubles, gaps: Doubles, k: int) -> None:
    """As scikit-learn does: a sparse matrix may simply lack the distances that matter."""
    if not is_sparse(D):
        if np.isinf(gaps[1:]).any():
            warnings.warn("Some rows are at infinite distance from all the others.", stacklevel=6)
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


def _joined_at(line: Dendrogram, max_distance: float) -> Dendrogram:
    """What the stored distances leave apart joins last, and no lower than they reach."""
    levels = np.append(line.gaps, line.cores)
    top = levels[np.isfinite(levels)].max(initial=max_distance)
    gaps = np.append(np.inf, line.gaps[1:].clip(max=top))
    return line._replace(gaps=gaps, cores=line.cores.clip(max=top))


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
        if metric.max_distance and is_sparse(points):
            line = _joined_at(line, metric.max_distance)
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
