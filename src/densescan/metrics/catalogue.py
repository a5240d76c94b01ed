"""The metrics by name."""

import math
from typing import NamedTuple

import numpy as np

from densescan.inputs.parameters import ParameterError, metres, one_of, positive_number
from densescan.inputs.points import CellError
from densescan.metrics import formulas, sphere
from densescan.runtime.arrays import Array, Doubles, Int64s, frozen
from densescan.runtime.lanes import LANES
from densescan.runtime.threads import Team

DOUBLE_ROUNDOFF = 2.0**-53


class Radii(NamedTuple):
    """Embedded points within `sure` are neighbours, and those beyond `maybe` are not."""

    sure: float
    maybe: float


class Metric:
    """Euclidean distance; other metrics override what differs.

    A metric embeds rows in a space where Euclidean distance brackets its own. Searches work
    there, and ask the reference formula about pairs between the two radii.
    """

    name = "euclidean"
    formula = formulas.EUCLIDEAN

    def check_eps(self, eps: object) -> float:
        if isinstance(eps, str):
            raise ParameterError(
                f"eps is the text {eps!r}, but metric {self.name!r} takes a plain number in the "
                "data's own units. Lengths such as '500m' go with metric 'geo'."
            )
        return positive_number("eps", eps)

    def check_points(self, X: Array, name: str = "X") -> None:
        """Refuse finite rows that this metric cannot mean."""

    def isolated_rows(self, X: Array, eps: float, team: Team) -> Int64s:
        """Rows that are nobody's neighbour, which the embedding cannot express."""
        return np.empty(0, np.int64)

    def embedded_width(self, width: int) -> int:
        return width

    def embed(self, X: Array) -> Doubles:
        return X.astype(np.float64, copy=False)

    def embed_all(self, X: Array, team: Team) -> Doubles:
        if self.formula == formulas.EUCLIDEAN and X.dtype == np.float64:
            return frozen(X)
        points = np.empty((len(X), self.embedded_width(X.shape[1])))
        block_rows = 12_000 // points.shape[1] + 1  # Its temporaries stay in the cache.

        def fill(start: int, stop: int) -> None:
            for first in range(start, stop, block_rows):
                block = slice(first, min(first + block_rows, stop))
                points[block] = self.embed(X[block])

        team.split(fill, len(X), 2 * points.shape[1])
        return frozen(points)

    def radii(self, eps: float, width: int) -> Radii:
        # The formula rounds width + 3 times. Its squares overflow from 1e154 up, which puts a
        # pair at infinity, and vanish below 1e-154, which puts it at 0.
        relative, vanishing = (width + 4) * DOUBLE_ROUNDOFF, 1e-150
        return Radii(
            min(eps, 1e150) * (1 - relative) - vanishing,
            min(eps, 1e155) * (1 + relative) + vanishing,
        )


class Cosine(Metric):
    name = "cosine"
    formula = formulas.COSINE

    def isolated_rows(self, X: Array, eps: float, team: Team) -> Int64s:
        # From eps = 1 on a zero row is near everything, and so is its embedding, the origin.
        if eps >= 1:
            return super().isolated_rows(X, eps, team)
        suspects = np.flatnonzero(X[:, 0] == 0)
        return np.flatnonzero(~X.any(axis=1)) if len(suspects) else suspects

    def embed(self, X: Array) -> Doubles:
        points = X.astype(np.float64)
        with np.errstate(all="ignore"):
            squares = np.vecdot(points, points)
            extreme = np.flatnonzero(~((squares > 1e-200) & (squares < 1e200)))
            if len(extreme):
                points[extreme] *= np.where(squares[extreme] < 1, 2.0**600, 2.0**-600)[:, None]
                squares[extreme] = np.vecdot(points[extreme], points[extreme])
            points *= 1 / np.sqrt(np.where(squares > 0, squares, 1))[:, None]
        return points

    def radii(self, eps: float, width: int) -> Radii:
        # Normalising, here or in the formula, moves a row by at most width / 2 + 3 roundoffs,
        # and the formula's sum moves a chord of up to 2 by width + 3.
        chord, error = math.sqrt(2 * min(eps, 3)), (4 * width + 32) * DOUBLE_ROUNDOFF
        return Radii(chord - error, chord + error)


class Haversine(Metric):
    name = "haversine"
    formula = formulas.HAVERSINE
    radians_per_unit = 1.0
    radius = 1.0
    ranges = ("radians, within ±π/2", "radians, within ±2π")
    advice = "If it is in degrees, use metric 'geo', or convert it to radians."

    def check_points(self, X: Array, name: str = "X") -> None:
        if X.shape[1] != 2:
            raise ValueError(
                f"Metric {self.name!r} needs 2 columns, latitude then longitude, "
                f"but there are {X.shape[1]}."
            )
        largest = max(X.max(), -X.min())
        for column, (angle, limit) in enumerate(
            (("latitude", np.pi / 2), ("longitude", 2 * np.pi))
        ):
            # Rounded to float32, π/2 and 2π lie just above their true values.
            values, bound = X[:, column], float(np.float32(limit / self.radians_per_unit))
            if largest > bound and max(values.max(), -values.min()) > bound:
                row = int((np.abs(values) > bound).argmax())
                problem = f"is {X[row, column]}, but metric {self.name!r} reads it as {angle} in "
                raise CellError(name, row, column, problem + self.ranges[column], self.advice)

    def embedded_width(self, width: int) -> int:
        return 3

    def embed(self, X: Array) -> Doubles:
        points = np.empty((len(X), 3))
        lat_lon = frozen(super().embed(X))
        sphere.unit_vectors(lat_lon, self.radians_per_unit, np.zeros((3, LANES)), points)
        return points

    def radii(self, eps: float, width: int) -> Radii:
        # As a chord, the formula's result is within 1e-14, far inside the embedding's error.
        if eps >= math.pi * self.radius:
            return Radii(3.0, 3.0)
        chord = 2 * math.sin(eps / self.radius / 2)
        return Radii(chord - sphere.CHORD_ERROR, chord + sphere.CHORD_ERROR)


class Geo(Haversine):
    name = "geo"
    formula = formulas.GEO
    radians_per_unit = formulas.RADIANS_PER_DEGREE
    radius = formulas.EARTH_RADIUS_M
    ranges = ("degrees, within ±90", "degrees, within ±360")
    advice = "Check that latitude comes first; projected coordinates take metric 'euclidean'."

    def check_eps(self, eps: object) -> float:
        return metres("eps", eps)


METRICS = {metric.name: metric for metric in (Metric(), Cosine(), Haversine(), Geo())}


def find_metric(name: object) -> Metric:
    return METRICS[one_of("metric", name, METRICS)]
