"""NumPy's .npy files."""

import statistics
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from densescan.inputs.points import check_shape
from densescan.runtime.arrays import Array
from densescan.tables.formats.json_files import as_flat
from densescan.tables.roles import ROLES, SKIPPED_LABEL
from densescan.tables.source import Output, Reading, Source, unused_names
from densescan.tables.text import File

_LONGEST_HEADER = 9800  # `np.load` refuses 10,000 letters, with the shape and the padding.


def read_npy(file: File, reading: Reading) -> Source:
    try:
        array: Any = np.lib.format.open_memmap(file.path, mode="r")
    except OSError:
        raise
    except Exception as error:  # NumPy parses the header as Python, which fails in many ways.
        raise ValueError(f"it is damaged, or not a .npy file of numbers ({error})") from None
    fields = array.dtype.names if array.ndim == 1 else None
    if not fields and (array.ndim not in (1, 2) or array.dtype.kind not in "biuf"):
        raise ValueError(f"it holds {array.dtype} of shape {array.shape}, not a matrix of numbers")
    check_shape((*array.shape, 1)[:2], "it", least_rows=0)
    array = np.asarray(array).astype(array.dtype.newbyteorder("="), copy=False)
    if fields:
        return Source(file.name, pa.table({field: array[field] for field in fields}))
    matrix = array[:, None] if array.ndim == 1 else array
    source = Source(file.name, None, matrix=matrix)
    return replace(source, default_columns=source.names)


def _as_numpy(cells: pa.ChunkedArray) -> Array:
    cells = as_flat(cells)
    gappy = pa.types.is_integer(cells.type) and cells.null_count  # As floats, long ids would round.
    if gappy or np.asarray(cells).dtype == object:
        return np.asarray(cells.cast(pa.string()).fill_null("")).astype(str)
    return np.asarray(cells)


def _field_names(table: pa.Table) -> list[str]:
    return unused_names([], *(name or "column" for name in table.column_names))


def named_arrays(table: pa.Table) -> dict[str, Array]:
    return dict(zip(_field_names(table), map(_as_numpy, table.columns), strict=True))


def numpy_columns(table: pa.Table, role_codes: bool) -> dict[str, Array]:
    """Of a table that ends in `cluster` and `role`, for formats that have no empty cell."""
    *others, clusters, roles = table.columns
    codes = np.asarray(pa.compute.index_in(roles, pa.array(ROLES))).astype(np.uint8)
    columns = [*map(_as_numpy, others), np.asarray(clusters.fill_null(SKIPPED_LABEL))]
    columns.append(codes if role_codes else np.array(ROLES)[codes])
    return dict(zip(_field_names(table), columns, strict=True))


def _fields(columns: dict[str, Array]) -> np.dtype[Any]:
    return np.dtype([(name, cells.dtype, cells.shape[1:]) for name, cells in columns.items()])


def _stacked(columns: dict[str, Array], n_added: int) -> dict[str, Array]:
    """With the input's columns of the commonest type as one field."""
    own = list(columns)[: len(columns) - n_added]
    usual = statistics.mode(columns[name].dtype for name in own)
    rest = dict(columns)
    values = np.column_stack([rest.pop(name) for name in own if columns[name].dtype == usual])
    return {unused_names(rest, "values")[0]: values} | rest


def write_fields(columns: dict[str, Array], file: BinaryIO, n_added: int = 2) -> None:
    """`n_added` of the last columns are ours, and not the input's."""
    if len(str(_fields(columns).descr)) > _LONGEST_HEADER:
        columns = _stacked(columns, n_added)
    if len(str((fields := _fields(columns)).descr)) > _LONGEST_HEADER:
        raise ValueError("NumPy would refuse to load so many columns of different types")
    np.save(file, np.rec.fromarrays(list(columns.values()), fields), allow_pickle=False)


def write_npy(output: Output, file: BinaryIO) -> None:
    write_fields(numpy_columns(output.table, role_codes=False), file)
