"""Checks of the arrays that users pass."""

import contextlib
import sys
from collections.abc import Iterator
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from densescan.inputs.blocks import all_finite
from densescan.inputs.containers import NotAnArray, check_not_lazy, not_an_array
from densescan.inputs.devices import is_tensor, to_host
from densescan.inputs.vectors import stacked
from densescan.runtime.arrays import Array, Doubles, Int64s, Matrix, frozen
from densescan.runtime.threads import ThreadPool

# Positions in an index are int32, and the last leaf is padded.
MAX_ROWS = 2_000_000_000
# The float32 filters' error bounds need columns times roundoff to stay well below 1.
MAX_COLUMNS = 1_000_000
HEAVIEST = 1e290  # So that no sum of MAX_ROWS weights overflows.
ALL_WEIGHTS_ZERO = "Every sample_weight is zero. At least one weight must be non-zero."
# Wide rows of these types need not be widened, because the compiled metrics can read them.
SHORT_TYPES = (np.dtype(np.float16), np.dtype(np.uint8), np.dtype(np.int8))
WIDEST_NARROW = 32  # Columns.
_NOT_NUMBERS = ("date", "time", "duration", "period", "str", "large_str")


class CellError(ValueError):
    """One bad value, with its place, so that a caller who read a file can name the cell."""

    def __init__(self, name: str, row: int, column: int, problem: str, fix: str) -> None:
        super().__init__(name, row, column, problem, fix)
        self.name, self.row, self.column = name, row, column
        self.explanation = f"{problem}. {fix}"

    def __str__(self) -> str:
        return f"Row {self.row}, column {self.column} of {self.name} {self.explanation}"


@contextlib.contextmanager
def naming_given_columns(swapped: bool) -> Iterator[None]:
    """Where latitude and longitude were swapped, errors still count columns as the user does."""
    try:
        yield
    except CellError as error:
        error.column = 1 - error.column if swapped else error.column
        raise


def _check_column_types(name: str, table: Any) -> None:
    """Some tables would turn dates into numbers without a word."""
    if hasattr(table, "column_names"):
        columns = zip(table.column_names, table.schema.types, strict=True)
    elif hasattr(table, "columns") and hasattr(table, "dtypes"):
        columns = zip(table.columns, table.dtypes, strict=True)
    else:
        return
    for column, kind in columns:
        if str(kind).lower().startswith(_NOT_NUMBERS):
            raise ValueError(
                f"Column {column!r} of {name} holds {kind}, not numbers. Drop it, or pass it to "
                "fit as times or groups."
            )


def as_floats(name: str, values: Any, short: bool = False) -> Array:
    """float32 stays as it is, and with `short` so do wide SHORT_TYPES. The rest become float64."""
    if type(values) is not np.ndarray:
        check_not_lazy(name, values)
        values = to_host(values, name, short)
    if hasattr(values, "_mask") and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values. Drop or fill them first.")
    _check_column_types(name, values)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must have rows of equal length: {error}") from None
    if array.dtype == object and array.ndim == 0 and not isinstance(values, Number):
        raise not_an_array(name, values)
    if array.dtype == object and hasattr(values, "isna"):  # pandas' NA is no float.
        array = np.where(values.isna(), np.nan, array)
    if array.dtype == object and (
        text := next((v for v in array.flat if isinstance(v, str)), None)
    ):
        raise ValueError(f"{name} must hold only numbers, but has the text {text!r}.")
    if array.dtype.kind not in "biufO":
        hint = "Complex data not supported. " if array.dtype.kind == "c" else ""
        raise ValueError(
            f"{hint}{name} must hold real numbers, not {array.dtype}. Convert it first."
        )
    if short and array.ndim == 2 and array.shape[1] > WIDEST_NARROW:
        array = array.astype(np.uint8, order="C") if array.dtype == bool else array
        if array.dtype in SHORT_TYPES:
            return array
    try:
        return array if array.dtype in (np.float32, np.float64) else array.astype(np.float64, "C")
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name} must hold only numbers: {error}") from None


def is_sparse(X: object) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)


def first_cell(name: str, X: Matrix, flags: Array, problem: str, fix: str) -> CellError:
    """`flags` marks bad cells of a dense matrix, or bad stored values of a sparse one."""
    at = int(flags.argmax())
    if is_sparse(X):
        row, column = int(X.indptr.searchsorted(at, "right")) - 1, int(X.indices[at])
    else:
        row, column = divmod(at, X.shape[1])
    return CellError(name, row, column, problem, fix)


def _tidy_sparse(name: str, X: Any) -> Matrix:
    rows = X.tocsr()
    # A new object, because scipy's checks write to the matrix that they check.
    rows = type(rows)((as_floats(name, rows.data), rows.indices, rows.indptr), rows.shape)
    rows.check_format()
    if (rows.indptr[1:] < rows.indptr[:-1]).any():  # SciPy's check misses some of these.
        raise ValueError(f"{name} is a broken sparse matrix: its indptr decreases.")
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def as_queries(X: Any, width: int, short: bool = False, name: str = "X") -> Matrix:
    """Rows that come after a fit. There may be none, and then an empty list will do."""
    rows = np.empty((0, width)) if isinstance(X, list) and not X else X
    return as_matrix(rows, name, 0, short)


