"""Distances that come from elsewhere: the user's matrix or function, or scikit-learn."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from densescan.inputs.parameters import ParameterError, positive_number
from densescan.inputs.points import first_cell
from densescan.metrics.base import Metric
from densescan.runtime.arrays import Doubles, Int64s, frozen, sample_rows

_WIDEST_TREE = 15
_HUGE = 1e50


def scikit_learn_names() -> set[str]:
    from sklearn.neighbors import VALID_METRICS

    return set(VALID_METRICS["brute"]) | set(VALID_METRICS["ball_tree"])


class Precomputed(Metric):
    """Row i holds the distances from i. In a sparse matrix, an absent entry is no neighbour."""

    takes_infinity = True

    def __init__(self, name: str, params: dict[str, Any]) -> None:
        super().__init__(name, params)
        if self.max_distance is not None:
            positive_number("max_distance", self.max_distance)

    @property
    def max_distance(self) -> float | None:
        """Where HDBSCAN joins what a sparse matrix leaves apart. 0 is scikit-learn's None."""
        given = self.params.get("max_distance")
        return None if given in (None, 0, np.inf) else given

    @staticmethod
    def rounding(X: Any) -> float:
        """How far from its true value a distance such as 1 - cosine may have been rounded.

        It may have passed through float32. The cap keeps -1 a mistake beside a huge stand-in
        for "far".
        """
        values = X.reshape(-1) if isinstance(X, np.ndarray) else X.data
        sample = np.abs(values[sample_rows(len(values), 1000)] if len(values) else values)
        sample = sample[np.isfinite(sample)]
        typical = float(np.median(sample)) if len(sample) else 0.0
        return max(min(1e-5 * typical, 1e-3), 64 * float(np.finfo(X.dtype).eps))

    def check_points(self, X: Any, name: str = "X") -> None:
        values = X if isinstance(X, np.ndarray) else X.data
        least = values.min(initial=0)
        if least < 0 and least < (floor := -self.rounding(X)):
            problem = "is negative, which no distance is"
            fix = "Negative values in data often mean similarities: convert them to distances."
            raise first_cell(name, X, values < floor, problem, fix)

    def tidied(self, X: Any) -> Any:
        """Distances that were rounded to below zero are zero."""
        if isinstance(X, np.ndarray):
            return frozen(X.clip(0)) if X.min(initial=0) < 0 else X
        if X.data.min(initial=0) < 0:
            return type(X)((X.data.clip(0), X.indices, X.indptr), X.shape)
        return X

    def fitted_to(self, X: Any) -> Self:
        if X.shape[0] != X.shape[1]:
            raise ValueError(
                f"Precomputed matrix must be square, but X has shape {X.shape}. "
                "Pass the distances between all rows, or choose another metric."
            )
        return self


class Pairwise(Metric):
    """A Python function of two rows, or a name that only scikit-learn knows."""

    def __init__(self, metric: str | Callable[..., float], params: dict[str, Any]) -> None:
        super().__init__(metric if isinstance(metric, str) else "callable", params)
        self._metric = metric
        self.takes_nan = metric == "nan_euclidean"
        self.runs_python = self.name in ("callable", "pyfunc")

    def fitted_to(self, X: Any) -> Self:
        if self.name != "mahalanobis" or "VI" in self.params:
            return self
        covariance = self.params["V"] if "V" in self.params else np.cov(X, rowvar=False)
        try:
            return type(self)(self.name, {"VI": np.linalg.inv(np.atleast_2d(covariance))})
        except np.linalg.LinAlgError:
            raise ValueError(
                "Metric 'mahalanobis' cannot invert the covariance. Drop constant or dependent "
                "columns, or pass its inverse as metric_params={'VI': ...}."
            ) from None

    def suits_a_tree(self, X: Any) -> bool:
        """Whether a ball tree prunes, by a triangle inequality that rounding barely disturbs."""
        if (
            self.name != "mahalanobis"
            or X.shape[1] > _WIDEST_TREE
            or float(np.abs(X).max()) > _HUGE
        ):
            return False
        inverse = np.asarray(self.params["VI"], np.float64)
        if set(self.params) != {"VI"} or inverse.shape != (X.shape[1],) * 2:
            return False
        with np.errstate(all="ignore"):
            scales = np.diagonal(inverse) ** -0.5  # Rounding does not depend on the columns' units.
            unitless = inverse * scales * scales[:, None]
        return np.allclose(unitless, unitless.T) and np.linalg.eigvalsh(unitless)[0] > 1e-4

    def matrix(self, A: Any, B: Any) -> Doubles:
        distances = self._measure(A, B)
        if not self.takes_nan and np.isnan(distances.min(initial=0)):
            i, j = np.nonzero(np.isnan(distances))
            if self.runs_python or (A[i] != B[j]).any():
                raise ValueError(
                    f"Metric {self.name!r} gave NaN or None, not a distance, for a pair."
                )
            distances[i, j] = 0  # Such as Bray-Curtis's 0 / 0 for two empty rows.
        return distances

    def _measure(self, A: Any, B: Any) -> Doubles:
        from sklearn.metrics import DistanceMetric, pairwise
        from sklearn.neighbors import VALID_METRICS

        if self.name in pairwise.PAIRWISE_BOOLEAN_FUNCTIONS:
            A, B = A != 0, B != 0
        else:
            A, B = A.astype(np.float64, copy=False), B.astype(np.float64, copy=False)
        try:
            if callable(self._metric) or self.name in VALID_METRICS["brute"]:
                # A slice is never B itself, for which scikit-learn would assume symmetry.
                return pairwise.pairwise_distances(A[:], B, self._metric, **self.params)
            return DistanceMetric.get_metric(self.name, **self.params).pairwise(A, B)
        except TypeError as error:
            if self.runs_python or not self.params:
                raise
            raise ParameterError(
                f"Metric {self.name!r} does not take metric_params {list(self.params)}."
            ) from error

    def paired(self, A: Any, i: Int64s, B: Any, j: Int64s) -> Doubles:
        out, order = np.empty(len(i)), np.argsort(i, kind="stable")
        for run in np.split(order, np.flatnonzero(np.diff(i[order])) + 1) if len(i) else ():
            out[run] = self.matrix(A[i[run[:1]]], B[j[run]])[0]
        return out
