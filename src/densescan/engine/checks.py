"""Checks of the data against the settings, which several jobs share."""

from typing import Any

import numpy as np

from densescan.engine.settings import SPARSE, Settings, check_combination, check_settings
from densescan.inputs.axis_names import latitude_first
from densescan.inputs.points import as_matrix, check_finite, is_sparse, naming_given_columns
from densescan.metrics.base import Metric
from densescan.metrics.external import Precomputed
from densescan.runtime.arrays import Array, Int64s, Matrix
from densescan.runtime.threads import Team

INFINITE, MISSING = -2, -3  # scikit-learn's labels for rows that HDBSCAN cannot place.


def check_values(points: Matrix, metric: Metric, team: Team, name: str = "X") -> None:
    if points.shape[0]:
        check_finite(points, team, name, metric.takes_nan, metric.takes_infinity)
        metric.check_points(points, name)


def check_matrix_labels(X: Any, metric: object) -> None:
    """Column i of given distances must be the point of row i, which pandas' labels can belie."""
    if metric != "precomputed" or not hasattr(type(X), "iloc") or X.ndim != 2:
        return
    rows, columns = X.index, X.columns
    unlabelled = "RangeIndex" in (type(rows).__name__, type(columns).__name__)
    if unlabelled or len(rows) != len(columns) or rows.equals(columns):
        return
    if set(rows) == set(columns):
        raise ValueError(
            "The rows and columns of the precomputed X have the same labels in different orders. "
            "Pass X[X.index], so that column i is the point of row i."
        )


def ranking_settings(min_samples: object, metric: object, options: dict[str, Any]) -> Settings:
    if unknown := set(options) - {"p", "metric_params", "algorithm", "n_jobs", "verbose"}:
        raise TypeError(f"Unexpected arguments: {', '.join(sorted(unknown))}.")
    return check_settings(min_samples=min_samples, metric=metric, ranking=True, **options)


def checked_points(X: Any, settings: Settings, team: Team) -> tuple[Matrix, Metric]:
    """X as a matrix, with a named latitude first, and the metric fitted to it."""
    check_matrix_labels(X, settings.metric.name)
    rows = latitude_first(X, settings.metric.name)
    with naming_given_columns(rows is not X):
        points = as_matrix(rows)
        check_combination(settings, *[SPARSE] * is_sparse(points))
        check_values(points, settings.metric, team)
    if settings.min_samples > points.shape[0]:
        raise ValueError(
            f"min_samples ({settings.min_samples}) must be at most the number of rows "
            f"(n_samples={points.shape[0]})."
        )
    return settings.metric.tidied(points), settings.metric.fitted_to(points)


def check_symmetric(X: Matrix, metric: Metric) -> None:
    """A spanning tree has no directions."""
    if not isinstance(metric, Precomputed):
        return
    start = "The precomputed distance matrix must be symmetric, but"
    if not is_sparse(X) and np.isnan(X.min()):
        raise ValueError("np.nan values found in precomputed-dense input. Use infinity for far.")
    if X.shape[0] != X.shape[1]:
        raise ValueError(f"{start} has shape {X.shape}.")
    slack = max(metric.rounding(X), 1e-9)
    if is_sparse(X):
        mirror = X.T.tocsr()
        alike = np.array_equal(X.indptr, mirror.indptr) and np.array_equal(
            X.indices, mirror.indices
        )
        alike = alike and np.allclose(X.data, mirror.data, 1e-6, slack)
    else:
        blocks = (slice(at, at + 256) for at in range(0, len(X), 256))
        halves = ((X[rows, : rows.stop], X[: rows.stop, rows].T) for rows in blocks)
        alike = all(np.array_equal(*both) or np.allclose(*both, 1e-6, slack) for both in halves)
    if not alike:
        raise ValueError(
            f"{start} its values differ from its transpose's. Take the larger of each."
        )


def row_kinds(X: Matrix, metric: Metric) -> Int64s:
    """0 for a finite row, and otherwise the label that scikit-learn gives it."""
    kinds, values = np.zeros(X.shape[0], np.int64), X.data if is_sparse(X) else X.reshape(-1)
    if not isinstance(metric, Precomputed) and not np.isfinite(values).all():
        tests = {INFINITE: np.isinf} | ({} if metric.takes_nan else {MISSING: np.isnan})
        for kind, find in tests.items():
            at = np.flatnonzero(find(values))
            rows = X.indptr.searchsorted(at, "right") - 1 if is_sparse(X) else at // X.shape[1]
            kinds[rows] = kind
    return kinds


def with_other_rows(values: Array, kinds: Int64s) -> Array:
    """Labels or scores of the finite rows, spread over all rows."""
    whole = kinds.copy() if values.dtype.kind == "i" else np.where(kinds == MISSING, np.nan, 0.0)
    whole[kinds == 0] = values
    return whole
