"""The base classes of all metrics, and of those that the compiled searches serve."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from densescan.inputs.parameters import ParameterError, positive_number
from densescan.inputs.points import CellError
from densescan.metrics.exact import exact_distances, measure_pairs
from densescan.metrics.formulas import Formula, as_rows
from densescan.metrics.norms import Norm, SquareNorm
from densescan.metrics.sparse_rows import as_sparse_rows, measure_sparse_pairs
from densescan.runtime.arrays import Array, Doubles, Int64s, frozen
from densescan.runtime.jit.compiler import subroutine
from densescan.runtime.threads import ThreadPool

# How a length in the embedding grows with the distance: see `outer_radius`.
LINEAR, ROOT, ARC, SET_CHORD = range(4)
_BLOCK_ELEMENTS = 12_000  # Temporaries of this size stay in the cache.


# Turns rows into a mean for each cluster. A second argument is a function to map the rows by first.
Average = Callable[..., Doubles]


class Reach(NamedTuple):
    """How far apart in the embedding two rows at a given distance can be."""

    shape: int
    factor: float
    error: float


@subroutine
def outer_radius(reach: Reach, distance: Any) -> Any:
    if reach.shape == ARC:
        angle = distance * reach.factor
        return (2 * math.sin(angle / 2) if angle < math.pi else 2.0) + reach.error
    if reach.shape == SET_CHORD:
        share = distance / (2 - distance) if distance < 1 else 1.0
        return reach.factor * math.sqrt(share) + reach.error
    return reach.factor * (np.sqrt(distance) if reach.shape == ROOT else distance) + reach.error


class Metric:
    """Other packages go by these declarations, and never by a metric's class."""

    takes_nan = False
    takes_infinity = False
    takes_sparse = False  # A compiled metric that does is a p-norm of its embedded rows.
    takes_periodic = False
    takes_short_types = False  # Wide rows of float16 or bytes can stay as they are.
    is_precomputed = False  # Then a row is its distances to the fitted rows.
    is_angular = False  # Only a row's direction counts.
    on_sphere = False  # Rows are latitude and longitude.
    measures_from_mean = False  # A cluster's mean is near its rows, as it is not for categories.
    needs_fit = False  # A parameter is still to be estimated from the data.
    runs_python = False
    runs_on_gpu = False
    obeys_triangle_inequality = False
    embeds_euclidean = False  # In its embedding a matrix product, or HNSW, can filter pairs.
    radians_per_unit = 1.0  # Of a coordinate on the sphere.
    metres_per_unit = 1.0  # Of a distance on the sphere.
    largest_value = math.inf  # Of a cell, beyond which the formula could overflow.
    max_distance: float | None = None  # Stands in for the distances that a sparse matrix lacks.

    def __init__(self, name: str, params: dict[str, Any]) -> None:
        self.name, self.params = name, params

    @property
    def compiled(self) -> "CompiledMetric | None":
        """Itself, if the compiled searches serve it."""
        return None

    def compiled_for(self, X: Any) -> "CompiledMetric | None":
        """What an index of X can use. Some embeddings exist only once the rows are known."""
        return self.compiled

    def check_eps(self, eps: object, name: str = "eps") -> float:
        if isinstance(eps, str):
            raise ParameterError(
                f"{name} is the text {eps!r}, but metric {self.name!r} takes a plain number in the "
                "data's own units. Lengths such as '500m' go with metric 'geo'."
            )
        return positive_number(name, eps)

    def check_points(self, X: Any, name: str = "X") -> None:
        """Refuse rows that this metric cannot measure."""
        can_exceed = self.largest_value < math.inf and X.dtype == np.float64
        if can_exceed and float(max(X.max(), -X.min())) > self.largest_value:
            row, column = divmod(int(np.abs(X).argmax()), X.shape[1])
            problem = f"is too large for metric {self.name!r}"
            raise CellError(name, row, column, problem, f"Keep within ±{self.largest_value}.")

    def check_symmetric(self, X: Any) -> None:
        """Refuse distances that depend on the direction, which a spanning tree cannot hold."""

    def tidied(self, X: Any) -> Any:
        """Checked rows as the searches take them. X itself is left as it is."""
        return X

    def fitted_to(self, X: Any) -> Self:
        """With any parameter that defaults to a statistic of the data filled in."""
        return self

    def paired(self, A: Any, i: Int64s, B: Any, j: Int64s) -> Doubles:
        """The distances from rows `i` of A to rows `j` of B."""
        raise NotImplementedError

    def matrix(self, A: Any, B: Any) -> Doubles:
        """The distances from all rows of A to all rows of B. Only a search of all pairs asks."""
        raise NotImplementedError


class CompiledMetric(Metric):
    """Embeds rows in a space where a norm brackets the distance.

    Searches filter there, and ask the reference formula about pairs that lie between the inner
    and the outer radius.
    """

    formula: Formula
    norm: Norm = SquareNorm()
    embeds_euclidean = measures_from_mean = takes_short_types = True
    axis_scales: Doubles | None = None  # The norm applies to differences multiplied by these.
    embeds_as_is = False

    @property
    def compiled(self) -> "CompiledMetric":
        return self

    def zero_rows(self, X: Array, eps: float) -> Int64s:
        """Rows that are nobody's neighbour, which the embedding cannot express."""
        return np.empty(0, np.int64)

    def monotone_columns(self, width: int) -> Array:
        """Flags for the columns in which a wider gap never gives a smaller distance, as rounded."""
        return np.zeros(width, bool)

    def prefers_all_pairs(self, X: Array, radius: float, unbounded: bool) -> bool:
        """Whether `matrix` finds the neighbours in X faster than a search of the embedding.

        Most lie within `radius`. An `unbounded` search may also have to join distant clusters.
        """
        return False

    def embedded_width(self, width: int) -> int:
        return width

    def embed(self, X: Array) -> Doubles:
        raise NotImplementedError

    def embed_all(self, X: Array, pool: ThreadPool) -> Doubles:
        if self.embeds_as_is and X.dtype == np.float64:
            return frozen(X)
        points = np.empty((len(X), self.embedded_width(X.shape[1])))
        block_rows = _BLOCK_ELEMENTS // points.shape[1] + 1

        def fill(start: int, stop: int) -> None:
            for first in range(start, stop, block_rows):
                block = slice(first, min(first + block_rows, stop))
                points[block] = self.embed(X[block])

        pool.split(fill, len(X), 2 * points.shape[1])
        return frozen(points)

    def reach(self, width: int) -> Reach:
        raise NotImplementedError

    def inner_radius(self, eps: float, width: int) -> float:
        """Rows this close in the embedding are within eps. By default none surely are."""
        return -math.inf

    def centres(self, X: Array, clusters: Int64s, average: Average) -> Doubles:
        """The mean of each cluster, as this metric takes it."""
        return average(X)

    def paired(self, A: Any, i: Int64s, B: Any, j: Int64s) -> Doubles:
        i, j = (np.require(rows, np.int64, ["C", "W"]) for rows in (i, j))
        if not isinstance(A, np.ndarray):
            return measure_sparse_pairs(self.formula, as_sparse_rows(A), i, as_sparse_rows(B), j)
        out = np.empty(len(i))
        measure_pairs(exact_distances(self.formula, as_rows(A), as_rows(B)), i, j, out)
        return out
