"""The pieces of every method's saved state. Kernels trust their arrays, so all is checked."""

import dataclasses
import datetime
from typing import Any

import numpy as np

from densescan.engine.checks import checked_rows
from densescan.engine.parameters import values_of
from densescan.engine.settings import Settings
from densescan.engine.transform import Transform
from densescan.inputs.parameters import duration
from densescan.inputs.points import as_matrix, is_sparse
from densescan.metrics.catalogue import make_metric
from densescan.runtime.arrays import Array, Int64s, Matrix

_SPANS = ("time_eps", "max_age")


def require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"its {what} do not fit the rest")


def whole_numbers(values: Array, low: int, high: int, what: str) -> Array:
    require(values.dtype == np.int64 and values.ndim == 1, what)
    require(values.min(initial=low) >= low and values.max(initial=low - 1) < high, what)
    return values


def pack_parameters(parameters: Any) -> dict[str, Any]:
    """JSON has no timedelta, but NumPy's goes into a file as an array."""
    values = values_of(parameters)
    for name in values.keys() & _SPANS:
        if isinstance(values[name], datetime.timedelta | np.timedelta64):
            values[name] = duration(name, values[name])
    values.pop("device", None)
    return values


def unpack_parameters(packed: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value[()] if name in _SPANS and isinstance(value, np.ndarray) else value
        for name, value in packed.items()
    }


def with_fitted_metric(settings: Settings, given: Any, fitted: dict[str, Any]) -> Settings:
    """`fitted` are the metric's parameters, with those that the fit estimated filled in."""
    p, periodic = (getattr(given, name, None) for name in ("p", "periodic"))
    return dataclasses.replace(settings, metric=make_metric(given.metric, p, fitted, periodic))


def pack_matrix(X: Matrix) -> object:
    if not is_sparse(X):
        return X
    return {"values": X.data, "columns": X.indices, "starts": X.indptr, "shape": X.shape}


def unpack_matrix(packed: Any, short: bool = False) -> Matrix:
    if isinstance(packed, dict):
        from scipy.sparse import csr_array

        arrays = packed["values"], packed["columns"], packed["starts"]
        packed = csr_array(arrays, tuple(packed["shape"]))
    return as_matrix(packed, least_rows=0, short=short)


def unpack_points(packed: Any, settings: Settings, n_rows: int) -> Matrix:
    """Some of the `n_rows` rows of a fit."""
    points = unpack_matrix(packed, settings.metric.takes_short_types)
    with settings.pool() as pool:
        points = checked_rows(points, settings, pool)
    require(points.shape[1] == n_rows or not settings.metric.is_precomputed, "distances")
    return points


def unpack_labels(labels: Array) -> Int64s:
    require(np.bincount(whole_numbers(labels, -1, len(labels), "labels") + 1)[1:].all(), "labels")
    return labels


def unpack_transform(packed: dict[str, Any] | None, width: int) -> Transform | None:
    if not packed:
        return None
    transform = Transform(**packed)
    require(
        transform.apply(np.zeros((1, len(transform.offsets)))).shape[1] == width, "scaling and PCA"
    )
    return transform
