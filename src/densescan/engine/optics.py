"""One OPTICS fit. scikit-learn's functions extract the clusters from our ordering."""

import dataclasses
import math
import warnings
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from densescan.algorithms.optics import Ordering
from densescan.engine.checks import checked_points, ranking_settings
from densescan.engine.clustering import Clustering, from_labels
from densescan.engine.reachability import Reachability
from densescan.inputs.parameters import ParameterError, boolean, one_of, positive_integer
from densescan.inputs.points import as_matrix
from densescan.runtime.arrays import Array, Doubles
from densescan.runtime.threads import Team

DEFAULTS: dict[str, Any] = {
    "min_samples": 5,
    "max_eps": math.inf,
    "metric": "minkowski",
    "p": 2,
    "metric_params": None,
    "cluster_method": "xi",
    "eps": None,
    "xi": 0.05,
    "predecessor_correction": True,
    "min_cluster_size": None,
    "algorithm": "auto",
    "leaf_size": 30,
    "n_jobs": None,
    "verbose": False,
}


class OpticsFit(NamedTuple):
    model: Clustering
    ordering: Ordering
    core_distances: Doubles
    hierarchy: Array | None


def _size(name: str, value: Any, n_rows: int) -> int:
    """A number of rows, or a share of them."""
    if isinstance(value, Real) and not isinstance(value, Integral) and 0 <= float(value) <= 1:
        value = max(2, int(float(value) * n_rows))
    if positive_integer(name, value) < 2:
        raise ParameterError(f"{name} must be at least 2, or a share of the rows, but is 1.")
    if value > n_rows:
        raise ValueError(
            f"{name} must be no greater than the number of samples (n_samples={n_rows}), but is "
            f"{value}."
        )
    return int(value)


def fit_optics(X: Any, **parameters: Any) -> OpticsFit:
    given, points = DEFAULTS | parameters, as_matrix(X)
    min_samples = _size("min_samples", given["min_samples"], points.shape[0])
    least = given["min_cluster_size"]
    least = min_samples if least is None else _size("min_cluster_size", least, points.shape[0])
    options = {
        name: given[name] for name in ("p", "metric_params", "algorithm", "n_jobs", "verbose")
    }
    settings = ranking_settings(min_samples, given["metric"], options)
    max_eps, eps = (
        float(value) if value in (0, math.inf) else settings.metric.check_eps(value, name)
        for name, value in (
            ("max_eps", given["max_eps"]),
            ("eps", given["max_eps"] if given["eps"] is None else given["eps"]),
        )
    )
    by_xi = one_of("cluster_method", given["cluster_method"], ("xi", "dbscan")) == "xi"
    correct = boolean("predecessor_correction", given["predecessor_correction"])
    positive_integer("leaf_size", given["leaf_size"])
    if not isinstance(given["xi"], Real) or not 0 <= float(given["xi"]) < 1:
        raise ParameterError(f"xi must be at least 0 and below 1, but is {given['xi']!r}.")
    if not by_xi and eps > max_eps:
        raise ParameterError(f"Specify an epsilon smaller than {max_eps}. Got {eps}.")
    with Team(settings.n_jobs, settings.verbose) as team:
        points, metric = checked_points(points, settings, team)
        reachability = Reachability(points, metric, min_samples, settings.algorithm, team)
        ordering, cores = reachability.ordering(max_eps)
    if np.isinf(ordering.reachability).all():
        warnings.warn(
            "All reachability values are inf. Set a larger max_eps, or every row is noise.",
            stacklevel=5,
        )

    from sklearn.cluster import cluster_optics_dbscan, cluster_optics_xi

    shared, hierarchy = {"reachability": ordering.reachability, "ordering": ordering.order}, None
    if by_xi:
        with np.errstate(divide="ignore"):  # Identical rows are at reachability 0.
            labels, hierarchy = cluster_optics_xi(
                predecessor=ordering.predecessors,
                min_samples=min_samples,
                min_cluster_size=least,
                xi=given["xi"],
                predecessor_correction=correct,
                **shared,
            )
    else:
        labels = cluster_optics_dbscan(
            core_distances=cores, eps=min(eps, np.finfo(float).max), **shared
        )
    model = from_labels(
        points, labels, cores, dataclasses.replace(settings, metric=metric), reachability.algorithm
    )
    return OpticsFit(model, ordering, cores, hierarchy)
