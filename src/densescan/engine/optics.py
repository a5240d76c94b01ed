"""One OPTICS fit. scikit-learn's functions extract the clusters from our ordering."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from densescan.algorithms.hierarchy.optics import Ordering
from densescan.algorithms.hierarchy.reachability import Reachability
from densescan.engine.checks import checked_points
from densescan.engine.clustering import Hierarchical
from densescan.engine.parameters import OpticsParameters
from densescan.engine.settings import check_settings
from densescan.engine.support import Feature
from densescan.inputs.parameters import ParameterError, boolean, one_of, positive_integer
from densescan.inputs.points import as_matrix
from densescan.runtime.arrays import Array
from densescan.runtime.warn import warn


@dataclass(kw_only=True)
class OpticsModel(Hierarchical):
    ordering: Ordering
    cluster_spans: Array | None  # For the xi method: each cluster's first and last place.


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


def fit_optics(X: Any, given: OpticsParameters) -> OpticsModel:
    points = as_matrix(X, short=True)
    min_samples = _size("min_samples", given.min_samples, points.shape[0])
    least = given.min_cluster_size
    least = min_samples if least is None else _size("min_cluster_size", least, points.shape[0])
    settings = check_settings(given, min_samples)
    settings.check_support({Feature.OPTICS: True})
    max_eps, eps = (
        float(value) if value in (0, math.inf) else settings.metric.check_eps(value, name)
        for name, value in (
            ("max_eps", given.max_eps),
            ("eps", given.max_eps if given.eps is None else given.eps),
        )
    )
    by_xi = one_of("cluster_method", given.cluster_method, ("xi", "dbscan")) == "xi"
    correct = boolean("predecessor_correction", given.predecessor_correction)
    if not isinstance(given.xi, Real) or not 0 <= float(given.xi) < 1:
        raise ParameterError(f"xi must be at least 0 and below 1, but is {given.xi!r}.")
    if not by_xi and eps > max_eps:
        raise ParameterError(f"Specify an epsilon smaller than {max_eps}. Got {eps}.")
    with settings.pool() as pool:
        points, settings = checked_points(points, settings, pool)
        reachability = Reachability(points, settings.metric, min_samples, settings.method, pool)
        ordering, cores = reachability.ordering(max_eps)
    if np.isinf(ordering.reachability).all():
        warn("All reachability values are inf. Set a larger max_eps, or every row is noise.")

    from sklearn.cluster import cluster_optics_dbscan, cluster_optics_xi

    shared, spans = {"reachability": ordering.reachability, "ordering": ordering.order}, None
    if by_xi:
        with np.errstate(divide="ignore"):  # Identical rows are at reachability 0.
            labels, spans = cluster_optics_xi(
                predecessor=ordering.predecessors,
                min_samples=min_samples,
                min_cluster_size=least,
                xi=given.xi,
                predecessor_correction=correct,
                **shared,
            )
    else:
        labels = cluster_optics_dbscan(
            core_distances=cores, eps=min(eps, np.finfo(float).max), **shared
        )
    return OpticsModel(
        settings=settings,
        algorithm=reachability.method.algorithm,
        X=points.copy(),
        labels=labels,
        core_distances=cores,
        ordering=ordering,
        cluster_spans=spans,
    )
