"""One DBSCAN fit."""

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from densescan.algorithms.naming import number_clusters
from densescan.engine import settings as options
from densescan.engine.checks import check_values
from densescan.engine.choose_device import gpu_engine
from densescan.engine.choose_eps import choose_eps
from densescan.engine.clustering import Clustering
from densescan.engine.searching import name_rows
from densescan.engine.settings import Settings, check_combination
from densescan.inputs.points import as_matrix, check_weights, is_sparse
from densescan.inputs.sides import check_sides
from densescan.runtime.arrays import Int64s, Matrix
from densescan.runtime.threads import Team


def _copy_rows(X: Matrix, rows: Int64s, team: Team) -> Matrix:
    if is_sparse(X):
        return X[rows]
    copy = np.empty((len(rows), X.shape[1]), X.dtype)

    def take(start: int, stop: int) -> None:
        X.take(rows[start:stop], axis=0, out=copy[start:stop], mode="clip")  # Unbuffered.

    team.split(take, len(rows), 1 + X.shape[1] / 2)
    return copy


def fit_dbscan(
    X: Any,
    settings: Settings,
    sample_weight: ArrayLike | None = None,
    times: Any = None,
    groups: Any = None,
    device: str = "cpu",
) -> Clustering:
    if device != "cpu":
        return gpu_engine(settings, X, times, groups).fit_on_gpu(X, settings, sample_weight, device)
    with Team(settings.n_jobs, settings.verbose) as team:
        points = as_matrix(X)
        n_rows = points.shape[0]
        weights = check_weights(sample_weight, n_rows)
        brought = {
            options.SPARSE: is_sparse(points),
            options.TIMES: times is not None,
            options.GROUPS: groups is not None,
            options.WEIGHTS: weights is not None,
            options.NEGATIVE: weights is not None and weights.min() < 0,
        }
        brought[options.RANKING] = math.isnan(settings.eps)
        check_combination(settings, *(option for option, used in brought.items() if used))
        check_values(points, settings.metric, team)
        points = settings.metric.tidied(points)
        sides, scheme = check_sides(times, groups, settings.time_eps, n_rows)
        settings = dataclasses.replace(settings, metric=settings.metric.fitted_to(points))
        if math.isnan(settings.eps):
            settings = dataclasses.replace(settings, eps=choose_eps(points, settings, team))
        by_row, algorithm = name_rows(points, sides, weights, settings, team)
        labels, core_rows, other_rows = number_clusters(by_row, n_rows, team)
        copies = _copy_rows(points, core_rows, team), _copy_rows(points, other_rows, team)
    return Clustering(settings, algorithm, labels, core_rows, *copies, weights, sides, scheme)
