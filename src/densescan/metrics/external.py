"""Distances that come from elsewhere: the user's matrix or function, or scikit-learn."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from densescan.inputs.parameters import ParameterError, positive_number
from densescan.inputs.points import first_cell, is_sparse
from densescan.metrics.base import Metric
from densescan.runtime.arrays import Doubles, Int64s, frozen, sample_rows


def scikit_learn_names() -> set[str]:
    from sklearn.neighbors import VALID_METRICS

    return set(VALID_METRICS["brute"]) | set(VALID_METRICS["ball_tree"])


class Precomputed(Metric):
    """Row i holds the distances from i. In a sparse matrix, an absent entry is no neighbour."""

    is_precomputed = takes_infinity = takes_sparse = True

    def __init__(self, name: str, params: dict[str, Any]) -> None:
        super().__init__(name, params)
        given = params.get("max_distance")
        if given not in (None, 0, np.inf):  # scikit-learn takes 0 for None.
            self.max_distance = positive_number("max_distance", given)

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

    def paired(self, A: Any, i: Int64s, B: Any, j: Int64s) -> Doubles:
        return np.asarray(A[i, j], np.float64).ravel()

    def check_symmetric(self, X: Any) -> None:
        start = "The precomputed distance matrix must be symmetric, but"
        if not is_sparse(X) and np.isnan(X.min()):
            raise ValueError(
                "np.nan values found in precomputed-dense input. Use infinity for far."
            )
        if X.shape[0] != X.shape[1]:
            raise ValueError(f"{start} has shape {X.shape}.")
        slack = max(self.rounding(X), 1e-9)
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
        self.takes_sparse = callable(metric)
        self.runs_python = self.name in ("callable", "pyfunc")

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
