"""A column that holds a vector in each cell, as embeddings are usually stored."""

import re
from typing import Any

import numpy as np

from densescan.inputs.containers import column_names, is_typed_column, table_columns
from densescan.runtime.arrays import Array

_VECTORS = (np.ndarray, list, tuple)


def _common_length(name: str, lengths: Array) -> int:
    """`lengths` has -1 for a cell that is no vector. The commonest length is the right one."""
    if (lengths < 0).any():
        raise ValueError(
            f"Row {lengths.argmin()} of {name} has no vector. Drop such rows or fill them in."
        )
    width = int(np.bincount(lengths).argmax())
    row = int((lengths != width).argmax())
    if lengths[row] != width:
        raise ValueError(
            f"Row {row} of {name} has {lengths[row]} numbers, but other rows have {width}."
        )
    return width


def _from_objects(name: str, cells: Array) -> Array | None:
    if not any(isinstance(cell, _VECTORS) for cell in cells):
        return None
    if np.ndim(cells[0]) > 1:
        raise ValueError(
            f"Row 0 of {name} has the shape {np.shape(cells[0])}. Flatten each cell to a vector."
        )
    _common_length(
        name, np.array([len(cell) if isinstance(cell, _VECTORS) else -1 for cell in cells])
    )
    return np.array(cells.tolist())


def _from_arrow(name: str, cells: Any) -> Array | None:
    import pyarrow as pa
    from pyarrow import compute

    if isinstance(cells.type, pa.FixedShapeTensorType) and len(cells.type.shape) == 1:
        cells = cells.cast(cells.type.storage_type)
    if not str(cells.type).partition("<")[0].endswith(("list", "list_view")):
        return None
    if len(cells) == 0:
        return np.empty((0, getattr(cells.type, "list_size", 1)))
    width = _common_length(name, np.asarray(compute.list_value_length(cells).fill_null(-1)))
    return np.asarray(compute.list_flatten(cells)).reshape(len(cells), width)


def _from_column(name: str, column: Any) -> Array | None:
    """None unless the column holds vectors."""
    if isinstance(first := next(iter(column), None), str) and first.startswith("["):
        raise ValueError(
            f"{name} holds lists as text, such as {first[:20]!r}. Turn them into numbers first."
        )
    if hasattr(column, "to_arrow"):  # A Polars Series.
        return _from_arrow(name, column.to_arrow()) if column.dtype.is_nested() else None
    if hasattr(column, "null_count"):
        return _from_arrow(name, column)
    if hasattr(column.dtype, "pyarrow_dtype"):  # pandas, backed by Arrow.
        return _from_arrow(name, getattr(column, "array", column).__arrow_array__())
    return _from_objects(name, np.asarray(column)) if column.dtype == object else None


def stacked(X: Any, name: str = "X") -> Any:
    """A column of vectors, or a table of just one such column, as a matrix. Anything else stays."""
    if not (isinstance(X, np.ndarray) or is_typed_column(X)):
        return X
    names = column_names(X, name)
    if names is None:
        is_column = getattr(X, "ndim", 1) == 1 and (hasattr(X, "dtype") or hasattr(X, "null_count"))
        matrix = _from_column(name, X) if is_column else None
        return X if matrix is None else matrix
    kinds = X.schema.types if hasattr(X, "column_names") else X.dtypes
    if not any(re.search(r"(?i)object|list|array|tensor", str(kind)) for kind in set(kinds)):
        return X
    for label, column in zip(names, table_columns(X, name) or (), strict=True):
        if (matrix := _from_column(name, column)) is not None:
            if len(names) > 1:
                raise ValueError(
                    f"Column {label!r} of {name} holds vectors. Pass that column alone."
                )
            return matrix
    return X
