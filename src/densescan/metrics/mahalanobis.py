"""Mahalanobis distance, which is the Euclidean distance between whitened rows."""

import functools
from typing import Any, NamedTuple, Self

import numpy as np

from densescan.metrics import formulas
from densescan.metrics.base import LINEAR, CompiledMetric, Reach
from densescan.metrics.external import Pairwise
from densescan.metrics.formulas import DOUBLE_ROUNDOFF, Formula
from densescan.runtime.arrays import Array, Doubles, Int64s, sample_rows

# With cells and the diagonal of VI in this range, no square overflows, and what underflows is tiny.
_TINY, _HUGE = 1e-100, 1e100
_LARGEST_ERROR = 0.1


class Whitening(NamedTuple):
    inverse: Doubles  # VI
    scales: Doubles  # [column]: they give VI a diagonal of ones, whatever the columns' units.
    root: Doubles  # [column, axis]: `root @ root.T` is the symmetric part of the scaled VI.
    error: float  # Relative, between the formula's square and the exactly whitened one.


@np.errstate(all="ignore")
def _whitening(inverse: Doubles) -> Whitening | None:
    """None unless VI is positive definite by a margin that rounding cannot close."""
    diagonal, width = np.diagonal(inverse), len(inverse)
    scales = np.sqrt(diagonal)
    scaled = inverse / scales / scales[:, None]
    if not (np.all((diagonal >= _TINY) & (diagonal <= _HUGE)) and np.all(np.abs(scaled) < _HUGE)):
        return None
    symmetric = (scaled + scaled.T) / 2
    values, vectors = np.linalg.eigh(symmetric)
    root = vectors * np.sqrt(values)
    # For a scaled difference z, the two squares differ by at most |z|² times what the root
    # misses plus the roundings of that check and of the formula. The whitened square is at least
    # |z|² times the least eigenvalue.
    rounding = (4 * width + 32) * DOUBLE_ROUNDOFF * (np.linalg.norm(scaled) + width)
    error = float((np.linalg.norm(root @ root.T - symmetric) + rounding) / values[0])
    return Whitening(inverse, scales, root, error) if 0 < error < _LARGEST_ERROR else None


class Whitened(CompiledMetric):
    """Its radii hold for pairs of which at least one row is in X."""

    def __init__(self, whitening: Whitening, X: Array) -> None:
        super().__init__("mahalanobis", {})
        self.formula = Formula(formulas.MAHALANOBIS, weights=whitening.inverse.flatten())
        self._whitening, width = whitening, X.shape[1]
        self._centre = np.median(X[sample_rows(len(X), 15)].astype(np.float64), axis=0)
        # Embedding moves a row by `(width + 4) * |root|` roundoffs of its scaled distance from the
        # centre, and |root| is √width. For the other row of a pair, the factor covers the excess.
        farthest = float(np.abs(X - self._centre).max(axis=0) @ whitening.scales)
        error = 4 * (width + 4) * width**0.5 * DOUBLE_ROUNDOFF * farthest
        self._reach = Reach(LINEAR, 1 + 2 * whitening.error, _TINY + error)

    @np.errstate(under="ignore")
    def embed(self, X: Array) -> Doubles:
        scaled = (X - self._centre) * self._whitening.scales
        return np.einsum("rc,ca->ra", scaled, self._whitening.root)  # BLAS would start threads.

    def reach(self, width: int) -> Reach:
        return self._reach

    def inner_radius(self, eps: float, width: int) -> float:
        return eps / self._reach.factor - self._reach.error


class Mahalanobis(Pairwise):
    """Whitens for each index anew, because the rounding depends on how far the rows spread.

    A VI that cannot be whitened, such as a singular one, is left to SciPy.
    """

    largest_value = _HUGE

    def __init__(self, name: str, params: dict[str, Any]) -> None:
        super().__init__(name, params)
        self.needs_fit = not params

    def check_points(self, X: Any, name: str = "X") -> None:
        super().check_points(X, name)
        for key in {"V", "VI"} & set(self.params):
            if (shape := np.atleast_2d(self.params[key]).shape) != (X.shape[1],) * 2:
                raise ValueError(
                    f"metric_params[{key!r}] has shape {shape}, but {name} has {X.shape[1]} "
                    "columns. It needs a row and a column for each."
                )

    def fitted_to(self, X: Any) -> Self:
        if "VI" in self.params:
            return self
        covariance = self.params["V"] if "V" in self.params else np.cov(X, rowvar=False)
        try:
            return type(self)(self.name, {"VI": np.linalg.inv(np.atleast_2d(covariance))})
        except np.linalg.LinAlgError:
            raise ValueError(
                "Metric 'mahalanobis' cannot invert the covariance. Drop constant or dependent "
                "columns, or pass its inverse as metric_params={'VI': ...}."
            ) from None

    @functools.cached_property
    def _whitening(self) -> Whitening | None:
        if set(self.params) != {"VI"}:
            return None
        return _whitening(np.atleast_2d(np.asarray(self.params["VI"], np.float64)))

    def compiled_for(self, X: Array) -> Whitened | None:
        return Whitened(self._whitening, X) if self._whitening else None

    def paired(self, A: Array, i: Int64s, B: Array, j: Int64s) -> Doubles:
        compiled = self.compiled_for(np.zeros((1, A.shape[1])))  # The formula needs no rows.
        return compiled.paired(A, i, B, j) if compiled else super().paired(A, i, B, j)
