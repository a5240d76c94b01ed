"""Times and groups, from any container to Arrow columns with a value for each row."""

import datetime
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from densescan.inputs.containers import is_typed_column, not_an_array, table_columns
from densescan.inputs.devices import to_host
from densescan.inputs.points import as_dense, is_sparse

_NUMPY_TIMES = (np.datetime64, np.timedelta64)


class MixedZones(ValueError, TypeError):
    """Times with a zone and without. It is caught as either built-in type."""

    def __init__(self, where: str) -> None:
        super().__init__(where)

    def __str__(self) -> str:
        return f"{self.args[0]}, so they cannot be compared. Give all of them a time zone, or none."


def split_columns(name: str, values: Any, n_rows: int) -> list[Any]:
    """One column, or each of a table's or a two-dimensional array's."""
    values = to_host(values, name)
    if hasattr(type(values), "compute"):  # Dask's collections.
        values = values.compute()
    columns = table_columns(values, name)
    is_array = is_sparse(values) or hasattr(values, "__array__")
    if columns is None and not is_typed_column(values):
        unordered = isinstance(values, str | bytes | Mapping | set | frozenset)
        if unordered or not (is_array or isinstance(values, Collection)):
            raise not_an_array(name, values)
    shape = values.shape if hasattr(values, "shape") else (len(values),)
    if len(shape) not in (1, 2) or 0 in shape[1:]:
        raise ValueError(f"{name} must have a value for each row of X, but has shape {shape}.")
    if shape[0] != n_rows:
        raise ValueError(f"{name} has {shape[0]} values, but X has {n_rows} rows.")
    if columns is not None:
        return columns
    if is_typed_column(values):
        return [values]
    if not is_array:
        values = values if isinstance(values, Sequence) else list(values)
        if n_rows and isinstance(values[0], list | np.ndarray) and np.ndim(values[0]):
            if len(set(map(np.size, values))) > 1:
                raise ValueError(f"{name} must have rows of equal length.")
            return [list(column) for column in zip(*values, strict=True)]
        return [values]
    array = as_dense(values)
    array = array if np.ma.isMaskedArray(array) else np.asarray(array)
    if array.dtype.names:
        return [array[field] for field in array.dtype.names]
    return [array] if array.ndim == 1 else list(array.T)


def _in_arrows_types(values: Any) -> Any:
    """Arrow takes neither swapped bytes nor every one of NumPy's types."""
    if isinstance(values, Sequence) and values and isinstance(values[0], _NUMPY_TIMES):
        values = np.array(values)  # It finds a common unit.
    elif hasattr(getattr(values, "dtype", None), "fill_value"):  # pandas' sparse columns.
        values = np.asarray(values)
    dtype = getattr(values, "dtype", None)
    if not isinstance(dtype, np.dtype):
        return values
    if dtype.kind in "mM" and np.datetime_data(dtype) not in (("ms", 1), ("us", 1), ("ns", 1)):
        fine = np.datetime_data(dtype)[0] in ("ms", "us", "ns", "ps", "fs", "as")
        return values.astype(f"{dtype.kind}8[{'ns' if fine else 's'}]")
    if dtype.kind == "f" and dtype.char not in "fd":
        return values.astype(np.float64)
    if dtype.kind == "T":
        return values.astype(object)
    return values if dtype.isnative else values.astype(dtype.newbyteorder("="))


def _from_time_objects(name: str, values: Any, column: Any) -> Any:
    """Arrow goes by the first of them: it would lend its zone to the rest, or cut them short."""
    import pyarrow as pa

    objects = list(values)
    zoned = np.array([getattr(value, "tzinfo", None) is not None for value in objects])
    if zoned.any() and not zoned.all():
        raise MixedZones(
            f"{name}[{zoned.argmax()}] has a time zone and {name}[{zoned.argmin()}] has none"
        )
    kinds = set(map(type, objects))
    if not all(
        issubclass(kind, (datetime.date, datetime.timedelta, *_NUMPY_TIMES)) for kind in kinds
    ):
        raise TypeError(f"{name} must hold values of one plain type, not times among others.")
    if pa.types.is_date(column.type) and len(kinds) > 1:
        return pa.array(np.array(objects, "M8[us]"))
    if pa.types.is_duration(column.type):
        if any(getattr(value, "nanoseconds", 0) for value in objects):
            return pa.array(objects, pa.duration("ns"))
    elif any(getattr(value, "nanosecond", 0) for value in objects):
        return pa.array(objects, pa.timestamp("ns", column.type.tz))
    return column


def as_column(name: str, values: Any) -> Any:
    """One of `split_columns` as a plain Arrow array in which nothing is missing."""
    import pyarrow as pa

    column = values.to_arrow() if hasattr(values, "to_arrow") else values
    try:
        if not isinstance(column, pa.Array | pa.ChunkedArray):
            column = pa.array(_in_arrows_types(column), from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError) as error:
        raise TypeError(f"{name} must hold values of one plain type: {error}") from None
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if pa.types.is_dictionary(column.type):
        words = column.dictionary
        is_view = pa.types.is_string_view(words.type)
        column = (words.cast(pa.large_string()) if is_view else words).take(column.indices)
    if pa.types.is_string_view(column.type) or pa.types.is_string(column.type):
        column = column.cast(pa.large_string())
    missing = np.asarray(column.is_null(nan_is_null=True))
    if missing.any():
        raise missing_value(name, int(missing.argmax()))
    of_objects = isinstance(values, Sequence) or str(getattr(values, "dtype", "")) == "object"
    if of_objects and pa.types.is_temporal(column.type) and not pa.types.is_time(column.type):
        return _from_time_objects(name, values, column)
    return column


def missing_value(name: str, row: int) -> ValueError:
    return ValueError(f"{name}[{row}] is missing. Drop such rows or fill them in.")