def copy_rows(X: Matrix, rows: Int64s, pool: ThreadPool) -> Matrix:
    if is_sparse(X):
        return X[rows]
    copy = np.empty((len(rows), X.shape[1]), X.dtype)

    def take(start: int, stop: int) -> None:
        X.take(rows[start:stop], axis=0, out=copy[start:stop], mode="clip")  # Unbuffered.

    pool.split(take, len(rows), 1 + X.shape[1] / 2)
    return copy


def as_dense(X: Matrix) -> Array:
    return X.toarray() if is_sparse(X) else X


def as_sparse(X: Matrix) -> Matrix:
    from scipy.sparse import csr_array

    if X.dtype not in SHORT_TYPES:
        return csr_array(X)
    places = X.nonzero()  # SciPy has no float16.
    return csr_array((X[places].astype(np.float64), places), X.shape)


def check_shape(shape: tuple[int, ...], name: str, least_rows: int, sparse: bool = False) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"{name} must have a row per point and a column per feature, but has shape {shape}. "
            f"Reshape your data: {name}.reshape(-1, 1) for one feature, {name}.reshape(1, -1) for "
            "one point."
        )
    n_rows, width = shape
    if n_rows < least_rows or width == 0:
        what = "sample" if n_rows < least_rows else "feature"
        raise ValueError(
            f"{name} has 0 {what}(s) (shape={shape}) while a minimum of 1 is required."
        )
    if n_rows > MAX_ROWS:
        raise ValueError(f"{name} has {n_rows:,} rows; the limit is {MAX_ROWS:,}.")
    if width > MAX_COLUMNS and not sparse:
        raise ValueError(
            f"{name} has {width:,} columns; unless sparse, the limit is {MAX_COLUMNS:,}."
        )


def check_size(X: Any, name: str = "X") -> None:
    """Refuse what is past the limits from its shape alone, before anything is converted."""
    check_not_lazy(name, X)
    if getattr(getattr(X, "dtype", None), "names", None):
        raise NotAnArray(
            f"{name} is an array of records. Convert the fields to cluster, with "
            "numpy.lib.recfunctions.structured_to_unstructured or pandas.DataFrame."
        )
    shape = None if is_tensor(X) and X.is_nested else getattr(X, "shape", None)
    if isinstance(X, list | tuple) and X and isinstance(X[0], list | tuple | range):
        shape = len(X), len(X[0])
    if isinstance(shape, tuple) and all(isinstance(size, int) for size in shape):
        check_shape(tuple(shape), name, 0, is_sparse(X))


def as_matrix(X: Any, name: str = "X", least_rows: int = 1, short: bool = False) -> Matrix:
    """Floats, as canonical CSR or C-ordered and read-only. It is a view where that is possible.

    With `short`, wide rows may have one of SHORT_TYPES, on which NumPy's arithmetic overflows.
    """
    X = stacked(X, name)
    check_size(X, name)
    sparse = is_sparse(X)
    points = X if sparse else as_floats(name, X, short)
    check_shape(points.shape, name, least_rows, sparse)
    if sparse:
        return _tidy_sparse(name, points)
    usable = points.flags.c_contiguous and points.flags.aligned
    return frozen(points if usable else points.copy())


def check_finite(
    X: Matrix, pool: ThreadPool, name: str = "X", nan: bool = False, infinity: bool = False
) -> None:
    """`nan` and `infinity` allow those values."""
    values, suspect = X.data if is_sparse(X) else X.reshape(-1), []

    def scan(start: int, stop: int) -> None:
        if not all_finite(values[start:stop]):
            suspect.append(start)

    pool.split(scan, len(values), 1 / 6)
    for allowed, find, what in ((nan, np.isnan, "NaN"), (infinity, np.isinf, "infinity")):
        if suspect and not allowed and (flags := find(values)).any():
            raise first_cell(name, X, flags, f"is {what}", "Drop such rows or fill them in.")


def check_weights(
    sample_weight: ArrayLike | None, n_rows: int, all_zero: bool = False
) -> Doubles | None:
    if sample_weight is None:
        return None
    check_not_lazy("sample_weight", sample_weight)
    rows = getattr(sample_weight, "shape", ())[:1]
    if rows and isinstance(rows[0], int) and rows[0] != n_rows:
        shape = tuple(np.shape(sample_weight))  # Refused before it is converted.
    else:
        weights = np.array(as_floats("sample_weight", sample_weight), np.float64)
        if weights.ndim == 0:
            weights = np.full(n_rows, weights)
        elif weights.shape == (n_rows, 1):
            weights = weights[:, 0]
        shape = weights.shape
    if shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {shape}, but X has {n_rows} rows. Give one weight per row."
        )
    usable = np.abs(weights) <= HEAVIEST
    if not usable.all():
        row = int(usable.argmin())
        raise ValueError(
            f"sample_weight[{row}] is {weights[row]}. Weights must be finite and within ±1e290."
        )
    if not (all_zero or weights.any()):
        raise ValueError(ALL_WEIGHTS_ZERO)
    return weights
