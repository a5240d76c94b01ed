"""The reference formula, for users."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from densescan.engine.checks import check_values
from densescan.engine.parameters import DbscanParameters
from densescan.engine.settings import check_settings
from densescan.inputs.axis_names import names_axes, names_longitude_first
from densescan.inputs.containers import coordinate_names, places_by_name, text_names
from densescan.inputs.points import as_dense, as_floats, as_matrix, check_shape
from densescan.inputs.vectors import stacked
from densescan.runtime.arrays import Array, Doubles
from densescan.runtime.threads import ThreadPool


def _as_points(name: str, given: Any) -> Array:
    shape = getattr(given, "shape", ())
    if shape and all(isinstance(size, int) and size for size in shape):
        check_shape((math.prod(shape[:-1]), shape[-1]), name, 0)
    return as_floats(name, as_dense(given))


def _in_one_order(a: Any, b: Any, metric: str) -> dict[str, Array]:
    """Both as arrays whose columns correspond, with a named latitude first."""
    a, b = stacked(a, "a"), stacked(b, "b")
    sides = {"a": _as_points("a", a), "b": _as_points("b", b)}
    names = {"a": coordinate_names(a, "a"), "b": coordinate_names(b, "b")}
    if order := places_by_name(text_names(names["b"]), text_names(names["a"])):
        sides["b"], names["b"] = sides["b"][..., order], names["a"]
    for name, other in ("ab", "ba"):
        if not names_longitude_first(names[name], metric):
            continue
        if not names_axes(names[other], metric):
            raise ValueError(
                f"{name} has longitude first, and {other} has no names that say whether it does "
                "too. Name the columns of both, or put latitude first in both."
            )
        sides[name] = sides[name][..., ::-1]
    return sides


def distance(
    a: Any,
    b: Any,
    metric: str | Callable[..., float] = "euclidean",
    *,
    p: float | None = None,
    metric_params: dict[str, Any] | None = None,
    periodic: Sequence[float | None] | None = None,
) -> float | Doubles:
    """The distance that decides who is a neighbour: used as ``eps``, it includes its pair.

    Parameters
    ----------
    a, b : array-like of shape (..., n_features)
        Two points, or arrays of points that broadcast against each other:
        ``distance(X[:, None], X)`` is the matrix of all pairs.
    metric, p, metric_params, periodic
        As for `DBSCAN`. ``"geo"`` gives metres, and goes by the names of a table's columns.
        Two tables with the same names are matched by name.

    Returns
    -------
    distances : float or ndarray
        A float for two points, and otherwise an array of the broadcast shape without its last axis.

    Examples
    --------
    >>> from densescan import distance
    >>> distance([0, 0], [3, 4])
    5.0
    """
    given = DbscanParameters(metric=metric, p=p, metric_params=metric_params, periodic=periodic)
    found = check_settings(given).metric
    if found.is_precomputed or found.needs_fit:
        raise ValueError(f"Metric {metric!r} takes its distances or metric_params from a data set.")
    sides = _in_one_order(a, b, found.name)
    shapes = [side.shape for side in sides.values()]
    if not all(shapes) or not 0 < shapes[0][-1] == shapes[1][-1]:
        raise ValueError(
            f"a and b must be points with the same number of coordinates, but have shapes "
            f"{shapes[0]} and {shapes[1]}."
        )
    out = np.empty(np.broadcast_shapes(*shapes)[:-1])
    operands = []
    with ThreadPool(None if found.compiled else 1) as pool:
        for name, side in sides.items():
            points = as_matrix(side.reshape(-1, side.shape[-1]), name, least_rows=0)
            check_values(points, found, pool, name)
            rows = np.arange(len(points)).reshape(side.shape[:-1])
            operands.append((points, np.broadcast_to(rows, out.shape)))
        (A, i), (B, j) = operands
        found = found.fitted_to(A)

        def fill(start: int, stop: int) -> None:
            out.reshape(-1)[start:stop] = found.paired(A, i.flat[start:stop], B, j.flat[start:stop])

        pool.split(fill, out.size, 10 + shapes[0][-1])
    return out if out.ndim else float(out)
