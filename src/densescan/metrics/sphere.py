"""Great-circle distance, embedded as chords of the unit sphere."""

import math
from typing import Any

import numpy as np

from densescan.inputs.parameters import metres
from densescan.inputs.points import CellError
from densescan.metrics import formulas
from densescan.metrics.base import ARC, Average, CompiledMetric, Reach, outer_radius
from densescan.metrics.formulas import Formula
from densescan.metrics.unit_vectors import CHORD_ERROR, unit_vectors
from densescan.runtime.arrays import Array, Doubles, Int64s, frozen
from densescan.runtime.jit.lanes import LANES

_LIMITS = (("latitude", np.pi / 2), ("longitude", 2 * np.pi))


class Haversine(CompiledMetric):
    formula = Formula(formulas.HAVERSINE)
    on_sphere = runs_on_gpu = obeys_triangle_inequality = True
    metres_per_unit = formulas.EARTH_RADIUS_M
    radius = 1.0
    ranges = ("radians, within ±π/2", "radians, within ±2π")
    advice = "If it is in degrees, use metric 'geo', or convert it to radians."

    def check_points(self, X: Any, name: str = "X") -> None:
        if X.shape[1] != 2:
            raise ValueError(
                f"Metric {self.name!r} needs 2 columns, latitude then longitude, "
                f"but there are {X.shape[1]}."
            )
        largest = max(X.max(), -X.min())
        for column, (angle, limit) in enumerate(_LIMITS):
            # Rounded to float32, π/2 and 2π lie just above their true values.
            values, bound = X[:, column], float(np.float32(limit / self.radians_per_unit))
            if largest > bound and max(values.max(), -values.min()) > bound:
                row = int((np.abs(values) > bound).argmax())
                problem = f"is {X[row, column]}, but metric {self.name!r} reads it as {angle} in "
                raise CellError(name, row, column, problem + self.ranges[column], self.advice)

    def embedded_width(self, width: int) -> int:
        return 3

    def embed(self, X: Array) -> Doubles:
        points, lat_lon = np.empty((len(X), 3)), frozen(X.astype(np.float64, copy=False))
        unit_vectors(lat_lon, self.radians_per_unit, np.zeros((3, LANES)), points)
        return points

    def reach(self, width: int) -> Reach:
        # As a chord, the formula's result is within 1e-14, far inside the embedding's error.
        return Reach(ARC, 1 / self.radius, CHORD_ERROR)

    def inner_radius(self, eps: float, width: int) -> float:
        if eps >= math.pi * self.radius:
            return 3.0
        return outer_radius(self.reach(width), eps) - 2 * CHORD_ERROR

    def centres(self, X: Array, clusters: Int64s, average: Average) -> Doubles:
        x, y, z = average(self.embed(X)).T
        angles = np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)
        return np.column_stack(angles) / self.radians_per_unit


class Geo(Haversine):
    formula = Formula(formulas.GEO)
    radians_per_unit = formulas.RADIANS_PER_DEGREE
    radius, metres_per_unit = formulas.EARTH_RADIUS_M, 1.0
    ranges = ("degrees, within ±90", "degrees, within ±360")
    advice = "Check that latitude comes first; projected coordinates take metric 'euclidean'."

    def check_eps(self, eps: object, name: str = "eps") -> float:
        return metres(name, eps)
