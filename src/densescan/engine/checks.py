"""Checks of the data against the settings, which several jobs share."""

import reprlib
from typing import Any

from densescan.engine.settings import Settings
from densescan.engine.support import Feature
from densescan.inputs.axis_names import latitude_first, names_axes, names_longitude_first
from densescan.inputs.containers import column_names, places_by_name, select_columns, text_names
from densescan.inputs.points import (
    as_matrix,
    as_queries,
    check_finite,
    is_sparse,
    naming_given_columns,
)
from densescan.inputs.vectors import stacked
from densescan.metrics.base import Metric
from densescan.runtime.arrays import Matrix
from densescan.runtime.threads import ThreadPool


def check_values(points: Matrix, metric: Metric, pool: ThreadPool, name: str = "X") -> None:
    if points.shape[0]:
        check_finite(points, pool, name, metric.takes_nan, metric.takes_infinity)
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


def check_width(method: str, width: int, expected: int, name: str = "X") -> None:
    if width != expected:
        raise ValueError(
            f"{name} has {width} features, but {method} is expecting {expected} features as input."
        )


def checked_rows(points: Matrix, settings: Settings, pool: ThreadPool, name: str = "X") -> Matrix:
    """As the searches take them."""
    if is_sparse(points):
        settings.check_support({Feature.SPARSE: True})
    check_values(points, settings.metric, pool, name)
    return settings.metric.tidied(points)


def checked_points(X: Any, settings: Settings, pool: ThreadPool) -> tuple[Matrix, Settings]:
    """X as a matrix, with a named latitude first, and the settings fitted to it."""
    check_matrix_labels(X, settings.metric.name)
    rows = latitude_first(X, settings.metric.name)
    with naming_given_columns(rows is not X):
        points = checked_rows(
            as_matrix(rows, short=settings.metric.takes_short_types), settings, pool
        )
    if settings.min_samples > points.shape[0]:
        raise ValueError(
            f"min_samples ({settings.min_samples}) must be at most the number of rows "
            f"(n_samples={points.shape[0]})."
        )
    return points, settings.fitted_to(points)


def checked_queries(
    queries: Any, X: Any, width: int, settings: Settings, pool: ThreadPool, name: str
) -> Matrix:
    """With their columns in the order of X's: by name if both have names, and else by place."""
    metric, queries = settings.metric, stacked(queries, name)
    names, wanted = text_names(column_names(queries, name)), text_names(column_names(X))
    if names_axes(names, metric.name):
        swapped = names_longitude_first(names, metric.name)
    else:
        swapped = names_longitude_first(wanted, metric.name)
        if names and wanted and names != wanted:
            if not places_by_name(names, wanted):
                raise ValueError(
                    f"{name} has the columns {reprlib.repr(names)}, but X has "
                    f"{reprlib.repr(wanted)}."
                )
            queries = select_columns(queries, wanted)
    rows = as_queries(queries, width, metric.takes_short_types, name)
    check_width("the search", rows.shape[1], width, name)
    with naming_given_columns(swapped):
        return checked_rows(
            as_matrix(rows[:, ::-1], name, 0) if swapped else rows, settings, pool, name
        )
