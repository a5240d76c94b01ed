"""Euclidean, Manhattan, Chebyshev and other powers, with column weights and periodic boxes."""

import math
from typing import Any, Self

import numpy as np

from densescan.inputs.blocks import by_columns
from densescan.inputs.parameters import ParameterError
from densescan.inputs.points import as_floats
from densescan.metrics import formulas
from densescan.metrics.base import LINEAR, ROOT, Average, CompiledMetric, Reach
from densescan.metrics.cells import as_doubles
from densescan.metrics.formulas import DOUBLE_ROUNDOFF, Formula
from densescan.metrics.norms import MaxNorm, Norm, PowerNorm, SquareNorm, SumNorm
from densescan.runtime.arrays import Array, Doubles, Int64s

# With weights in this range, the formula's squares neither overflow nor vanish for distances in it.
_TINY, _HUGE = 1e-100, 1e100
_BY_POWER: dict[float, tuple[int, Norm]] = {
    1: (formulas.MANHATTAN, SumNorm()),
    2: (formulas.EUCLIDEAN, SquareNorm()),
    math.inf: (formulas.CHEBYSHEV, MaxNorm()),
}
_VARIANTS = {"sqeuclidean": formulas.SQEUCLIDEAN, "seuclidean": formulas.SEUCLIDEAN}


def _column_weights(key: str, values: Any) -> Doubles:
    weights = np.array(as_floats(f"metric_params[{key!r}]", values), np.float64)
    usable = (weights >= _TINY) & (weights <= _HUGE) | (weights == 0) & (key == "w")
    if weights.ndim != 1 or len(weights) == 0 or not usable.all():
        raise ParameterError(
            f"metric_params[{key!r}] must be a positive number for each column, between "
            f"{_TINY} and {_HUGE}, but is {values!r}."
        )
    return weights


def _variances(X: Doubles) -> Doubles:
    """1 for a constant column."""
    return np.where(X.min(axis=0) == X.max(axis=0), 1, X.var(axis=0, ddof=min(len(X) - 1, 1)))


class Minkowski(CompiledMetric):
    """A periodic axis is embedded as a circle, whose chords are almost as long as short arcs."""

    takes_periodic = runs_on_gpu = True

    def __init__(self, name: str, params: dict[str, Any], power: float, periods: Doubles) -> None:
        super().__init__(name, params)
        kind, self.norm = _BY_POWER.get(power, (formulas.MINKOWSKI, PowerNorm(min(power, 1e30))))
        self._key = "V" if name == "seuclidean" else "w"
        given = params.get(self._key)
        weights = np.empty(0) if given is None else _column_weights(self._key, given)
        self.formula = Formula(_VARIANTS.get(name, kind), power, weights, periods)
        self._circles = np.flatnonzero(periods < math.inf)
        self.embeds_as_is = len(self._circles) == 0
        self.takes_sparse = self.embeds_as_is and given is None and name != "seuclidean"
        self.needs_fit = name == "seuclidean" and given is None
        self.embeds_euclidean, self.obeys_triangle_inequality = power == 2, name != "sqeuclidean"
        self._radii = periods[self._circles] / (2 * np.pi)
        if given is not None:
            scales = weights ** (-0.5 if name == "seuclidean" else 1 / power)
            if len(periods) == len(weights):
                self._radii = self._radii * scales[self._circles]
                scales = np.append(scales, scales[self._circles])
            self.axis_scales = scales
        # A chord spans two axes, so in other norms it is up to this much longer or shorter.
        self._tilt = 2 ** (1 / power - 0.5) if len(self._circles) else 1.0
        self._error = _TINY + 64 * DOUBLE_ROUNDOFF * float(self._radii.sum())

    def check_points(self, X: Any, name: str = "X") -> None:
        given = {
            f"metric_params[{self._key!r}]": self.formula.weights,
            "periodic": self.formula.periods,
        }
        for option, values in given.items():
            if len(values) not in (0, X.shape[1]):
                raise ValueError(
                    f"{option} has {len(values)} entries, but {name} has {X.shape[1]} columns."
                )

    def fitted_to(self, X: Any) -> Self:
        if not self.needs_fit:
            return self
        variances = by_columns(_variances, X)
        return type(self)(self.name, {"V": variances}, 2.0, self.formula.periods)

    def monotone_columns(self, width: int) -> Array:
        # A general power is taken of gaps divided by the largest, which rounds either way.
        flags = np.full(width, self.formula.kind != formulas.MINKOWSKI)
        flags[self._circles] = False
        return flags

    def embedded_width(self, width: int) -> int:
        return width + len(self._circles)

    def _angles(self, X: Array) -> Doubles:
        periods = self.formula.periods[self._circles]
        return np.fmod(X[:, self._circles], periods) / periods * (2 * np.pi)

    def embed(self, X: Array) -> Doubles:
        if self.embeds_as_is:
            return as_doubles(X, copy=False)
        angles, radii = self._angles(X), self.formula.periods[self._circles] / (2 * np.pi)
        points = np.hstack([X, radii * np.sin(angles)])
        points[:, self._circles] = radii * np.cos(angles)
        return points

    def reach(self, width: int) -> Reach:
        # The formula and the axis scales round width + 16 times, `pow` counted as a few.
        factor = max(self._tilt, 1) * (1 + (width + 16) * DOUBLE_ROUNDOFF)
        return Reach(ROOT if self.name == "sqeuclidean" else LINEAR, factor, self._error)

    def inner_radius(self, eps: float, width: int) -> float:
        length = min(math.sqrt(eps) if self.name == "sqeuclidean" else eps, _HUGE)
        radius = float(self._radii[self._radii > 0].min(initial=math.inf))
        if radius < math.inf:  # No arc up to `length` shrinks more than on the smallest circle.
            length *= float(np.sinc(min(length / (2 * np.pi * radius), 0.5)))
        return length * min(self._tilt, 1) * (1 - (width + 16) * DOUBLE_ROUNDOFF) - self._error

    def centres(self, X: Array, clusters: Int64s, average: Average) -> Doubles:
        centres = average(X)
        if len(self._circles):
            # The circular mean only says where to cut the box open; the plain mean is taken there.
            angles = self._angles(X)
            anchors = np.arctan2(average(np.sin(angles)), average(np.cos(angles)))
            turns = anchors + average((angles - anchors[clusters] + np.pi) % (2 * np.pi) - np.pi)
            turns = np.round(turns / (2 * np.pi), 15) % 1
            centres[:, self._circles] = turns * self.formula.periods[self._circles]
        return centres
