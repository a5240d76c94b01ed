"""Labels from the nearest core point: for new rows, and for noise."""

import math
from typing import Any

import numpy as np

from densescan.algorithms.nearest import NearestIndex
from densescan.algorithms.nearest_in_graph import nearest_in_graph
from densescan.algorithms.nearest_lists import NOBODY, Lists
from densescan.engine.checks import check_values, row_kinds, with_other_rows
from densescan.engine.choose_device import gpu_engine
from densescan.engine.clustering import Clustering
from densescan.engine.hdbscan_predict import predict_by_hierarchy
from densescan.engine.reachability import guess_reach
from densescan.engine.searching import graph_of, searchable
from densescan.engine.settings import GPU, RANKING, SPARSE, check_combination
from densescan.inputs.points import as_matrix, is_sparse
from densescan.inputs.sides import Sides
from densescan.metrics.base import CompiledMetric
from densescan.metrics.external import Precomputed
from densescan.runtime.arrays import Int64s, Matrix, frozen
from densescan.runtime.threads import Team
from densescan.search.plan import plan_search

_SOME_NEIGHBOURS = 4
_GROWTH = (1, 1.2, 1.5, 2, 4)


def _build_index(model: Clustering, metric: CompiledMetric, team: Team) -> Any:
    cores, sides = searchable(model.core_points, metric), model.sides.subset(model.core_rows)
    if is_sparse(cores):
        from densescan.search.inverted import InvertedIndex

        return InvertedIndex(cores, metric)
    settings = model.settings
    asked = "auto" if settings.algorithm == "hnsw" else settings.algorithm
    # A huge eps says nothing about how far the nearest core is.
    reach = min(settings.eps, guess_reach(cores, metric, _SOME_NEIGHBOURS))
    plan = plan_search(cores, sides, metric, reach, asked, settings.batch_size)
    return NearestIndex(frozen(cores), sides, plan, team)


def _nearest_cores(model: Clustering, X: Matrix, sides: Sides, radius: float, team: Team) -> Lists:
    metric, radii = model.settings.metric, [radius]
    if isinstance(metric, CompiledMetric):
        index = model.index = model.index or _build_index(model, metric, team)
        if isinstance(index, NearestIndex):
            return index.find(X.toarray() if is_sparse(X) else X, sides, 1, radius, team)
        from scipy.sparse import csr_array

        # The inverted index gains from a small radius, and most rows need no larger one.
        graph, steps = index.graph(csr_array(X)), (model.settings.eps * step for step in _GROWTH)
        radii[:0] = [step for step in steps if step < radius]
    else:
        X = X[:, model.core_rows] if isinstance(metric, Precomputed) else X
        graph = graph_of(X, model.core_points, metric)
    both_sides = sides, model.sides.subset(model.core_rows)
    return nearest_in_graph(graph, np.arange(X.shape[0]), 1, radii, team, both_sides)


def _nearest_labels(
    model: Clustering, X: Matrix, sides: Sides, radius: float, team: Team
) -> Int64s:
    if X.shape[0] == 0 or len(model.core_rows) == 0:
        return np.full(X.shape[0], -1)
    nearest = _nearest_cores(model, X, sides, radius, team).targets[:, 0]
    labels = model.labels.take(model.core_rows.take(nearest, mode="clip"))
    labels[nearest == NOBODY] = -1
    return labels


def predict(
    model: Clustering, X: Any, times: Any = None, groups: Any = None, device: str = "cpu"
) -> Int64s:
    X = np.empty((0, model.n_features)) if isinstance(X, list) and not X else X
    if device == "cpu":
        return _predict_on_cpu(model.on_host(), X, times, groups)
    if model.hierarchy:
        check_combination(model.settings, GPU, RANKING)
    groups = model.scheme.group_keys if groups is None else groups
    return gpu_engine(model.settings, X, times, groups).predict_on_gpu(model, X, device)


def _predict_on_cpu(model: Clustering, X: Any, times: Any, groups: Any) -> Int64s:
    settings, points = model.settings, as_matrix(X, least_rows=0)
    model.check_width(points.shape[1])
    if is_sparse(points):
        check_combination(settings, SPARSE)
    with Team(settings.n_jobs, settings.verbose) as team:
        kinds = row_kinds(points, settings.metric) if model.hierarchy else None
        points = points if kinds is None or not kinds.any() else points[kinds == 0]
        check_values(points, settings.metric, team)
        points = settings.metric.tidied(points)
        points = model.transform.apply(points) if model.transform else points
        sides = model.scheme.encode(times, groups, points.shape[0])
        if kinds is None:
            return _nearest_labels(model, points, sides, settings.eps, team)
        return (
            with_other_rows(predict_by_hierarchy(model, points, team), kinds)
            if points.shape[0]
            else kinds
        )


def assign_noise(model: Clustering, max_distance: object = None) -> Int64s:
    model.check_has_rows("assign_noise")
    settings, labels, others = model.settings, model.labels.copy(), model.other_rows
    radius = math.inf
    if max_distance not in (None, math.inf):
        radius = settings.metric.check_eps(max_distance, "max_distance")
    noise = np.flatnonzero(labels[others] < 0)
    with Team(settings.n_jobs, settings.verbose) as team:
        points, sides = model.other_points[noise], model.sides.subset(others[noise])
        labels[others[noise]] = _nearest_labels(model, points, sides, radius, team)
    return labels
