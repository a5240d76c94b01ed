"""One DBSCAN fit, from the user's arguments to a model."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from densescan.algorithms.dbscan.labels import number_clusters
from densescan.engine.checks import checked_rows
from densescan.engine.dbscan.model import DbscanModel, gpu_engine
from densescan.engine.dbscan.run import run_dbscan
from densescan.engine.eps.choose import choose_eps
from densescan.engine.forecast import watch_exact_search
from densescan.engine.parameters import DbscanParameters
from densescan.engine.settings import check_settings
from densescan.engine.support import Feature
from densescan.inputs.constraints import check_constraints
from densescan.inputs.devices import check_device
from densescan.inputs.parameters import duration
from densescan.inputs.points import as_matrix, check_weights, copy_rows, is_sparse


def time_span(parameters: DbscanParameters) -> float | np.timedelta64 | None:
    return None if parameters.time_eps is None else duration("time_eps", parameters.time_eps)


def fit_dbscan(
    X: Any,
    parameters: DbscanParameters,
    sample_weight: ArrayLike | None = None,
    times: Any = None,
    groups: Any = None,
) -> DbscanModel:
    settings, device = check_settings(parameters), check_device(parameters.device)
    chooses_eps = isinstance(parameters.eps, str) and parameters.eps == "auto"
    eps = None if chooses_eps else settings.metric.check_eps(parameters.eps)
    span = time_span(parameters)
    settings.check_support(
        {
            Feature.GPU: device != "cpu",
            Feature.CHOOSING_EPS: chooses_eps,
            Feature.SPARSE: is_sparse(X),
            Feature.TIMES: times is not None or span is not None,
            Feature.GROUPS: groups is not None,
            Feature.WEIGHTS: sample_weight is not None,
        }
    )
    if device != "cpu":
        return gpu_engine().fit_on_gpu(X, parameters, settings, eps, sample_weight, device)
    with settings.pool() as pool:
        points = checked_rows(as_matrix(X, short=settings.metric.takes_short_types), settings, pool)
        weights = check_weights(sample_weight, points.shape[0])
        if weights is not None and weights.min() < 0:
            settings.check_support({Feature.NEGATIVE_WEIGHTS: True})
        else:
            watch_exact_search(points, settings, pool)
        constraints, scheme = check_constraints(times, groups, span, points.shape[0])
        settings = settings.fitted_to(points)
        eps = eps or choose_eps(points, settings, pool)
        assignment, method = run_dbscan(points, eps, settings, pool, weights, constraints)
        labels, core_rows, other_rows = number_clusters(assignment, pool)
        return DbscanModel(
            parameters=parameters,
            settings=settings,
            eps=eps,
            algorithm=method.algorithm,
            recall=method.recall,
            labels=labels,
            core_rows=core_rows,
            core_points=copy_rows(points, core_rows, pool),
            other_points=copy_rows(points, other_rows, pool),
            weights=weights,
            constraints=constraints,
            scheme=scheme,
        )
