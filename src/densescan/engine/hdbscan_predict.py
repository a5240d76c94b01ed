"""Where new rows would fall in a fitted HDBSCAN."""

import numpy as np

from densescan.algorithms.nearest_in_graph import nearest_in_graph
from densescan.algorithms.nearest_lists import NOBODY, Lists, kth_distances
from densescan.engine.clustering import Clustering, Hierarchy
from densescan.engine.reachability import nearest_index, trial_radii
from densescan.engine.searching import graph_of, searchable
from densescan.inputs.points import is_sparse
from densescan.inputs.sides import NO_SIDES
from densescan.metrics.base import CompiledMetric
from densescan.runtime.arrays import Doubles, Int64s, Matrix
from densescan.runtime.threads import Team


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
