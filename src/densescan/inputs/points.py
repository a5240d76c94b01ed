"""Checks of the arrays that users pass."""

import numpy as np
from numpy.typing import ArrayLike

from densescan.runtime.arrays import Array, Doubles, frozen
from densescan.runtime.threads import Team

# Positions in an index are int32, and the last leaf is padded.
MAX_ROWS = 2_000_000_000
# The float32 filters' error bounds need columns times roundoff to stay well below 1.
MAX_COLUMNS = 1_000_000


class CellError(ValueError):
    """One bad value, with its place, so that a caller who read a file can name the cell."""

    def __init__(self, name: str, row: int, column: int, problem: str, fix: str) -> None:
        super().__init__(name, row, column, problem, fix)
        self.name, self.row, self.column = name, row, column
        self.explanation = f"{problem}. {fix}"

    def __str__(self) -> str:
        return f"Row {self.row}, column {self.column} of {self.name} {self.explanation}"


def as_floats(name: str, values: ArrayLike) -> Array:
    """float32 stays as it is; any other numbers become float64."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values. Drop or fill them first.")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must have rows of equal length: {error}") from None
    if array.dtype.kind not in "biufO":
        hint = "Complex data not supported. " if array.dtype.kind == "c" else ""
        raise ValueError(
            f"{hint}{name} must hold real numbers, not {array.dtype}. Convert it first."
        )
    try:
        return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name} must hold only numbers: {error}") from None


def check_points(X: ArrayLike, team: Team, name: str = "X") -> Array:
    """A finite, C-ordered, read-only matrix of floats. It is a view where that is possible."""
    points = as_floats(name, X)
    if points.ndim != 2:
        raise ValueError(
            f"X must have a row per point and a column per feature, but has shape {points.shape}. "
            "Reshape your data: X.reshape(-1, 1) for one feature, X.reshape(1, -1) for one point."
        )
    for size, what in zip(points.shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(
                f"X has 0 {what}(s) (shape={points.shape}) while a minimum of 1 is required."
            )
    for size, limit, what in zip(
        points.shape, (MAX_ROWS, MAX_COLUMNS), ("rows", "columns"), strict=True
    ):
        if size > limit:
            raise ValueError(f"{name} has {size:,} {what}; the limit is {limit:,}.")
    points = frozen(np.require(points, requirements=["C", "A"]))
    bad_starts: list[int] = []

    def scan(start: int, stop: int) -> None:
        if not np.isfinite([points[start:stop].min(), points[start:stop].max()]).all():
            bad_starts.append(start)

    team.split(scan, len(points), points.shape[1] / 6)
    if bad_starts:
        start = min(bad_starts)
        row, column = divmod(int(np.isfinite(points[start:]).argmin()), points.shape[1])
        value = "NaN" if np.isnan(points[start + row, column]) else "infinity"
        raise CellError(name, start + row, column, f"is {value}", "Drop such rows or fill them in.")
    return points


def check_weights(sample_weight: ArrayLike | None, n_rows: int) -> Doubles | None:
    if sample_weight is None:
        return None
    weights = as_floats("sample_weight", sample_weight).astype(np.float64, copy=False)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but X has {n_rows} rows. "
            "Give one weight per row."
        )
    usable = np.abs(weights) <= 1e290  # So that no sum of MAX_ROWS weights overflows.
    if not usable.all():
        row = int(usable.argmin())
        raise ValueError(
            f"sample_weight[{row}] is {weights[row]}. Weights must be finite and within ±1e290."
        )
    if not weights.any():
        raise ValueError("Every sample_weight is zero. At least one weight must be non-zero.")
    return weights
