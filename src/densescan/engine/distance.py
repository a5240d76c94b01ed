"""The reference formula, for users."""

import numpy as np
from numpy.typing import ArrayLike

from densescan.inputs.points import as_floats, check_points
from densescan.metrics.catalogue import find_metric
from densescan.metrics.formulas import as_rows, measure_pairs
from densescan.runtime.arrays import Doubles
from densescan.runtime.threads import Team


def distance(a: ArrayLike, b: ArrayLike, metric: str = "euclidean") -> float | Doubles:
    """The distance that decides who is a neighbour: used as ``eps``, it includes its pair.

    Parameters
    ----------
    a, b : array-like of shape (..., n_features)
        Two points, or arrays of points that broadcast against each other:
        ``distance(X[:, None], X)`` is the matrix of all pairs.
    metric : str, default="euclidean"
        As for :class:`DBSCAN`. ``"geo"`` gives metres.

    Returns
    -------
    float for two points, otherwise an array of the broadcast shape without its last axis.
    """
    found = find_metric(metric)
    sides = {"a": as_floats("a", a), "b": as_floats("b", b)}
    shapes = [side.shape for side in sides.values()]
    if not all(shapes) or not 0 < shapes[0][-1] == shapes[1][-1]:
        raise ValueError(
            f"a and b must be points with the same number of coordinates, but have shapes "
            f"{shapes[0]} and {shapes[1]}."
        )
    out = np.empty(np.broadcast_shapes(*shapes)[:-1])
    if out.size == 0:
        return out
    arguments = []
    with Team() as team:
        for name, side in sides.items():
            points = check_points(side.reshape(-1, side.shape[-1]), team, name)
            found.check_points(points, name)
            rows = np.arange(len(points)).reshape(side.shape[:-1])
            arguments.append((as_rows(points), np.broadcast_to(rows, out.shape)))
        (left, i), (right, j) = arguments
        flat = out.reshape(-1)

        def fill(start: int, stop: int) -> None:
            pairs = slice(start, stop)
            measure_pairs(found.formula, left, i.flat[pairs], right, j.flat[pairs], flat[pairs])

        team.split(fill, out.size, 10 + shapes[0][-1])
    return out if out.ndim else float(out)
